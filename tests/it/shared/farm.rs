//! A farm as a shared store.

use super::machines::{ONE_FILE, check_sharing, mixed_project, run_as};
use crate::farm::servers::{Process, free_port};
use crate::farm::site::{CLIENT_TOKEN, COMPILE, Site};
use kfarm_proto::{Digest, NewEntry};

#[test]
fn a_farm_without_agents_serves_what_a_publisher_has_built() {
    let sandbox = mixed_project();
    let port = free_port();
    sandbox.write(
        "tokens",
        "publisher ci for-ci\nclient team for-all\nagent nodes for-agents\n",
    );
    let mut coordinator = Process::start(
        &sandbox,
        &format!("exec kfarm coordinator --listen 127.0.0.1:{port} --tokens tokens"),
    );
    coordinator.wait_for("listening");
    let with = |token: &str| format!("KFARM_URL=http://127.0.0.1:{port} KFARM_TOKEN={token}");
    assert_eq!(
        run_as(&sandbox, "other", &with("for-all"), ONE_FILE)["remote_writes"],
        0
    );

    let build = "make -s c.o user.o offload.o 2>/dev/null";
    let taken = check_sharing(
        &sandbox,
        &(with("for-ci") + " KFARM_STRICT=0"),
        &with("for-all"),
        build,
        4,
    );
    assert_eq!(taken["takeovers"], serde_json::json!({}));
}

#[tokio::test]
async fn a_client_cannot_publish() {
    let site = Site::new();
    let _coordinator = site.coordinator("");
    let entry = NewEntry {
        key: Some(Digest::of(b"key")),
        contents: "forged".into(),
    };
    let refused = site
        .connect(CLIENT_TOKEN)
        .await
        .unwrap()
        .farm()
        .write_entry(entry)
        .await
        .unwrap_err();
    assert_eq!(refused.code(), tonic::Code::PermissionDenied);
}

#[test]
fn what_agents_have_made_outlasts_them() {
    let site = Site::new();
    let _coordinator = site.coordinator("");
    let build = format!(
        "{}export KFARM_MANIFEST=1 KFARM_SEND_FILES=1",
        site.as_client()
    );
    let build = |cache: &str| {
        site.json(&format!(
            "{build} KFARM_DIR={cache}; {}; kfarm stats --json",
            COMPILE.replace("$GPU", "$BARE_GPU")
        ))
    };
    let agent = site.agent_with("one", "", "--cuda $CUDA --slots 2");
    let stats = build("first");
    assert_eq!(stats["farm_frontends"], 1, "{stats}");
    drop(agent);
    crate::sandbox::wait_until("the agent's end", || {
        site.status()["agents"] == serde_json::json!([])
    });
    let stats = build("second");
    assert!(
        stats["farm_source_hits"] == 1 && stats["pieces_compiled"] == 0,
        "{stats}"
    );
}
