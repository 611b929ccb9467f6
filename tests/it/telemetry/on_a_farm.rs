//! What the figures and the trace say of work on a farm.

use super::{column, last_build};
use crate::farm::servers::{self, free_port};
use crate::farm::site::Site;
use crate::sandbox::wait_until;
use serde_json::{Value, json};

const OFFLOAD: &str = "kfarm clang $GPU -O1 -c two-kernels.c";

/// Moves a program's clock, but not that of the programs that it starts.
const LATE_CLOCK: &str = r#"
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
__attribute__((constructor)) static void only_here(void) { unsetenv("LD_PRELOAD"); }
int clock_gettime(clockid_t clock, struct timespec *time) {
  int status = syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_REALTIME) time->tv_sec += SECONDS;
  return status;
}"#;

fn share_of(build: &Value, step: &str) -> f64 {
    let found = build["path"]
        .as_array()
        .unwrap()
        .iter()
        .find(|share| share["name"] == step);
    found.map_or(0.0, |share| {
        share["seconds"].as_f64().unwrap() / build["summary"]["seconds"].as_f64().unwrap()
    })
}

#[test]
fn a_build_that_the_farm_has_is_all_hits_and_says_from_where() {
    let site = Site::new();
    let _farm = (site.coordinator(""), site.agent("one"));
    site.write("plain.c", "int x;\n");
    site.write(
        "build",
        format!("{OFFLOAD}; kfarm clang -c plain.c; kfarm gcc -c plain.c -o gcc.o"),
    );
    let build = site.as_client()
        + "unset KFARM_MANIFEST KFARM_SEND_FILES; KFARM_VERBOSE=1 kfarm run sh -e build 2>&1";
    site.run(&format!("sleep 1.1; {build}; rm -r cache"));
    let said = site.run(&build);
    assert_eq!(
        said.matches("reused the object, from the farm").count(),
        3,
        "{said}"
    );
    assert!(
        said.contains("3 of 3 files and 2 of 2 kernels were hits, 3 of the files from a farm"),
        "{said}"
    );
    let stats = site.stats();
    assert_eq!(
        [
            &stats["file_hits"],
            &stats["file_misses"],
            &stats["remote_hits"]
        ],
        [3, 0, 3]
    );
    for object in ["two-kernels.o", "plain.o", "gcc.o"] {
        let expected = format!("{object}: the last compile was a hit\n  it came from the farm\n");
        assert_eq!(site.run(&format!("kfarm explain {object}")), expected);
    }
}

#[test]
fn a_job_on_an_agent_has_its_file_and_the_wait_for_a_lost_agent_is_on_the_path() {
    let site = Site::new();
    let _coordinator = site.coordinator("");
    let agent = site.agent("slow");
    let mut build = servers::Process::start(
        &site,
        &format!(
            "{}KFARM_STRICT=0 KFARM_PATIENCE=8s exec kfarm run {OFFLOAD}",
            site.as_client()
        ),
    );
    site.wait_for("held");
    wait_until("the agent's job", || {
        let now = last_build(&site)["activities"].take();
        let running = Vec::from_iter(
            now.as_array()
                .unwrap()
                .iter()
                .filter(|activity| activity["worker"] == "slow"),
        );
        matches!(running[..], [job] if job["file"] == "two-kernels.c")
    });
    drop(agent);
    build.succeeds();
    let ended = last_build(&site);
    assert!(
        share_of(&ended, "farm wait") > 2.0 * share_of(&ended, "launcher"),
        "{}",
        ended["path"]
    );
}

#[test]
fn jobs_lie_within_the_build_whatever_the_clocks_of_two_coordinators_and_their_agents_say() {
    let site = Site::new();
    site.write("clock.c", LATE_CLOCK);
    site.run("gcc -shared -fPIC -DSECONDS=60 clock.c -o early.so; gcc -shared -fPIC -DSECONDS=-60 clock.c -o late.so");
    let (redis_port, other_port) = (free_port(), free_port());
    let _redis = servers::redis(&site, redis_port);
    let flags = format!("--redis redis://127.0.0.1:{redis_port} --store store");
    let _coordinators = [site.port, other_port].map(|port| site.coordinator_at(port, "", &flags));
    let _agents = [("early", site.port), ("late", other_port)].map(|(name, port)| {
        let flags = format!("--cuda cuda --slots 1 --coordinator http://127.0.0.1:{port}");
        site.agent_with(name, &format!("env LD_PRELOAD=$SANDBOX/{name}.so"), &flags)
    });
    wait_until("both agents", || {
        site.status()["agents"].as_array().unwrap().len() == 2
    });
    site.write("more", "sleep 1");
    site.run(&format!("{}kfarm run {OFFLOAD}", site.as_client()));
    let build = last_build(&site);
    let workers = column(&build["lanes"], "worker");
    assert!(
        workers.contains(&&json!("early")) && workers.contains(&&json!("late")),
        "{workers:?}"
    );
    for job in build["jobs"].as_array().unwrap() {
        assert!(
            job["start"].as_f64() >= Some(0.0)
                && job["end"].as_f64() <= build["summary"]["seconds"].as_f64(),
            "{job}"
        );
    }
    assert!(share_of(&build, "piece") > 0.2, "{}", build["path"]);
}
