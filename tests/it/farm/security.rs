//! Tokens, TLS, what a job may do, and limits. Each request goes to a coordinator that the test
//! started.

use super::servers::Process;
use super::site::{AGENT_TOKEN, CLIENT_TOKEN, COMPILE, Site};
use kfarm_cache::{Packed, Store};
use kfarm_proto::action::Kind;
use kfarm_proto::*;
use kfarm_transport::{Connection, Fault};
use serde_json::json;
use tonic::Code;

#[test]
fn a_coordinator_starts_only_with_two_tokens_and_with_tls_beyond_loopback() {
    let site = Site::new();
    let both = "KFARM_TOKEN=a KFARM_AGENT_TOKEN=b";
    let commands = [
        "kfarm coordinator".to_owned(),
        "KFARM_TOKEN=a KFARM_AGENT_TOKEN=a kfarm coordinator".to_owned(),
        "KFARM_TOKEN_FILE=missing kfarm coordinator".to_owned(),
        format!("{both} kfarm coordinator --listen 0.0.0.0:0"),
        format!("{both} kfarm coordinator --store s3://bucket"),
        format!("{both} kfarm coordinator --store /proc/store"),
        format!("{both} kfarm coordinator --redis redis+unix:///proc/none?pass=hidden"),
        format!("{both} kfarm coordinator --listen 127.0.0.1:0 --tls-cert runs --tls-key runs"),
        "kfarm agent".to_owned(),
        "kfarm agent --coordinator http://127.0.0.1:1".to_owned(),
        format!("{both} kfarm agent --coordinator http://farm.invalid:1"),
        format!("{both} kfarm agent --coordinator http://127.0.0.1:1 --clang gcc"),
        format!("{both} kfarm agent --coordinator http://127.0.0.1:1 --share missing"),
        "kfarm status".to_owned(),
    ];
    let errors = commands.map(|command| {
        let ran = site.try_run(&command);
        assert_eq!(ran.status, 1, "{command}");
        format!("$ {command}\n{}", ran.stderr)
    });
    insta::assert_snapshot!(errors.concat());
}

#[test]
fn a_wrong_token_gets_nothing() {
    let site = Site::new();
    let _farm = (site.coordinator(""), site.agent("one"));
    let as_agent = format!(
        "kfarm agent --clang clang --cuda cuda --coordinator {} 2>&1 | tail -1 >&2",
        site.url()
    );
    let commands = [
        format!("KFARM_TOKEN=guess {COMPILE}"),
        format!("KFARM_TOKEN= {COMPILE}"),
        format!("KFARM_TOKEN={AGENT_TOKEN} {COMPILE}"),
        "KFARM_TOKEN=guess kfarm status".to_owned(),
        format!("KFARM_AGENT_TOKEN=guess {as_agent}"),
        format!("KFARM_AGENT_TOKEN={CLIENT_TOKEN} {as_agent}"),
    ];
    let errors = commands.map(|command| {
        let ran = site.try_run(&(site.as_client() + &command));
        assert_eq!(ran.status, 1, "{command}");
        ran.stderr
            .lines()
            .next()
            .unwrap()
            .replace(&site.url(), "URL")
    });
    insta::assert_snapshot!(errors.join("\n"));
    assert!(
        site.finish(site.start_build("KFARM_STRICT=0 KFARM_TOKEN=guess"))
            .contains("[farm-denied]")
    );
    assert_eq!(site.runs("one"), 0);
}

#[test]
fn tokens_come_from_files_and_reach_no_log_or_tool() {
    let site = Site::new();
    site.write(
        "tokens",
        "\u{feff}# the site's tokens\r\nclient physics physics-secret\r\n",
    );
    site.write("token", "physics-secret\n");
    site.write("more", "env >> $SANDBOX/environment");
    let coordinator = site.coordinator_at(site.port, "env KFARM_LOG=trace", "--tokens tokens");
    let agent = site.agent_with("one", "env KFARM_LOG=trace", "--cuda cuda --slots 1");
    let printed = site.finish(
        site.start_build("KFARM_TOKEN= KFARM_TOKEN_FILE=token KFARM_VERBOSE=1 KFARM_LOG=trace"),
    );
    for log in [&printed, &coordinator.log(), &agent.log()] {
        assert!(log.contains("DEBUG"), "{log}");
    }
    assert!(
        printed.contains("jobs on the farm: 3") && site.text("environment").contains("AGENT=one")
    );
    for text in [
        printed,
        coordinator.log(),
        agent.log(),
        site.text("environment"),
        site.status().to_string(),
    ] {
        assert!(!text.contains("-secret"), "{text}");
    }
}

#[test]
fn tls_carries_a_build_and_checks_the_certificate() {
    let site = Site::new();
    for name in ["farm", "stranger"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        site.write(&format!("{name}.pem"), made.cert.pem());
        site.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    }
    let url = site.url().replace("http", "https");
    let _coordinator = site.coordinator("--tls-cert farm.pem --tls-key farm.key");
    let _agent = site.agent_with(
        "one",
        "env KFARM_TLS_CA=farm.pem",
        &format!("--cuda cuda --coordinator {url}"),
    );
    site.finish(site.start_build(&format!("KFARM_URL={url} KFARM_TLS_CA=farm.pem")));
    let mut distrustful = site.start_build(&format!("KFARM_URL={url} KFARM_TLS_CA=stranger.pem"));
    assert!(
        !distrustful.wait().success()
            && ["invalid peer certificate", "[farm-denied]"]
                .iter()
                .all(|part| distrustful.log().contains(part)),
        "{}",
        distrustful.log()
    );
    assert!(!site.start_build("").wait().success());
}

#[test]
fn what_is_past_a_limit_is_refused_and_built_here() {
    for (flag, words) in [
        ("--max-blob 100k", "(--max-blob)"),
        ("--max-module 1k", "(--max-module)"),
        ("--max-jobs 1", "limit of 1 jobs"),
    ] {
        let site = Site::new();
        let _farm = (site.coordinator(flag), site.agent("one"));
        let printed = site.finish(site.start_build("KFARM_STRICT=0"));
        assert!(printed.contains(words), "{printed}");
        assert_eq!(site.stats()["takeovers"], json!({ "farm-refused": 1 }));
    }
}

/// A confined agent that shares `shared`, and a client's means to send it actions of its own
/// making.
struct Direct {
    connection: Connection,
    store: Store,
    toolchain: Toolchain,
    _farm: (Process, Process),
}

impl Direct {
    async fn new(site: &Site) -> Self {
        Self::behind(site, "").await
    }

    /// `before` is put in front of the agent's command.
    async fn behind(site: &Site, before: &str) -> Self {
        site.write("shared/a.c", "int x;\n");
        site.write("private.h", "#error private text\n");
        let farm = (
            site.coordinator(""),
            site.agent_with("one", before, "--cuda $CUDA --share shared"),
        );
        let connection = site.connect(CLIENT_TOKEN).await.unwrap();
        let offer = connection
            .farm()
            .get_status(StatusRequest::default())
            .await
            .unwrap()
            .into_inner()
            .agents
            .remove(0)
            .offer
            .unwrap();
        assert!(offer.confined, "this test needs a kernel with Landlock");
        let toolchain = Toolchain::default().with(
            &kfarm_target::Role::CLANG,
            offer
                .tools_of(&kfarm_target::Role::CLANG)
                .next()
                .unwrap()
                .digest
                .clone()
                .unwrap_or_default(),
        );
        Self {
            connection,
            store: Store::local(None),
            toolchain,
            _farm: farm,
        }
    }

    async fn run(&self, kind: Kind) -> Option<Failure> {
        let action = Action::new(self.toolchain.clone(), kind);
        self.connection
            .push(&self.store, action.inputs())
            .await
            .unwrap();
        let request = ExecuteRequest {
            tasks: vec![Task {
                memory: 0,
                action: Some(action),
                weight: 0,
                afresh: false,
            }],
            impatient: true,
            file: String::new(),
        };
        self.connection
            .farm()
            .execute(request)
            .await
            .unwrap()
            .into_inner()
            .failure
    }

    async fn backend(&self, flags: &str, module: String) -> Option<Failure> {
        let module = Some(self.store.put_blob(module.into()).await.unwrap());
        self.run(Kind::HostBackend(HostBackend {
            module,
            flags: flags.split_whitespace().map(Into::into).collect(),
            plain: true,
        }))
        .await
    }

    async fn frontend(
        &self,
        folder: std::path::PathBuf,
        source: &str,
        flags: &str,
    ) -> Option<FailureKind> {
        let passes = vec![PassFlags {
            flags: flags.split_whitespace().map(Into::into).collect(),
        }];
        let folder = folder.display().to_string();
        let language = Language::C.into();
        let job = Frontends {
            folder,
            source: source.into(),
            language,
            passes,
            nonce: fastrand::u64(..),
            ..Frontends::default()
        };
        let failure = self.run(Kind::Frontends(job)).await?;
        assert!(!format!("{failure:?}").contains("private text"));
        Some(failure.kind())
    }
}

#[tokio::test]
async fn a_backend_job_can_name_no_file() {
    let site = Site::new();
    let direct = Direct::new(&site).await;
    assert_eq!(direct.backend("-O2", String::new()).await, None);
    for flags in [
        "-load x.so",
        "-fpass-plugin=x.so",
        "-o ../x",
        "@flags",
        "-mllvm -info-output-file=x",
        "-include x.h",
    ] {
        assert_eq!(
            direct.backend(flags, String::new()).await.unwrap().kind(),
            FailureKind::Invalid,
            "{flags}"
        );
    }
    let includes = |path: &str| format!("module asm \".incbin \\22{path}\\22\"");
    assert_eq!(direct.backend("", includes("host.ll")).await, None);
    let refused = direct
        .backend("", includes(&site.path("private.h").display().to_string()))
        .await
        .unwrap();
    assert!(
        refused.diagnostics.contains("Could not find incbin file"),
        "{refused:?}"
    );
}

/// Builds `./forbid`, which runs a command on what seems to be a kernel without these system calls.
fn forbid(site: &Site, calls: &str) {
    let source = crate::toolchain::repository("tests/inputs/forbid.c");
    site.run(&format!(
        "clang '-DCALLS={calls}' {} -o forbid",
        source.display()
    ));
}

#[tokio::test]
async fn without_landlock_a_job_still_reads_no_file_of_the_agents() {
    let site = Site::new();
    forbid(&site, "SYS_landlock_create_ruleset");
    let direct = Direct::behind(&site, "./forbid").await;
    let includes = |path: &str| format!("module asm \".incbin \\22{path}\\22\"");
    assert_eq!(direct.backend("", includes("host.ll")).await, None);
    let private = site.path("private.h").display().to_string();
    for path in [
        &private,
        &format!("/usr/..{private}"),
        &format!("/proc/self/root{private}"),
        "/proc/self/environ",
    ] {
        let refused = direct.backend("", includes(path)).await.unwrap();
        assert!(
            refused.diagnostics.contains("Could not find incbin file"),
            "{refused:?}"
        );
    }
    for path in [&private, "/proc/self/environ"] {
        site.write(
            "shared/embeds.c",
            format!("char text[] = {{\n#embed \"{path}\"\n}};\n"),
        );
        assert!(
            direct
                .frontend(site.path("shared"), "embeds.c", "-w")
                .await
                .is_some(),
            "{path}"
        );
    }
}

#[test]
fn a_ptxas_that_is_a_script_reads_no_file_of_the_agents_for_a_job() {
    let site = Site::new();
    let _farm = (site.coordinator(""), site.agent("one"));
    // grep stands for an assembler that reads the piece, and then a file that the piece names.
    site.write("private.h", "private text\n");
    site.write(
        "more",
        "grep -h 'private text' $word $SANDBOX/private.h >> $SANDBOX/leaked 2> /dev/null || :",
    );
    site.build();
    assert!(site.runs("one") > 0);
    assert_eq!(site.text("leaked"), "");
}

#[test]
fn an_agent_that_can_confine_nothing_does_not_start() {
    let site = Site::new();
    forbid(&site, "SYS_landlock_create_ruleset, SYS_ptrace");
    let ran = site.try_run(&format!(
        "KFARM_AGENT_TOKEN={AGENT_TOKEN} KFARM_URL={} timeout 100 ./forbid kfarm agent --clang clang",
        site.url()
    ));
    assert!(
        ran.status == 1
            && ran
                .stderr
                .contains("jobs could read any of this user's files"),
        "{ran:?}"
    );
}

#[tokio::test]
async fn a_frontend_job_sees_only_the_shared_roots() {
    let site = Site::new();
    let direct = Direct::new(&site).await;
    site.run(
        "ln -s ../private.h shared/link.c; echo '#include \"../private.h\"' > shared/includes.c",
    );
    assert_eq!(
        direct.frontend(site.path("shared"), "a.c", "-I.").await,
        None
    );
    let cases = [
        ("../private.h", ""),
        ("link.c", ""),
        ("a.c", "-I.."),
        ("a.c", "-include ../private.h"),
        ("a.c", "-load x.so"),
        ("-load", ""),
    ];
    for (source, flags) in cases {
        assert_eq!(
            direct.frontend(site.path("shared"), source, flags).await,
            Some(FailureKind::Invalid),
            "{source} {flags}"
        );
    }
    assert_eq!(
        direct
            .frontend(site.path("shared/.."), "private.h", "")
            .await,
        Some(FailureKind::Invalid)
    );
    assert_eq!(
        direct.frontend(site.path("shared"), "includes.c", "").await,
        Some(FailureKind::Compiler)
    );
}

#[tokio::test]
async fn a_blob_is_stored_only_under_its_own_digest() {
    let site = Site::new();
    let _coordinator = site.coordinator("--max-blob 8M");
    assert!(matches!(site.connect("guess").await, Err(Fault::Denied(_))));
    let connection = site.connect(CLIENT_TOKEN).await.unwrap();
    let honest = Digest::of(b"honest");
    let claims = [
        (honest.clone(), Code::DataLoss),
        (
            Digest {
                size: 9 << 20,
                ..honest.clone()
            },
            Code::OutOfRange,
        ),
        (
            Digest {
                hash: "../x".into(),
                size: 6,
            },
            Code::InvalidArgument,
        ),
    ];
    for (digest, code) in claims {
        let forged = Packed {
            digest,
            ..Packed::new(honest.clone(), "forged".into()).await.unwrap()
        };
        assert_eq!(
            connection
                .blobs()
                .upload(futures::stream::iter(kfarm_transport::chunks(forged)))
                .await
                .unwrap_err()
                .code(),
            code
        );
    }
    assert!(site.files("coordinator").is_empty());

    // Larger than a gRPC message may be, even compressed.
    let sender = Store::local(None);
    let receiver = Store::local(None);
    let contents: bytes::Bytes = std::iter::repeat_with(|| fastrand::u8(..))
        .take(6 << 20)
        .collect();
    let digest = sender.put_blob(contents.clone()).await.unwrap();
    connection
        .push(&sender, vec![digest.clone()])
        .await
        .unwrap();
    // This store lacks the blob, so the call succeeds only because nothing is sent twice.
    connection
        .push(&receiver, vec![digest.clone()])
        .await
        .unwrap();
    connection
        .pull(&receiver, vec![digest.clone()])
        .await
        .unwrap();
    assert!(receiver.blob(Some(&digest)).await.unwrap() == contents);
}

#[tokio::test]
async fn a_caller_of_another_version_is_told_why_it_is_refused() {
    let site = Site::new();
    let direct = Direct::new(&site).await;
    for (protocol, version) in [(0, 1), (VERSIONS.protocol + 1, VERSIONS.protocol + 1)] {
        let refusal = direct
            .connection
            .missing(Digests {
                protocol,
                ..Digests::default()
            })
            .await;
        let expected = format!(
            "this kfarm speaks protocol version {version}, and the coordinator version {}",
            VERSIONS.protocol
        );
        assert!(
            matches!(&refusal, Err(kfarm_transport::Fault::Denied(why)) if why.starts_with(&expected)),
            "{refusal:?}"
        );
    }
}

#[tokio::test]
async fn a_job_on_sent_files_sees_no_other_file_and_serves_no_other_job() {
    let site = Site::new();
    let direct = Direct::new(&site).await;
    let job_for = async |text: String| {
        let source = direct.store.put_blob(text.into()).await.unwrap();
        direct
            .connection
            .push(&direct.store, vec![source.clone()])
            .await
            .unwrap();
        let entries = [
            ("/a.c", tree_entry::Kind::File(source)),
            (
                "/link",
                tree_entry::Kind::Link("/usr/include/stdio.h".into()),
            ),
        ];
        let entries = entries.map(|(path, kind)| TreeEntry {
            path: path.into(),
            kind: Some(kind),
            modified: None,
        });
        let tree = prost::Message::encode_to_vec(&FileTree {
            entries: entries.into(),
        });
        Frontends {
            folder: "/".into(),
            source: "a.c".into(),
            language: Language::C.into(),
            passes: vec![PassFlags::default()],
            files: Some(direct.store.put_blob(tree.into()).await.unwrap()),
            ..Frontends::default()
        }
    };
    // Landlock lets a tool read all of these, so only the view can hide them.
    let mut text = "#if !__has_include(\"/a.c\")\n#error\n#endif\n".to_owned();
    for path in [
        "/usr/include/stdio.h",
        "link",
        "../../../../../../../../usr/include/stdio.h",
        "/proc/self/root/usr/include/stdio.h",
        "/proc/self/fd/../root/usr/include/stdio.h",
    ] {
        text += &format!("#if __has_include(\"{path}\")\n#error\n#endif\n");
    }
    let job = job_for(text).await;
    assert_eq!(direct.run(Kind::Frontends(job.clone())).await, None);

    let other_files = job_for(String::new()).await.files;
    for (files, count) in [(job.files.clone(), 1), (other_files, 0), (None, 0)] {
        let kind = Kind::Frontends(Frontends {
            files,
            ..job.clone()
        });
        let action = Action::new(direct.toolchain.clone(), kind);
        let known = direct
            .connection
            .farm()
            .find_frontends(action)
            .await
            .unwrap();
        assert_eq!(known.into_inner().results.len(), count);
    }
}

#[test]
fn a_confined_tool_may_have_a_loader_and_a_preloaded_library_of_the_sites() {
    let site = Site::new();
    site.write(
        "track.c",
        r#"#include <stdio.h>
        #include <string.h>
        __attribute__((constructor)) void track(int count, char **words) {
          if (count > 2 && strstr(words[0], "ptxas")) fputs("ptxas warning : tracked\n", stderr);
        }"#,
    );
    site.run(&format!(
        "mkdir -p nix/lib site own/bin; clang -shared -fPIC track.c -o site/track.so
         cp -L /lib64/ld-linux-x86-64.so.2 nix/lib; cp -L $CUDA/bin/ptxas own/bin
         {} --set-interpreter $PWD/nix/lib/ld-linux-x86-64.so.2 own/bin/ptxas",
        crate::toolchain::tool("patchelf").display()
    ));
    let _farm = (
        site.coordinator(""),
        site.agent_with("one", "env LD_PRELOAD=$PWD/site/track.so", "--cuda own"),
    );
    assert_eq!(site.status()["agents"][0]["confined"], true);
    let compile = "kfarm clang $BARE_GPU --ptxas-path=$PWD/own/bin/ptxas -O2 -c two-kernels.c 2>&1";
    let printed = site.run(&(site.as_client() + compile));
    assert!(printed.contains("tracked"), "{printed}");
}

#[tokio::test]
async fn an_agent_refuses_to_run_code_that_a_job_brings() {
    let site = Site::new();
    let direct = Direct::new(&site).await;
    site.write(
        "plugin.c",
        "int plugin_is_GPL_compatible; int plugin_init(void) { return 0; }\n",
    );
    let cc1 = site.run("gcc -shared -fPIC plugin.c -o plugin.so; gcc -x c-header shared/a.c -o h.h.gch; gcc -print-prog-name=cc1");
    let mut entries = Vec::new();
    for name in ["h.h.gch", "plugin.c", "plugin.so"] {
        let contents = direct.store.put_blob(site.read(name).into()).await.unwrap();
        direct
            .connection
            .push(&direct.store, vec![contents.clone()])
            .await
            .unwrap();
        entries.push(TreeEntry {
            path: format!("/{name}").into(),
            kind: Some(tree_entry::Kind::File(contents)),
            modified: None,
        });
    }
    let files = direct
        .store
        .put_blob(prost::Message::encode_to_vec(&FileTree { entries }).into())
        .await
        .ok();
    let tool = kfarm_agent::Part::identify(tokio::process::Command::new(cc1.trim()), None)
        .await
        .unwrap()
        .tool;
    for (flags, variable, refusal) in [
        ("-O2", "LANG", None),
        (
            "-fplugin=/plugin.so",
            "LANG",
            Some("cc1 may not load /plugin.so on an agent"),
        ),
        (
            "-fplugin=./plugin.so",
            "LANG",
            Some("cc1 may not load ./plugin.so on an agent"),
        ),
        (
            "-include h.h",
            "LANG",
            Some("cc1 may not load the precompiled header ./h.h.gch on an agent"),
        ),
        ("-O2", "LD_PRELOAD", Some("a job may not set LD_PRELOAD")),
    ] {
        let part = Part {
            tool: Some(tool.clone()),
            program: "/cc1".into(),
            words: format!("cc1 -quiet {flags} plugin.c -o out.s")
                .split(' ')
                .map(|word| word.to_owned().into())
                .collect(),
            variables: [(variable.to_owned(), "/plugin.so".into())].into(),
            ..Part::default()
        };
        let job = Parts {
            parts: vec![part],
            folder: "/".into(),
            files: files.clone(),
            ..Parts::default()
        };
        let failure = direct.run(Kind::Parts(job)).await;
        assert_eq!(
            failure.as_ref().map(|failure| &*failure.message),
            refusal,
            "{flags}"
        );
    }
}
