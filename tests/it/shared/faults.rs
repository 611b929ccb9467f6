//! No state of a store fails a build, even in strict mode.

use super::machines::{ONE_FILE, mixed_project, run_as, try_as};
use crate::farm::servers::{free_port, nginx};
use crate::sandbox::Sandbox;
use std::net::TcpListener;

const THREE_FILES: &str =
    "for n in 1 2 3; do echo \"int a$n;\" > $n.c; kfarm gcc -c $n.c; test -s $n.o; done";

/// Returns the warnings.
fn build_with(sandbox: &Sandbox, store: &str) -> String {
    let ran = sandbox.try_run(&format!(
        "rm -rf cache; export KFARM_REMOTE={store}; {THREE_FILES}"
    ));
    assert_eq!(ran.status, 0, "{ran:?}");
    ran.stderr
}

#[test]
fn each_fault_gives_one_warning_without_a_password() {
    let sandbox = Sandbox::new();
    let (port, tls_port, closed) = (free_port(), free_port(), free_port());
    let _server = nginx(&sandbox, port, tls_port);
    let stores = [
        format!("http://ci:hidden@127.0.0.1:{closed}/"),
        format!("redis://:hidden@127.0.0.1:{closed}"),
        format!("rediss://:hidden@127.0.0.1:{tls_port}"),
        format!("https://ci:hidden@127.0.0.1:{tls_port}/"),
        format!("http://ci:hidden@127.0.0.1:{port}/"),
        format!("http://127.0.0.1:{port}/full"),
        "/proc/store".to_owned(),
        "s3://bucket".to_owned(),
        "gha://".to_owned(),
    ];
    let logged = |store: &String| {
        build_with(
            &sandbox,
            &format!("{store} KFARM_LOG=trace KFARM_LOG_FILE=log"),
        )
    };
    let mut warnings: String = stores.iter().map(logged).collect();
    for port in [port, tls_port, closed] {
        warnings = warnings.replace(&port.to_string(), "PORT");
    }
    insta::assert_snapshot!(warnings);
    assert_eq!(sandbox.stats()["remote_errors"]["gha://"], 3);
    let shown = sandbox.try_run(&format!(
        "export KFARM_REMOTE={}; kfarm config; kfarm env; kfarm doctor gcc",
        stores[4]
    ));
    assert!(shown.stdout.contains("401 Unauthorized"), "{shown:?}");
    assert!(
        !(shown.stdout + &shown.stderr + &sandbox.text("log"))
            .replace("(hidden)", "")
            .contains("hidden")
    );
}

#[test]
fn a_silent_store_is_waited_for_once() {
    let sandbox = Sandbox::new();
    for scheme in ["http", "redis"] {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let warnings = build_with(
            &sandbox,
            &format!("{scheme}://{}", silent.local_addr().unwrap()),
        );
        assert!(
            warnings.ends_with("it gave no answer in 2.5s\n") && warnings.lines().count() == 1,
            "{warnings}"
        );
        silent.set_nonblocking(true).unwrap();
        assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
    }
    build_with(&sandbox, "$PWD/store");
    sandbox.run("for entry in store/v1/shared/*/*; do rm $entry; mkfifo $entry; done");
    assert!(build_with(&sandbox, "$PWD/store").ends_with("it gave no answer in 2.5s\n"));
}

#[test]
fn a_damaged_entry_is_a_miss_and_is_replaced() {
    let sandbox = mixed_project();
    let store = "KFARM_REMOTE=$SANDBOX/store";
    let afresh = format!("rm -rf ~/.cache c.o; {ONE_FILE}");
    run_as(&sandbox, "ci", store, &afresh);
    let [entry] = &sandbox.files("store")[..] else {
        panic!()
    };
    let object = sandbox.read("home-of-ci/work/c.o");
    for damage in [
        "truncate -s -1",
        "truncate -s 0",
        "truncate -s 9G",
        "shred -x -n 1",
    ] {
        let stats = run_as(
            &sandbox,
            "ci",
            store,
            &format!("{damage} {entry:?}; {afresh}"),
        );
        assert!(stats["file_hits"] == 0 && sandbox.read("home-of-ci/work/c.o") == object);
    }
    assert_eq!(run_as(&sandbox, "ci", store, &afresh)["remote_hits"], 1);
    let unwritable = try_as(
        &sandbox,
        "dev",
        &format!("{store} KFARM_DIR=/proc/cache KFARM_VERBOSE=1"),
        ONE_FILE,
    );
    assert!(
        unwritable.stderr.contains("from a shared store"),
        "{unwritable:?}"
    );
}

#[test]
fn a_mistake_in_a_stores_name_is_refused() {
    let sandbox = Sandbox::new();
    let scripts = [
        "KFARM_DIR=s3://bucket/cache",
        "KFARM_REMOTE=/fine,cache",
        "KFARM_REMOTE=redis://:hid/den@host",
        "KFARM_REMOTE=https://host/?token=hidden",
        r#"echo 'dir = "redis://host"' > kfarm.toml;"#,
        r#"echo 'remote = ["/fine", "redis://:hidden@host"]' > kfarm.toml;"#,
        "echo 'remote = redis://:hidden@host' > kfarm.toml;",
    ];
    let errors = scripts.map(|script| {
        sandbox
            .try_run(&format!("unset KFARM_DIR; {script} kfarm gcc -c a.c"))
            .stderr
    });
    insta::assert_snapshot!(
        errors
            .concat()
            .replace(sandbox.path("").to_str().unwrap(), "")
    );
    assert!(!sandbox.path("s3:").exists());
}
