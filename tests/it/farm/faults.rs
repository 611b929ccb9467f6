//! Agents, coordinators, Redis, disks and clients fail in mid-build. Builds are strict unless a
//! test says otherwise.

use super::relay::Relay;
use super::servers::{self, Process, free_port};
use super::site::{COMPILE, Site};
use crate::sandbox::wait_until;
use kfarm_coordinator::queue::MAX_TRIES;
use rustix::process::Signal;
use serde_json::json;

fn with_redis(site: &Site) -> (Process, u16, String) {
    let port = free_port();
    (
        servers::redis(site, port),
        port,
        format!("--redis redis://127.0.0.1:{port} --lease 4s"),
    )
}

fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z"))
}

/// Runs the command with a file system of its own on `folder`.
fn with_disk(folder: &str, size: &str) -> String {
    format!(
        "unshare -rm bash -c 'mkdir -p {folder}; mount -t tmpfs -o size={size} none {folder}; exec \"$@\"' -"
    )
}

#[test]
fn a_killed_agents_jobs_go_to_another() {
    let site = Site::new();
    let (_redis, _, flags) = with_redis(&site);
    let _coordinator = site.coordinator(&flags);
    let slow = site.agent("slow");
    let build = site.start_held_build("");
    let _other = site.agent("other");
    drop(slow);
    site.finish(build);
    assert_eq!(site.runs("other"), 2);
    wait_until("the dead agent's ptxas to end", || {
        !is_running(&site.text("held"))
    });
}

#[test]
fn a_frozen_agent_loses_its_lease_and_its_late_result_is_ignored() {
    let site = Site::new();
    let (_redis, _, flags) = with_redis(&site);
    let mut coordinator = site.coordinator(&flags);
    let mut slow = site.agent("slow");
    // Its result would be wrong, so the test can tell whether it was taken.
    site.write(
        "more",
        "[ $AGENT != slow ] || sed -i 's/^.address_size 64/&\\n.visible .global .u32 late;/' $word",
    );
    let build = site.start_held_build("");
    let _other = site.agent("other");
    slow.signal(Signal::STOP);
    site.open_gate();
    site.finish(build);
    coordinator.wait_for("\"slow\" has been silent");
    slow.signal(Signal::CONT);
    slow.wait_for("detached");
    wait_until("the agent to be back and idle", || {
        site.status()["agents"][1]["jobs"] == 0
    });
    site.run("rm -r cache");
    site.build();
    assert_eq!(site.stats()["hits"], 2);
}

#[test]
fn an_agent_that_is_cut_off_is_replaced_and_comes_back() {
    let site = Site::new();
    let _coordinator = site.coordinator("--lease 4s");
    let relay = Relay::to(site.port);
    let _slow = site.agent_with(
        "slow",
        "",
        &format!(
            "--cuda cuda --slots 1 --coordinator http://127.0.0.1:{}",
            relay.port
        ),
    );
    let build = site.start_held_build("");
    let _other = site.agent("other");
    relay.set_cut(true);
    site.finish(build);
    assert_eq!(site.status()["agents"].as_array().unwrap().len(), 1);
    relay.set_cut(false);
    wait_until("its old job to be cancelled", || {
        !is_running(&site.text("held"))
    });
    assert_eq!(site.status()["agents"][1]["name"], "slow");
}

#[test]
fn an_agent_drains_on_sigterm() {
    let site = Site::new();
    let _coordinator = site.coordinator("");
    let mut slow = site.agent("slow");
    let build = site.start_held_build("");
    slow.signal(Signal::TERM);
    wait_until("the agent to drain", || {
        site.status()["agents"][0]["draining"] == true
    });
    let _other = site.agent("other");
    assert!(!slow.has_ended());
    site.open_gate();
    slow.succeeds();
    site.finish(build);
    assert_eq!(
        site.runs("slow") + site.runs("other"),
        2,
        "no job may run twice"
    );
}

#[test]
fn a_second_coordinator_takes_over_the_running_jobs_of_one_that_is_killed() {
    let site = Site::new();
    let (_redis, _, flags) = with_redis(&site);
    let port = free_port();
    let first = site.coordinator(&flags);
    let urls = format!("{},http://127.0.0.1:{port}", site.url());
    let _slow = site.agent_with(
        "slow",
        "",
        &format!("--cuda cuda --slots 1 --coordinator {urls}"),
    );
    let build = site.start_held_build(&format!("KFARM_URL={urls}"));
    let mut second = site.coordinator_at(port, "", &flags);
    drop(first);
    second.wait_for("\"slow\" attached");
    site.open_gate();
    site.finish(build);
    assert_eq!(site.runs("slow"), 2);
}

#[test]
fn a_coordinator_that_restarts_with_an_empty_queue_finishes_the_build() {
    let site = Site::new();
    let coordinator = site.coordinator("");
    let _slow = site.agent("slow");
    let build = site.start_held_build("");
    drop(coordinator);
    let _coordinator = site.coordinator("");
    site.open_gate();
    site.finish(build);
}

#[test]
fn a_build_outlives_a_restart_of_redis() {
    for strict in ["1", "0"] {
        let site = Site::new();
        let (redis, port, flags) = with_redis(&site);
        let mut coordinator = site.coordinator(&flags);
        let _slow = site.agent("slow");
        let build = site.start_held_build(&format!("KFARM_STRICT={strict}"));
        drop(redis);
        coordinator.wait_for("cannot reach Redis");
        std::thread::sleep(std::time::Duration::from_secs(2));
        let _redis = servers::redis(&site, port);
        site.open_gate();
        assert_eq!((site.finish(build).as_str(), site.runs("client")), ("", 0));
    }
}

#[test]
fn damaged_and_evicted_blobs_are_made_again() {
    let site = Site::new();
    let _farm = (site.coordinator(""), site.agent("one"));
    site.build();
    for harm in ["truncate -s 20", "rm"] {
        site.run(&format!(
            "find coordinator/store/v1/blobs agents/agent/v1/blobs cache/v1/blobs -type f -exec {harm} {{}} +; : > runs"
        ));
        site.build();
        assert_eq!(site.runs("one"), 2, "{harm}");
    }
}

#[test]
fn a_blob_that_is_evicted_while_its_job_waits_is_uploaded_again() {
    let site = Site::new();
    let _coordinator = site.coordinator("");
    let slow = site.agent("slow");
    let build = site.start_held_build("");
    site.run("rm -r coordinator/store/v1/blobs agents/agent/v1/blobs");
    let _other = site.agent("other");
    drop(slow);
    site.finish(build);
}

#[test]
fn an_agent_with_a_full_disk_leaves_its_jobs_to_another() {
    let site = Site::new();
    let _coordinator = site.coordinator("");
    let _full = site.agent_with("full", &with_disk("tmp", "4k"), "--cuda cuda --slots 8");
    let _other = site.agent("other");
    site.build();
    assert!(site.status()["agents"][0]["reports"].as_u64() > Some(0) && site.runs("other") == 2);
}

#[test]
fn a_coordinator_with_a_full_disk_does_not_fail_the_build() {
    let site = Site::new();
    let _farm = (
        site.coordinator_at(site.port, &with_disk("coordinator", "64k"), ""),
        site.agent("one"),
    );
    let printed = site.finish(site.start_build("KFARM_STRICT=0"));
    assert!(printed.contains("No space left on device"), "{printed}");
    assert_eq!(site.stats()["takeovers"], json!({ "farm-failed": 1 }));
}

#[test]
fn a_clients_jobs_are_cancelled_when_the_last_that_wants_them_has_gone() {
    let site = Site::new();
    let (_redis, _, flags) = with_redis(&site);
    let _farm = (site.coordinator(&flags), site.agent("slow"));
    let first = site.start_held_build("");
    let second = site.start_build("");
    std::thread::sleep(std::time::Duration::from_secs(3));
    drop(first);
    std::thread::sleep(kfarm_coordinator::queue::INTEREST * 3 / 2);
    assert!(is_running(&site.text("held")) && site.runs("slow") == 1);
    drop(second);
    site.wait_for_queue(0);
    wait_until("ptxas to be stopped", || {
        !is_running(&site.text("held")) && site.status()["agents"][0]["jobs"] == 0
    });
}

#[test]
fn a_job_that_kills_its_agents_is_given_up() {
    let site = Site::new();
    site.write("more", "[ -z \"$AGENT\" ] || kill -KILL $PPID");
    let _coordinator = site.coordinator("");
    let mut agents: Vec<_> = (0..MAX_TRIES + 1).map(|_| site.agent("victim")).collect();
    let ran = site.try_run(&format!(
        "{}KFARM_STRICT=0 KFARM_SPLIT=0 {COMPILE}; KFARM_URL= KFARM_SPLIT=0 {COMPILE} -o whole.o",
        site.as_client()
    ));
    insta::assert_snapshot!(ran.stderr, @"kfarm: warning: compiling on this machine: a job was tried 4 times, and its last agent was lost while running it [farm-failed]");
    assert!(site.read("two-kernels.o") == site.read("whole.o"));
    assert_eq!(
        agents
            .iter_mut()
            .map(Process::has_ended)
            .filter(|ended| !ended)
            .count(),
        1
    );
}

#[test]
fn a_compilers_error_is_not_retried_and_a_passing_fault_is() {
    let site = Site::new();
    let _farm = (site.coordinator(""), site.agent("one"));
    let compile = format!("{}: > runs; KFARM_SPLIT=0 {COMPILE}", site.as_client());
    site.write("more", "echo 'ptxas fatal: no' >&2; exit 255");
    let ran = site.try_run(&compile);
    // The module once, and to find the guilty, each of its two kernels and the rest of it.
    assert!(
        ran.stderr.contains(": ptxas rejects this code: no\n")
            && ran.status == 1
            && site.runs("one") == 4,
        "{ran:?}"
    );

    site.write("more", "rm $SANDBOX/more; kill -KILL $$");
    site.run(&compile);
    assert_eq!(site.runs("one"), 2);
}
