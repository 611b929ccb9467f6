//! `kfarm run`, `kfarm trace`, and what makes a build.

use super::stored_spans;
use crate::batch::write_database;
use crate::farm::servers::Process;
use crate::sandbox::Sandbox;
use rustix::process::Signal;
use serde_json::json;

const TWO: &str =
    "sh -c 'kfarm clang $GPU -c two-kernels.c; kfarm clang $GPU -c two-kernels.c -o again.o'";
pub const PARENT: &str = "TRACEPARENT=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331";

#[test]
fn a_run_ends_with_a_summary_and_the_commands_status() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let said = sandbox
        .try_run(&format!("KFARM_HISTORY_SIZE=0 kfarm run -- {TWO}"))
        .stderr;
    assert!(
        said.starts_with("kfarm: 1 of 2 files and 2 of 4 kernels were hits; took "),
        "{said}"
    );
    assert!(
        said.contains("critical path: ") && said.contains(" two-kernels.c"),
        "{said}"
    );
    assert!(!sandbox.path("cache/history").exists() && sandbox.files("tmp").is_empty());
    assert_eq!(
        ["sh -c 'exit 9'", "nothing-of-this-name"]
            .map(|command| sandbox.try_run(&format!("kfarm run {command}")).status),
        [9, 127]
    );

    let mut run = Process::start(
        &sandbox,
        "exec kfarm run -- sh -c 'sleep 0.2; echo $$ >pid; exec sleep 600'",
    );
    sandbox.wait_for("pid");
    assert_eq!(
        sandbox.json("kfarm trace list --json")[0]["state"],
        "running"
    );
    run.signal(Signal::TERM);
    assert_eq!(
        std::os::unix::process::ExitStatusExt::signal(&run.wait()),
        Some(15)
    );
    assert_eq!(
        sandbox.json("! kill -0 $(cat pid) 2>/dev/null && kfarm trace list --json")[0]["state"],
        "cancelled"
    );
}

#[test]
fn a_run_a_batch_and_an_inherited_parent_each_make_one_trace() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    write_database(
        &sandbox,
        &["clang $CPU -c two-kernels.c", "clang -c two-kernels.c"],
    );
    let ways = [
        format!("kfarm run -- {TWO}"),
        "kfarm submit .".into(),
        "kfarm run kfarm submit .".into(),
        format!("{PARENT}-01 {TWO}"),
    ];
    for (count, way) in (1..).zip(ways) {
        sandbox.run(&way);
        let builds = sandbox.json("kfarm trace list --json");
        let spans = stored_spans(&sandbox, 0);
        assert_eq!(
            (builds.as_array().unwrap().len(), &builds[0]["compiles"]),
            (count, &json!(2)),
            "{way}"
        );
        assert!(
            spans.iter().all(|span| span.trace == builds[0]["trace"]),
            "{way}"
        );
    }
    assert_eq!(stored_spans(&sandbox, 0)[0].parent, "b7ad6b7169203331");
    sandbox.run(&format!("TRACEPARENT=../../x {TWO}; kfarm clang --version"));
    assert_eq!(sandbox.json("kfarm trace list --json")[0]["hits"], 2);
}

#[test]
fn a_history_of_version_1_opens_whole_and_exports() {
    let sandbox = Sandbox::with("tests/stored");
    insta::assert_snapshot!(
        sandbox
            .run("kfarm trace list --json; kfarm trace list; kfarm trace export none 2>&1 || true")
    );
    let events = sandbox.json("kfarm trace export")["traceEvents"]
        .as_array()
        .unwrap()
        .clone();
    let slices: Vec<_> = events.iter().filter(|event| event["ph"] == "X").collect();
    assert!(
        slices.iter().any(|slice| slice["name"] == "piece: main"
            && slice["args"]["registers"].as_f64() > Some(0.0))
    );
    // Perfetto drops a slice that overlaps another of its thread without lying inside it.
    let range = |slice: &serde_json::Value| {
        (
            slice["ts"].as_u64().unwrap(),
            slice["ts"].as_u64().unwrap() + slice["dur"].as_u64().unwrap(),
        )
    };
    for (a, b) in slices.iter().flat_map(|a| {
        slices
            .iter()
            .filter(|b| a["tid"] == b["tid"])
            .map(|b| (range(a), range(b)))
    }) {
        assert!(!(a.0 < b.0 && b.0 < a.1 && a.1 < b.1));
    }
    assert!(slices.iter().all(|slice| {
        events
            .iter()
            .any(|name| name["name"] == "process_name" && name["pid"] == slice["pid"])
    }));
}
