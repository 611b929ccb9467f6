//! Flags, variables and files of settings, `kfarm config`, and completions.

use crate::sandbox::Sandbox;
use serde_json::{Value, json};

#[test]
fn each_layer_goes_before_the_next_and_shows_as_the_origin() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "site/etc/kfarm.toml",
        "slots = 1\ntime_limit = 1\nmemory_limit = '1G'\nsplit = false\nmax_size = '5G'\n",
    );
    sandbox.write(
        "home/.config/kfarm/kfarm.toml",
        "slots = 2\ntime_limit = 2\nmemory_limit = '2G'\nsplit = true\n",
    );
    sandbox.write(
        "project/kfarm.toml",
        "\u{feff}slots = 3\r\ntime_limit = 3\r\nmemory_limit = '3G'\r\nbase_dir = '.'\r\n",
    );
    let shown = sandbox.run(
        "mkdir site/bin project/build; ln $(command -v kfarm) site/bin || cp $(command -v kfarm) site/bin; cd project/build
        HOME=$SANDBOX/home KFARM_SLOTS=4 KFARM_TIME_LIMIT=4 KFARM_TOKEN=hush ../../site/bin/kfarm --slots 5 --verbose config --json",
    );
    assert!(!shown.contains("hush"));
    let shown: Value =
        serde_json::from_str(&shown.replace(sandbox.path("").to_str().unwrap(), "")).unwrap();
    let expected = [
        ("slots", "5", "flag"),
        ("verbose", "1", "flag"),
        ("time_limit", "4", "environment"),
        ("memory_limit", "3G", "project/kfarm.toml"),
        ("base_dir", "project", "project/kfarm.toml"),
        ("split", "1", "home/.config/kfarm/kfarm.toml"),
        ("max_size", "5G", "site/etc/kfarm.toml"),
        ("repair", "1", "default"),
    ];
    for (key, value, origin) in expected.iter() {
        assert_eq!(shown[key], json!({ "value": value, "origin": origin }));
    }
}

#[test]
fn a_setting_reaches_the_compile() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.write("kfarm.toml", "split = false\n");
    sandbox.run("kfarm clang $GPU -c two-kernels.c -o whole.o; kfarm --split=1 clang $GPU -c two-kernels.c -o split.o");
    assert_eq!(
        [
            sandbox.images("whole.o").len(),
            sandbox.images("split.o").len()
        ],
        [1, 2]
    );
}

#[test]
fn a_mistake_is_named_with_what_was_meant() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let files = [
        "max_sise = '1G'",
        "cache_dir = 'x'",
        "zzz = 1",
        "slots = 'many'",
        "slots = [1]",
        "token = 'hush'",
        "slots = = 1",
    ];
    let in_files = files.map(|text| {
        sandbox.write("kfarm.toml", text);
        sandbox.try_run("kfarm clang -c two-kernels.c")
    });
    let commands = [
        "kfarm --base_dir=. stats",
        "kfarm --slots",
        "kfarm --slots=0 stats",
        "kfarm --token=hush stats",
    ];
    let in_flags = commands.map(|command| sandbox.try_run(&format!("rm -f kfarm.toml; {command}")));
    assert!(
        in_files.iter().chain(&in_flags).all(|ran| ran.status == 2)
            && !sandbox.path("two-kernels.o").exists()
    );
    let warned = sandbox.try_run("KFARM_BASEDIR=. kfarm config");
    let all: String = in_files
        .into_iter()
        .chain(in_flags)
        .chain([warned])
        .map(|ran| ran.stderr)
        .collect();
    insta::assert_snapshot!(all.replace(sandbox.path("").to_str().unwrap(), ""));
}

#[test]
fn bash_completes_commands_and_settings() {
    let complete = |word: &str| {
        Sandbox::new().run(&format!("set +e; . <(kfarm completions bash); COMP_WORDS=(kfarm {word}) COMP_CWORD=1; _kfarm kfarm {word} kfarm; echo ${{COMPREPLY[@]}}"))
    };
    assert_eq!(
        [complete("expl"), complete("--base")],
        ["explain\n", "--base-dir\n"]
    );
}

#[test]
fn paths_in_a_file_expand_the_home_folder_and_variables() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int a;\n");
    let compile =
        "unset KFARM_DIR; HOME=$SANDBOX/home SCRATCH=$SANDBOX/scratch EMPTY= kfarm clang -c a.c";
    for (written, folder) in [
        ("~/one", "home/one"),
        ("$HOME/two", "home/two"),
        ("${SCRATCH}/three", "scratch/three"),
        ("cost$$", "cost$"),
    ] {
        sandbox.write("kfarm.toml", format!("dir = '{written}'"));
        sandbox.run(compile);
        assert!(sandbox.path(folder).join("v1").is_dir(), "{written}");
    }
    for (written, cause) in [
        ("$UNSET/cache", "the variable UNSET is not set"),
        ("$EMPTY/cache", "the variable EMPTY is not set"),
        ("~nobody/cache", "write it in full"),
    ] {
        sandbox.write("kfarm.toml", format!("dir = '{written}'"));
        let ran = sandbox.try_run(compile);
        assert!(ran.status == 2 && ran.stderr.contains(cause), "{ran:?}");
    }

    sandbox.run("rm kfarm.toml; HOME=$SANDBOX/home kfarm --dir=~/four clang -c a.c");
    assert!(sandbox.path("home/four/v1").is_dir());
    assert_eq!(sandbox.run("find . -name '~*' -o -name '$*'"), "");
}

#[test]
fn a_file_that_is_not_utf_8_is_named_with_its_line() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    for (file, command) in [
        (
            "tokens",
            "KFARM_TOKEN=a KFARM_AGENT_TOKEN=b kfarm coordinator --tokens tokens",
        ),
        (
            "report.json",
            "kfarm clang $BARE_GPU -c two-kernels.c; kfarm kernels two-kernels.o --against report.json",
        ),
        (
            "compile_commands.json",
            "kfarm submit compile_commands.json",
        ),
        ("kfarm.toml", "kfarm config"),
    ] {
        sandbox.write(file, b"[\r\n\r\n\"caf\xe9\"\r\n]\r\n");
        let ran = sandbox.try_run(command);
        assert!(
            ran.status != 0 && ran.stderr.contains(file) && ran.stderr.contains("line 3"),
            "{ran:?}"
        );
    }
}
