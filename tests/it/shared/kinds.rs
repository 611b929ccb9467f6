//! Each kind of store, with a real server where there is one.

use super::machines::{FILES, ONE_FILE, check_sharing, mixed_project, run_as};
use crate::farm::servers::{free_port, nginx, redis, s3};

const FOLDER: &str = "KFARM_REMOTE=$SANDBOX/store";

#[test]
fn every_kind_of_result_comes_from_a_folder() {
    let sandbox = mixed_project();
    let read_only = format!("{FOLDER} KFARM_REMOTE_READ_ONLY=1");
    let taken = check_sharing(&sandbox, FOLDER, &read_only, "make -s -j2", FILES);
    assert!(
        taken["step_hits"]["device link"] == 1 && taken["step_hits"]["plan"] == 2,
        "{taken}"
    );
    assert!(
        !sandbox
            .text("home-of-dev/src/code/cuda.d")
            .contains("home-of-ci")
    );

    let stored = sandbox.files("store");
    let edited = run_as(
        &sandbox,
        "dev",
        &read_only,
        "kfarm kernels offload.o | grep -q offload.c; sed -i 's/x != 2/x == 3/' offload.c; make -s offload.o",
    );
    assert!(
        edited["hits"] == 2 && edited["pieces_compiled"] == 0,
        "{edited}"
    );
    assert_eq!(sandbox.files("store"), stored);

    let again = run_as(&sandbox, "dev", "", "rm c.o cxx.o; make -s c.o cxx.o");
    assert!(
        again["file_hits"] == 2 && again["remote_hits"] == 0,
        "{again}"
    );
    sandbox.run("kfarm --dir=store gc --all");
    assert_eq!(sandbox.files("store/v1").len(), 0);
}

#[test]
fn a_web_server_serves_a_file_in_one_request() {
    let sandbox = mixed_project();
    let (port, tls_port) = (free_port(), free_port());
    let _server = nginx(&sandbox, port, tls_port);
    let of_ci = format!(
        "KFARM_REMOTE=https://ci:s3cr%2Fet@127.0.0.1:{tls_port}/team/ SSL_CERT_FILE=$SANDBOX/web/cert.pem"
    );
    let of_user = format!("KFARM_REMOTE=http://127.0.0.1:{port}/team KFARM_REMOTE_READ_ONLY=1");
    check_sharing(&sandbox, &of_ci, &of_user, ONE_FILE, 1);
    let log = sandbox.text("web/log");
    assert_eq!(
        log.lines().filter(|line| !line.contains(" ci ")).count(),
        1,
        "{log}"
    );
}

#[test]
fn bazels_layout_has_an_action_result_under_each_hash() {
    let sandbox = mixed_project();
    let port = free_port();
    let _server = nginx(&sandbox, port, free_port());
    let store = format!("KFARM_REMOTE='http://ci:s3cr%2Fet@127.0.0.1:{port}?layout=bazel'");
    check_sharing(&sandbox, &store, &store, ONE_FILE, 1);
    let [entry] = &sandbox.files("web/files/ac")[..] else {
        panic!("{:?}", sandbox.files("web/files"))
    };
    let name = entry.file_name().unwrap().to_str().unwrap();
    assert!(name.len() == 64 && name.chars().all(|sign| sign.is_ascii_hexdigit()));
    assert_eq!(
        std::fs::read(entry).unwrap()[0],
        5 << 3 | 2,
        "the tag of stdout_raw"
    );
}

#[test]
fn redis_may_need_a_password_and_be_one_of_several() {
    let sandbox = mixed_project();
    let port = free_port();
    let _server = redis(&sandbox, port);
    sandbox.run(&format!("redis-cli -p {port} config set requirepass 'a,b'"));
    let store = format!("redis://:a%2Cb@127.0.0.1:{port}/2");
    let of_user = format!("KFARM_REMOTE='/nothing/here, {store}' KFARM_REMOTE_READ_ONLY=1");
    check_sharing(
        &sandbox,
        &format!("KFARM_REMOTE={store}"),
        &of_user,
        ONE_FILE,
        1,
    );
}

#[test]
fn a_public_bucket_is_read_without_credentials() {
    let sandbox = mixed_project();
    let (_server, variables) = s3(&sandbox);
    let variables: Vec<String> = variables
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    let store = "KFARM_REMOTE=s3://farm/team";
    let of_user = format!("{store} {} KFARM_REMOTE_READ_ONLY=1", variables[0]);
    check_sharing(
        &sandbox,
        &format!("{store} {}", variables.join(" ")),
        &of_user,
        ONE_FILE,
        1,
    );
}

#[test]
fn earlier_results_and_large_outputs_stay_in_reach() {
    let sandbox = mixed_project();
    sandbox.run(
        "head -c 9000000 /dev/urandom > project/large; head -c 99000 /dev/urandom > project/small",
    );
    let build = r#"echo '__asm__(".data\n.incbin \"data\"");' > a.c
        for data in small large plain.c; do cp $data data; kfarm gcc -c a.c; cp a.o $data.o; done"#;
    check_sharing(&sandbox, FOLDER, FOLDER, build, 3);
}
