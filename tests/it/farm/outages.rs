//! A farm that is of no use never fails a build. `benches/` measures how soon this machine takes
//! over.

use super::relay::Relay;
use super::servers::{self, Process, free_port};
use super::site::{COMPILE, Site};
use rustix::process::Signal;
use serde_json::json;

/// Returns the warning. A second launcher finds the first one's note, and gives none.
fn takes_over(site: &Site, reason: &str) -> String {
    let warning = site.finish(site.start_build("KFARM_STRICT=0"));
    assert_eq!(site.finish(site.start_build("KFARM_STRICT=0")), "");
    assert_eq!(
        (&site.stats()["takeovers"], site.runs("client")),
        (&json!({ reason: 2 }), 2)
    );
    warning.replace(&site.port.to_string(), "PORT")
}

#[test]
fn without_a_coordinator() {
    let site = Site::new();
    insta::assert_snapshot!(takes_over(&site, "farm-unreachable"), @"kfarm: warning: compiling on this machine: cannot reach http://127.0.0.1:PORT: Connection refused (os error 111) [farm-unreachable]");
    assert_eq!(site.try_run(&(site.as_client() + COMPILE)).status, 1);
}

#[test]
fn with_a_frozen_coordinator() {
    let site = Site::new();
    let coordinator = site.coordinator("");
    coordinator.signal(Signal::STOP);
    insta::assert_snapshot!(takes_over(&site, "farm-unreachable"), @"kfarm: warning: compiling on this machine: no answer from http://127.0.0.1:PORT in 1.5s [farm-unreachable]");
    assert!(
        site.stats()["recent"][1]["message"]
            .as_str()
            .unwrap()
            .ends_with("in 100ms")
    );
}

#[test]
fn without_an_agent_and_until_one_comes() {
    let site = Site::new();
    let _coordinator = site.coordinator("");
    let warning = site.finish(site.start_build("KFARM_STRICT=0"));
    insta::assert_snapshot!(warning, @"kfarm: warning: compiling on this machine: the farm has no agent [no-agent]");
    let _agent = site.agent("one");
    // The note makes a launcher quick to give up, which a busy machine can also cause.
    crate::sandbox::wait_until("a build on the farm", || {
        site.finish(site.start_build("KFARM_STRICT=0")).is_empty() && site.runs("one") == 2
    });
}

#[test]
fn without_redis() {
    let site = Site::new();
    let port = free_port();
    let redis = servers::redis(&site, port);
    let _farm = (
        site.coordinator(&format!("--redis redis://127.0.0.1:{port}")),
        site.agent("one"),
    );
    drop(redis);
    assert!(takes_over(&site, "farm-unreachable").contains("the coordinator cannot reach Redis"));
}

#[test]
fn when_the_last_agent_dies_in_mid_build() {
    let site = Site::new();
    let _coordinator = site.coordinator("");
    let slow = site.agent("slow");
    let build = site.start_held_build("KFARM_STRICT=0");
    drop(slow);
    assert!(site.finish(build).contains("[no-agent]"));
}

#[test]
fn when_the_client_is_cut_off_from_the_modules_that_an_agent_made() {
    let site = Site::new();
    let _farm = (
        site.coordinator(""),
        site.agent_with("slow", "", "--cuda cuda --cuda $CUDA --share $SANDBOX"),
    );
    let relay = Relay::to(site.port);
    let build = site.start_held_build(&format!(
        "KFARM_STRICT=0 KFARM_URL=http://127.0.0.1:{}",
        relay.port
    ));
    relay.set_cut(true);
    assert!(site.finish(build).contains("[farm-unreachable]"));
    assert_eq!(
        (&site.stats()["farm_frontends"], &site.stats()["fallbacks"]),
        (&json!(1), &json!({}))
    );
}

#[test]
fn a_compile_with_many_calls_gives_up_as_soon_as_one_with_one() {
    let site = Site::new();
    let _farm = (site.coordinator(""), site.agent("slow"));
    let relay = Relay::to(site.port);
    let mut build = Process::start(
        &site,
        &format!(
            "{}KFARM_STRICT=0 KFARM_URL=http://127.0.0.1:{} exec {COMPILE} --offload-arch=sm_70,sm_75,sm_86,sm_89,sm_90",
            site.as_client(),
            relay.port
        ),
    );
    site.wait_for("held");
    site.wait_for_queue(12);
    relay.set_cut(true);
    build.succeeds();
    assert!(build.log().contains("[farm-unreachable]"));
    // Each try to connect again takes 1.5 s.
    assert!(relay.connections() <= 3, "{}", relay.connections());
}
