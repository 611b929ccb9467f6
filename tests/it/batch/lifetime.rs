//! Batches that are detached, stopped, retried, and sent to a farm that has faults.

use super::{counts, status, write_database};
use crate::farm::servers::Process;
use crate::farm::site::Site;
use crate::sandbox::{Sandbox, wait_until};
use rustix::process::Signal;

/// The first file has no kernel, and so passes the gate.
fn site() -> Site {
    let site = Site::new();
    site.write("plain.c", "int x;");
    write_database(
        &site,
        &["clang -c plain.c", "clang $GPU -O2 -c two-kernels.c"],
    );
    site
}

#[test]
fn a_detached_batch_outlives_its_shell_and_the_coordinator_and_compiles_nothing_here() {
    let site = site();
    let coordinator = site.coordinator("");
    let _agent = site.agent("slow");
    let submit = "kfarm submit . --detach --write-outputs >id; kill -HUP 0";
    site.try_run(&format!(
        "{} unset KFARM_STRICT; setsid -w sh -c '{submit}'",
        site.as_client()
    ));
    site.wait_for("held");
    drop(coordinator);
    wait_until("the batch to wait", || {
        status(&site)["waiting"] == "waiting up to 5m for the farm to answer"
    });
    let _coordinator = site.coordinator("");
    site.open_gate();
    assert_eq!(
        counts(&site.json("kfarm batch wait $(cat id) --json")),
        "compiled=2"
    );
    assert!(site.read("two-kernels.o") == site.expected && site.runs("client") == 0);
}

#[test]
fn without_a_farm_that_answers_this_machine_compiles() {
    let site = site();
    let summary = site.json(&(site.as_client() + "KFARM_STRICT=0 kfarm submit . --json"));
    assert_eq!(
        (counts(&summary), site.runs("client")),
        ("compiled=2".into(), 2)
    );
}

#[test]
fn an_interactive_compile_goes_before_a_batch() {
    let site = site();
    let _farm = (site.coordinator(""), site.agent("slow"));
    // More pieces than the agent has slots, each of which notes its number.
    let kernel =
        |number| format!("void f{number}(int *a) {{\n#pragma omp target\n*a = 900{number};\n}}\n");
    site.write("many.c", (0..8).map(kernel).collect::<String>());
    site.write("other.c", kernel(9));
    site.write(
        "more",
        "grep -o -m1 '900[0-9];' $word >>$SANDBOX/order || true",
    );
    write_database(&site, &["clang $GPU -O0 -c many.c"]);
    site.run(&(site.as_client() + "kfarm submit . --detach"));
    site.wait_for("held");
    let queued = || site.status()["queue"]["queued"].as_u64().unwrap();
    let before = queued();
    let mut person = Process::start(
        &site,
        &(site.as_client() + "exec kfarm clang $GPU -O0 -c other.c"),
    );
    wait_until("the person's jobs", || queued() >= before + 2);
    site.open_gate();
    person.succeeds();
    site.run("kfarm batch wait last");
    let order = site.text("order");
    assert!(
        order.lines().count() == 9 && order.lines().position(|line| line == "9009;") <= Some(2),
        "{order}"
    );
}

#[test]
fn after_a_cancel_a_signal_or_a_kill_only_what_is_missing_runs() {
    for (signal, state) in [
        (None, "cancelled"),
        (Some(Signal::INT), "interrupted"),
        (Some(Signal::KILL), "interrupted"),
    ] {
        let site = site();
        let mut submit = Process::start(&site, "AGENT=slow exec kfarm submit . -j1");
        site.wait_for("held");
        assert!(
            site.try_run("kfarm batch retry last")
                .stderr
                .contains("is still running")
        );
        match signal {
            Some(signal) => submit.signal(signal),
            None => assert_eq!(site.json("kfarm batch cancel last --json")["state"], state),
        }
        assert!(!submit.wait().success());
        wait_until("ptxas to be stopped", || {
            site.try_run("grep -q '^State:.[RS]' /proc/$(cat held)/status")
                .status
                != 0
        });
        assert_eq!(
            (&status(&site)["state"], counts(&status(&site))),
            (&state.into(), "compiled=1 pending=1".into())
        );
        assert_eq!(site.try_run("kfarm batch wait last").status, 1);
        let (again, expected) = if signal.is_some() {
            ("submit .", "compiled=1 hit=1")
        } else {
            ("batch retry last", "compiled=2")
        };
        assert_eq!(
            counts(&site.json(&format!("kfarm {again} --json"))),
            expected
        );
        assert_eq!(
            site.json("kfarm batch logs last --json")
                .as_array()
                .unwrap()
                .len(),
            2
        );
        assert_eq!(
            site.json("kfarm batch list --json")
                .as_array()
                .unwrap()
                .len(),
            1 + usize::from(signal.is_some())
        );
    }
}

#[test]
fn a_terminal_gets_a_bar_with_an_estimate() {
    let site = site();
    let mut submit = Process::start(
        &site,
        "AGENT=slow TERM=xterm exec script -qefc 'stty cols 100; kfarm submit . -j1' /dev/null",
    );
    wait_until("an estimate", || {
        submit.log().contains("1/2  0 hits, 0 failed, about")
    });
    site.open_gate();
    submit.succeeds();
    assert!(!submit.log().contains("[1/2]"));
}

#[test]
fn a_batch_of_version_1_opens_whole() {
    let sandbox = Sandbox::with("tests/stored");
    insta::assert_snapshot!(
        sandbox.run("kfarm batch list; kfarm batch status last; kfarm batch logs last")
    );
    let ran = sandbox.try_run("kfarm batch retry last");
    assert!(
        ran.stdout
            .contains("FAILED bad.c: its folder /project does not exist"),
        "{ran:?}"
    );
}

#[test]
fn a_cancellation_reaches_a_batch_on_nfs() {
    let site = site();
    let _farm = (site.coordinator(""), site.agent("slow"));
    let on_nfs = site.with_stale_misses("/cancel");
    let _batch = Process::start(
        &site,
        &format!("{}{on_nfs} exec kfarm submit .", site.as_client()),
    );
    site.wait_for("held");
    site.try_run("timeout 20 kfarm batch cancel last");
    assert_eq!(status(&site)["state"], "cancelled");
}
