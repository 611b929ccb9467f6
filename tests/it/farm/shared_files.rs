//! Frontends and plain files on agents. The real ptxas is used, so that every tool is confined.

use super::servers::Process;
use super::site::Site;
use crate::thorough::cases;

const OFFLOAD: &str = "-fopenmp --offload-arch=sm_80 --cuda-path=$CUDA";

const PLAIN: &str = "#include <map>\n#include <cmath>\n#include \"b.h\"\n\
    double f(std::map<int, double> &m, double x) { int unused; return m[VALUE] * x + std::sqrt(x) / 3; }\n";

fn farm(before: &str, flags: &str) -> (Site, Process, Process) {
    let site = Site::new();
    site.run("mkdir -p shared/early shared/late; cp two-kernels.c shared; echo '#define VALUE 1' > shared/late/b.h");
    site.write("shared/a.c", "#include <math.h>\n#include <b.h>\nint f(void) {\n  int unused, x;\n#pragma omp target map(x)\n  x = VALUE;\n  return x;\n}\n");
    site.write("shared/plain.cpp", PLAIN);
    let coordinator = site.coordinator("");
    let agent = site.agent_with("one", before, &format!("--cuda $CUDA {flags}"));
    (site, coordinator, agent)
}

/// Runs the command in `shared`, through the farm and without it. Returns the farm run's
/// statistics.
#[track_caller]
fn compare(site: &Site, command: &str) -> serde_json::Value {
    let [theirs, ours] = [String::new(), site.as_client()].map(|before| {
        let ran = site.try_run(&format!(
            "{before}kfarm stats --reset; cd shared; rm -f out.*; kfarm {command} -Iearly -Ilate -Wall -MD -c -o out.o"
        ));
        // The depfile has the same files, but is wrapped in another way.
        let depfile = std::fs::read_to_string(site.path("shared/out.d")).unwrap_or_default().replace('\\', "");
        let listed: Vec<String> = depfile.split_whitespace().filter(|_| ran.status == 0).map(str::to_owned).collect();
        (ran.status, ran.stderr, listed, std::fs::read(site.path("shared/out.o")).ok())
    });
    assert_eq!(
        (ours.0, &ours.1, &ours.2),
        (theirs.0, &theirs.1, &theirs.2),
        "{command}"
    );
    assert!(ours.3 == theirs.3, "{command}: the objects differ");
    site.stats()
}

#[test]
fn frontends_run_where_the_files_are_shared() {
    let (site, _coordinator, _agent) = farm("", "--share shared");
    site.run("rm -r cache");
    for flags in [
        "-O2",
        "-g -fcolor-diagnostics --offload-arch=sm_75 -include stddef.h",
    ] {
        assert_eq!(
            compare(&site, &format!("clang {OFFLOAD} {flags} a.c"))["farm_frontends"],
            1,
            "{flags}"
        );
    }
    site.write("shared/late/b.h", "#define VALUE 2\n");
    assert_eq!(
        compare(&site, &format!("clang {OFFLOAD} -O2 a.c"))["farm_frontends"],
        1
    );
}

#[test]
fn they_run_on_the_client_when_they_need_more_or_find_an_error() {
    let (site, _coordinator, _agent) = farm("", "--share shared");
    site.write("private/c.h", "#define VALUE 1\n");
    site.write(
        "shared/absolute.c",
        format!("#include \"{}\"\n", site.path("private/c.h").display()),
    );
    site.write("shared/bad.c", "int x = ;\n");
    for source in [
        "../two-kernels.c",
        "a.c -I../private",
        "absolute.c",
        "bad.c",
        "a.c -isysroot /",
    ] {
        assert_eq!(
            compare(&site, &format!("clang {OFFLOAD} {source}"))["farm_frontends"],
            0,
            "{source}"
        );
    }
}

#[test]
fn an_agent_that_sees_other_files_is_not_believed() {
    // The agent has its own, older view of each folder, as with a network file system that lags.
    let lagging = "unshare -rm bash -c 'for at in early late; do cp -r shared/$at $at; mount --bind $at shared/$at; done; exec \"$@\"' -";
    let (site, _coordinator, _agent) = farm(lagging, "--share shared");
    let command = format!("clang {OFFLOAD} -O2 a.c");
    assert_eq!(compare(&site, &command)["farm_frontends"], 1);
    site.write("shared/early/b.h", "#define VALUE 3\n");
    assert_eq!(
        compare(&site, &command)["farm_frontends_rejected"],
        1,
        "a header that shadows another"
    );
    site.run("mv shared/early/b.h shared/late");
    assert_eq!(
        compare(&site, &command)["farm_frontends_rejected"],
        1,
        "an edited header"
    );
    assert_eq!(
        compare(&site, "clang++ -O2 plain.cpp")["farm_frontends_rejected"],
        1,
        "a plain file"
    );
}

#[test]
fn another_checkout_gets_what_an_agent_saw_but_never_what_a_client_did() {
    let (site, _coordinator, _agent) = farm("", "--share shared");
    site.run("cp -r shared private; cp -r shared another");
    let build = |checkout: &str, cache: &str| {
        let compile =
            "-g -I$PWD/early -I$PWD/late -c; kfarm clang++ -O2 $PWD/plain.cpp -I$PWD/late -c";
        let before = format!(
            "{}export KFARM_MANIFEST=1 KFARM_DIR=$SANDBOX/{cache} KFARM_BASE_DIR=$SANDBOX/{checkout}",
            site.as_client()
        );
        let stats = site.run(&format!(
            "{before}; cd {checkout}; kfarm clang {OFFLOAD} $PWD/a.c {compile}; kfarm stats --json"
        ));
        let stats: serde_json::Value = serde_json::from_str(&stats).unwrap();
        ["farm_source_hits", "farm_frontends", "pieces_compiled"]
            .map(|field| stats[field].as_u64().unwrap())
    };
    assert_eq!(build("private", "first"), [0, 0, 1]);
    assert_eq!(build("another", "second"), [0, 0, 0]);
    assert_eq!(build("shared", "third"), [0, 2, 0]);
    assert_eq!(build("another", "fourth"), [2, 0, 0]);
    assert!(
        ["a.o", "plain.o"]
            .iter()
            .all(|name| site.read(&format!("another/{name}"))
                == site.read(&format!("shared/{name}")))
    );
    site.write("another/early/b.h", "#define VALUE 5\n");
    assert_eq!(build("another", "fifth"), [1, 0, 1]);
}

#[test]
fn a_plain_file_is_compiled_whole_where_the_files_are_shared() {
    let (site, _coordinator, _agent) = farm("", "--share shared");
    for command in [
        "clang++ -O2 plain.cpp",
        "clang++ -O3 -g -ffast-math -march=native plain.cpp",
        "clang -fopenmp a.c",
    ] {
        let stats = compare(&site, command);
        assert_eq!(
            [&stats["plain_compiles"], &stats["farm_frontends"]],
            [1, 1],
            "{command}"
        );
    }
}

#[test]
fn a_plain_files_backend_needs_no_shared_files() {
    let (site, _coordinator, _agent) = farm("", "");
    for flags in cases(
        ["-O0", "-O3 -g -march=native -fPIC -fopenmp"],
        ["-O2", "-O2 -ffp-contract=off -fno-exceptions -fno-builtin"],
    ) {
        let stats = compare(&site, &format!("clang++ {flags} plain.cpp"));
        assert_eq!(
            [
                &stats["plain_compiles"],
                &stats["farm_jobs"],
                &stats["farm_frontends"]
            ],
            [1, 1, 0],
            "{flags}"
        );
    }
    site.write("shared/bad.c", "int x = ;\n");
    let staying = [
        "clang++ -O2 -ffast-math plain.cpp",
        "clang++ -Wframe-larger-than=8 plain.cpp",
        "g++ plain.cpp",
        "clang bad.c",
        "clang -fdebug-info-for-profiling a.c",
    ];
    assert_eq!(
        site.run(&(site.as_client() + "kfarm sh -c 'echo once >> log'; cat log")),
        "once\n"
    );
    for command in staying {
        assert_eq!(compare(&site, command)["plain_compiles"], 0, "{command}");
    }
}

#[test]
fn a_hit_in_the_farms_manifest_is_checked() {
    let (site, _coordinator, _agent) = farm("", "--share shared");
    let compile = "cd shared; KFARM_MANIFEST=1 KFARM_CHECK=1 kfarm clang++ -Ilate -c plain.cpp; kfarm stats --json";
    for (cache, checked) in [("first", 0), ("second", 1)] {
        let stats = site.json(&format!(
            "{}export KFARM_DIR=$PWD/{cache}; {compile}",
            site.as_client()
        ));
        assert_eq!([&stats["checked_hits"], &stats["wrong_hits"]], [checked, 0]);
    }
}

#[test]
fn a_compiler_behind_a_wrapper_gets_the_token_and_the_wrapper_does_not() {
    let (site, _coordinator, _agent) = farm("", "--share shared");
    site.write_script(
        "shared/CC",
        "#!/bin/sh\n[ -z \"$KFARM_TOKEN\" ] && exec clang++ \"$@\"\n",
    );
    assert_eq!(compare(&site, "./CC -O1 plain.cpp")["plain_compiles"], 1);
}
