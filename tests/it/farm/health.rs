//! A coordinator that cannot serve says why, and no build waits for it.

use super::servers::{self, Process, free_port};
use super::site::{AGENT_TOKEN, CLIENT_TOKEN, Site};
use crate::sandbox::wait_until;
use crate::toolchain::{repository, tool};
use std::net::TcpStream;

/// The status and the text of `/readyz`.
fn readiness(site: &Site, port: u16) -> String {
    let curl = tool("curl").display().to_string();
    site.run(&format!(
        "{curl} -s -w %{{http_code}} http://127.0.0.1:{port}/readyz"
    ))
}

/// Without a compiler to try, the doctor ends after the farm.
fn doctor(site: &Site) -> String {
    site.try_run(&(site.as_client() + "kfarm doctor no-compiler"))
        .stdout
}

/// A Redis whose user `kfarm` has the rights that the manual gives it, and the flag that leads there.
fn redis_with_acl(site: &Site, port: u16) -> (Process, String) {
    let redis = servers::redis(site, port);
    let manual = std::fs::read_to_string(repository("docs/operations.md")).unwrap();
    let rule = manual
        .lines()
        .find_map(|line| line.strip_prefix("user kfarm "));
    change_rights(site, port, rule.unwrap());
    (
        redis,
        format!("--redis redis://kfarm:PASSWORD@127.0.0.1:{port}"),
    )
}

fn change_rights(site: &Site, port: u16, rule: &str) {
    let said = site.run(&format!(
        "echo 'ACL SETUSER kfarm {rule}' | redis-cli -p {port}"
    ));
    assert_eq!(said, "OK\n");
}

#[test]
fn a_coordinator_does_not_start_without_each_right_that_it_needs() {
    let site = Site::new();
    let port = free_port();
    let (_redis, flag) = redis_with_acl(&site, port);
    let start = format!(
        "KFARM_TOKEN={CLIENT_TOKEN} KFARM_AGENT_TOKEN={AGENT_TOKEN} timeout 20 kfarm coordinator --listen 127.0.0.1:0 {flag}"
    );
    let rights = [
        "smembers",
        "zrange",
        "hincrby",
        "hdel",
        "get",
        "set",
        "subscribe",
    ];
    let rules = rights.map(|right| (format!("-{right}"), format!("+{right}")));
    let channels = ("resetchannels".into(), "&kfarm:v1:events:*".into());
    for (without, with) in rules.into_iter().chain([channels]) {
        change_rights(&site, port, &without);
        let ran = site.try_run(&start);
        assert!(
            ran.status == 1 && ran.stderr.contains("refuses"),
            "{without}: {ran:?}"
        );
        assert!(!ran.stderr.contains("PASSWORD"));
        change_rights(&site, port, &with);
    }
}

#[test]
fn a_build_does_not_wait_for_a_queue_that_cannot_lease() {
    let site = Site::new();
    let [port, metrics] = [(); 2].map(|()| free_port());
    let (_redis, flag) = redis_with_acl(&site, port);
    let _farm = (
        site.coordinator(&format!("{flag} --metrics 127.0.0.1:{metrics}")),
        site.agent("one"),
    );
    change_rights(&site, port, "-smembers");
    let cause = "Redis refuses the coordinator";
    let warning = site.finish(site.start_build("KFARM_STRICT=0"));
    assert!(warning.contains(cause), "{warning}");
    let (ready, found) = (readiness(&site, metrics), doctor(&site));
    assert!(
        ready.starts_with(cause) && ready.ends_with("503"),
        "{ready}"
    );
    assert!(found.contains(&format!("FAIL  farm: {cause}")), "{found}");

    change_rights(&site, port, "+smembers");
    wait_until("the recovery", || readiness(&site, metrics) == "200");
    site.build();
    assert_eq!(site.runs("one"), 2);
}

#[test]
fn a_coordinator_that_is_short_of_descriptors_says_so_and_recovers() {
    let site = Site::new();
    let metrics = free_port();
    let _farm = (
        site.coordinator_at(
            site.port,
            "prlimit --nofile=128",
            &format!("--metrics 127.0.0.1:{metrics}"),
        ),
        site.agent("one"),
    );
    let connect = || TcpStream::connect(("127.0.0.1", site.port)).unwrap();
    let idle = Vec::from_iter(std::iter::repeat_with(connect).take(150));
    let cause = "running out of file descriptors: raise its limit of 128";
    wait_until("the doctor's finding", || doctor(&site).contains(cause));
    assert!(readiness(&site, metrics).contains(cause));
    site.finish(site.start_build("KFARM_STRICT=0"));

    drop(idle);
    wait_until("the recovery", || readiness(&site, metrics) == "200");
    site.build();
}
