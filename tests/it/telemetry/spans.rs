//! What a trace holds.

use super::stored_spans;
use crate::farm::servers::{Process, free_port, redis};
use crate::farm::site::{COMPILE, Site};
use crate::sandbox::wait_until;
use crate::toolchain::repository;
use kfarm_proto::Span;
use std::collections::BTreeSet;

/// Each path from the root once, with the service and the attributes' names of its last span.
fn outline(spans: &[Span]) -> String {
    let line = |span: &Span| {
        let ancestors = std::iter::successors(Some(span), |span| {
            spans.iter().find(|other| other.id == span.parent)
        });
        let path: Vec<&str> = ancestors
            .map(|span| &*span.name)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .collect();
        let keys: Vec<&str> = span
            .texts
            .keys()
            .chain(span.numbers.keys())
            .map(String::as_str)
            .filter(|key| *key != "headers")
            .collect();
        format!(
            "{} [{}] {}\n",
            path.join(" > "),
            span.service,
            keys.join(" ")
        )
    };
    // Other tests may hold the machine's slots.
    spans
        .iter()
        .filter(|span| span.name != "slot wait")
        .map(line)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

#[test]
fn one_trace_goes_through_the_coordinator_and_redis_to_the_agent() {
    let site = Site::new();
    let port = free_port();
    let _servers = (
        redis(&site, port),
        site.coordinator(&format!("--redis redis://127.0.0.1:{port}")),
    );
    let agent = site.agent_with("node", "env KFARM_LOG_FORMAT=json", "--cuda cuda");
    let source = repository("tests/crashes/omp-fence.cpp");

    site.run(&format!(
        "{}kfarm run -- kfarm clang++ $GPU -O2 -c {}",
        site.as_client(),
        source.display()
    ));
    let spans = stored_spans(&site, 0);
    assert!(
        spans
            .iter()
            .all(|span| span.trace == spans[0].trace && span.start <= span.end)
    );
    insta::assert_snapshot!(outline(&spans));
    let repair = spans.iter().find(|span| span.name == "repair").unwrap();
    let facts = ["kernel", "architecture", "agent"].map(|key| repair.text(key));
    assert_eq!(
        (facts, repair.number("line")),
        (["guilty(int*, int)", "sm_80", "node"], Some(8.0))
    );
    let lines: Vec<serde_json::Value> = agent
        .log()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        lines
            .iter()
            .any(|line| line["trace_id"] == spans[0].trace && line["stage"] == "piece")
    );
}

#[test]
fn a_job_that_two_builds_share_is_linked_from_both() {
    let site = Site::new();
    let _farm = (
        site.coordinator("--metrics 127.0.0.1:0"),
        site.agent("slow"),
    );
    let start = || {
        Process::start(
            &site,
            &format!("{}exec kfarm run -- {COMPILE}", site.as_client()),
        )
    };
    let mut first = start();
    site.wait_for("held");
    let mut second = start();
    let metrics = _farm
        .0
        .log()
        .split_once("metrics at ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap()
        .to_owned();
    wait_until("the second build", || {
        site.run(&format!("curl -s {metrics}"))
            .contains(r#"stage="piece",outcome="miss"} 4"#)
    });
    site.open_gate();
    [&mut first, &mut second]
        .into_iter()
        .for_each(Process::succeeds);
    let [joiner, owner] = [0, 1].map(|place| stored_spans(&site, place));
    let links = |spans: &[Span], cache| {
        spans
            .iter()
            .filter(|span| {
                span.name == "job" && span.text("cache") == cache && span.number("line").is_some()
            })
            .flat_map(|job| job.links.clone())
            .collect::<BTreeSet<_>>()
    };
    let pieces: BTreeSet<_> = owner
        .iter()
        .filter(|span| span.name == "piece")
        .map(|span| format!("00-{}-{}-01", span.trace, span.id))
        .collect();
    assert!(
        pieces.len() == 2 && links(&owner, "miss") == pieces && links(&joiner, "joined") == pieces
    );
    assert!(
        joiner
            .iter()
            .all(|span| span.name != "piece" && span.trace != owner[0].trace)
    );
}
