//! Frontends on an agent that sees none of the client's files.

use super::servers::Process;
use super::site::Site;
use serde_json::Value;

const OFFLOAD: &str = "-fopenmp --offload-arch=sm_80 --cuda-path=$CUDA";

const SOURCE: &str = r#"#include <math.h>
#include <b.h>
#include "linked/../once.h"
#include "twin.h"
#if __has_include("absent.h")
#error
#endif
double f(double x) {
  int unused;
#pragma omp target map(x)
  x = sqrt(x) + VALUE + once(2);
  return x;
}
"#;

/// The agent has its own `work`, whose header would break the build.
fn farm() -> (Site, Process, Process) {
    let site = Site::new();
    site.write("work/a.c", SOURCE);
    site.write("work/include/b.h", "#define VALUE 1\n");
    site.write(
        "work/deep/once.h",
        "#pragma once\nstatic int once(int x) {\n#pragma omp target map(x)\n  x++;\n  return x;\n}\n",
    );
    site.run("cd work; mkdir deep/er early; ln -s deep/er linked; ln deep/once.h twin.h");
    let elsewhere = "unshare -rm bash -c 'mount -t tmpfs none work; echo \\#error | tee work/{a.c,absent.h} >/dev/null; exec \"$@\"' -";
    let coordinator = site.coordinator("");
    let agent = site.agent_with("one", elsewhere, "--cuda $CUDA");
    (site, coordinator, agent)
}

/// Runs the command without the farm and through it. Returns the second run's statistics.
#[track_caller]
fn compare(site: &Site, command: &str) -> Value {
    let through_farm = site.as_client() + "unset KFARM_SEND_FILES;";
    let [theirs, ours] = [String::new(), through_farm].map(|before| {
        let ran = site.try_run(&format!(
            "{before}kfarm stats --reset >/dev/null; cd work; rm -f out.*
             kfarm {command} -Iearly -I$PWD/include -Wall -MD -c -o out.o; cat out.d; md5sum out.o"
        ));
        (ran.status, ran.stdout, ran.stderr)
    });
    assert_eq!(ours, theirs, "{command}");
    site.stats()
}

#[test]
fn the_object_has_the_bytes_of_a_local_build() {
    let (site, _coordinator, _agent) = farm();
    site.write(
        "work/plain.cpp",
        "#include <cstdio>\n#include <b.h>\nconst char *f() { return __FILE__ + VALUE; }\n",
    );
    for command in [
        format!("clang {OFFLOAD} -O2 -g $PWD/a.c"),
        format!("clang++ {OFFLOAD} plain.cpp"),
        "clang++ -O2 -g -ffast-math ../work/plain.cpp".to_owned(),
    ] {
        let stats = compare(&site, &command);
        assert_eq!(
            [&stats["farm_frontends"], &stats["farm_frontends_rejected"]],
            [1, 0],
            "{command}"
        );
    }
    site.write("work/early/b.h", "#define VALUE 2\n");
    let stats = compare(&site, "clang a.c");
    assert_eq!(
        [&stats["farm_frontends"], &stats["farm_files_sent"]],
        [1, 1]
    );
}

#[test]
fn what_the_agent_cannot_do_as_the_client_would_is_done_by_the_client() {
    let (site, _coordinator, _agent) = farm();
    let sources = [
        "const char *time = __TIMESTAMP__;",
        "int x = ;",
        "#include <missing.h>",
        r#"asm(".incbin \"include/b.h\"");"#,
    ];
    for source in sources {
        site.write("work/b.c", format!("{source}\n"));
        assert_eq!(compare(&site, "clang b.c")["farm_frontends"], 0, "{source}");
    }
}

#[test]
fn a_team_sends_each_header_once_and_its_checkouts_share_results() {
    let (site, _coordinator, _agent) = farm();
    let build = |checkout: &str, flag: &str| {
        format!(
            "(cp -a work {checkout}; cd {checkout}; export KFARM_SEND_FILES=1 KFARM_MANIFEST=1 KFARM_BASE_DIR=$PWD KFARM_DIR=$PWD.cache
              kfarm clang -g {flag} -I$PWD/include -c $PWD/a.c; kfarm stats --json >stats.json)"
        )
    };
    let count = |checkout: &str, field: &str| {
        site.json(&format!("cat {checkout}/stats.json"))[field]
            .as_u64()
            .unwrap()
    };
    let at_once = ["1", "2", "3"].map(|number| build(number, &format!("-DN={number}")));
    site.run(&format!(
        "{}{} & wait",
        site.as_client(),
        at_once.join(" & ")
    ));
    let read: u64 = site
        .run("cd work; clang -M -Iinclude a.c | tr ' ' '\\n' | grep '\\.[ch]$' | xargs md5sum | cut -c-32 | sort -u | wc -l")
        .trim()
        .parse()
        .unwrap();
    let sent = ["1", "2", "3"].map(|checkout| count(checkout, "farm_files_sent"));
    assert!(
        (read..read + 3).contains(&sent.iter().sum()),
        "{sent:?} of {read}"
    );

    site.run(&(site.as_client() + &build("4", "-DN=1")));
    assert_eq!(
        ["farm_source_hits", "farm_files_sent"].map(|field| count("4", field)),
        [1, 0]
    );
    assert!(site.read("4/a.o") == site.read("1/a.o"));
    site.write("work/include/b.h", "#define VALUE 2\n");
    site.run(&(site.as_client() + &build("5", "-DN=1")));
    assert_eq!(
        ["farm_source_hits", "farm_frontends"].map(|field| count("5", field)),
        [0, 1]
    );
}
