//! A farm in good health.

use super::servers::{self, free_port};
use super::site::{COMPILE, Site};
use crate::sandbox::wait_until;
use futures::StreamExt;
use rustix::process::Signal;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

/// Builds once on the agent, and once more from the farm's cache with an empty one of the client's
/// own.
fn build_twice(site: &Site) {
    site.build();
    assert_eq!(
        (
            site.runs("one"),
            site.runs("client"),
            &site.stats()["farm_jobs"]
        ),
        (2, 0, &3.into())
    );
    site.run("rm -r cache");
    site.build();
    let stats = site.stats();
    assert_eq!(
        [&stats["hits"], &stats["host_hits"], &stats["farm_jobs"]],
        [2, 1, 0]
    );
}

#[test]
fn one_coordinator_needs_no_redis() {
    let site = Site::new();
    let mut coordinator = site.coordinator("");
    let mut agent = site.agent("one");
    build_twice(&site);
    assert_eq!(
        site.run(&(site.as_client() + "kfarm clang++ $CPU -x c++ -g two-kernels.c; ./a.out")),
        ""
    );
    assert!(
        site.run(&(site.as_client() + "kfarm doctor clang $GPU"))
            .contains("ok    farm")
    );

    agent.signal(Signal::TERM);
    agent.succeeds();
    coordinator.signal(Signal::TERM);
    coordinator.succeeds();
    assert_eq!(site.files("tmp"), [] as [std::path::PathBuf; 0]);
    // The cache outlives both, and serves without an agent.
    let _coordinator = site.coordinator("");
    site.build();
}

#[test]
fn coordinators_share_redis_and_s3() {
    let site = Site::new();
    let redis_port = free_port();
    let other_port = free_port();
    let _redis = servers::redis(&site, redis_port);
    let (_s3, variables) = servers::s3(&site);
    let before = variables
        .iter()
        .fold("env".to_owned(), |words, (name, value)| {
            format!("{words} {name}={value}")
        });
    let flags = format!("--redis redis://127.0.0.1:{redis_port} --store s3://farm/cache");
    let _coordinators =
        [site.port, other_port].map(|port| site.coordinator_at(port, &before, &flags));
    let _agent = site.agent_with(
        "one",
        "",
        &format!("--cuda cuda --coordinator http://127.0.0.1:{other_port}"),
    );
    wait_until("the other coordinator's agent", || {
        site.status()["agents"][0]["name"] == "one"
    });
    build_twice(&site);
    assert!(!site.path("coordinator/store").exists());
}

#[test]
fn equal_jobs_of_several_clients_run_once() {
    let site = Site::new();
    let redis_port = free_port();
    let _redis = servers::redis(&site, redis_port);
    let _farm = (
        site.coordinator(&format!("--redis redis://127.0.0.1:{redis_port}")),
        site.agent("slow"),
    );
    let first = site.start_held_build("");
    let mut second = servers::Process::start(
        &site,
        &format!("{}exec {COMPILE} -o second.o", site.as_client()),
    );
    let keys = site.run(&format!("redis-cli -p {redis_port} --scan"));
    assert!(
        keys.contains("kfarm:v1:job:")
            && keys
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b":-\n".contains(&byte)),
        "{keys}"
    );
    std::thread::sleep(std::time::Duration::from_secs(2));
    site.open_gate();
    site.finish(first);
    second.succeeds();
    assert!(site.runs("slow") == 2 && site.read("second.o") == site.expected);
}

#[test]
fn a_job_goes_only_to_an_agent_with_its_toolchain() {
    let site = Site::new();
    let _farm = (
        site.coordinator(""),
        site.agent_with("other", "", "--cuda $CUDA"),
    );
    let ran = site.try_run(&format!(
        "{}{COMPILE} 2>&1 | sed -E 's/[0-9a-f]{{12}}/DIGEST/g; s/\\(Cuda[^)]*\\)/(VERSION)/'",
        site.as_client()
    ));
    insta::assert_snapshot!(ran.stdout, @r"
    kfarm: error: no agent with this clang has this ptxas, DIGEST: they have DIGEST (VERSION) [no-agent]
    kfarm: hint: without KFARM_STRICT=1, this machine would take over
    ");
    let _agent = site.agent_with(
        "one",
        "",
        "--cuda $CUDA --cuda cuda --clang clang++ --slots 2",
    );
    site.build();
    assert_eq!(site.runs("one"), 2);
}

#[test]
fn an_agent_finds_its_tools_and_status_shows_them() {
    let site = Site::new();
    let _coordinator = site.coordinator("");
    let script = format!(
        "PATH=$(dirname $(command -v kfarm)):$(dirname $(command -v clang)) CUDA_HOME=$CUDA KFARM_AGENT_TOKEN={} \
         exec kfarm agent --coordinator {} --name node --slots 8 --memory 1G --share /usr --no-gpu",
        super::site::AGENT_TOKEN,
        site.url()
    );
    let mut agent = servers::Process::start(&site, &script);
    agent.wait_for("attached to");
    let status = site.status();
    let ptxas = site.run("$CUDA/bin/ptxas --version | grep release");
    assert!(
        status["toolchains"]
            .as_array()
            .unwrap()
            .iter()
            .any(|tool| tool["version"] == ptxas.trim())
    );
    assert_eq!(status["agents"][0]["clang"].as_array().unwrap().len(), 1);
    let tidy = "sed -E 's/[0-9a-f]{12}/DIGEST/; s/(agents: )[A-Z].*/\\1VERSION/; s/, not confined//' | uniq";
    insta::assert_snapshot!(site.run(&format!("{}kfarm status | {tidy}", site.as_client())), @r"
    queue: 0 waiting, 0 running
    agents: 1, with 4 slots
      node: 0 jobs on 4 slots, 0 done, shares /usr
    toolchains:
      clang DIGEST on 1 of the agents: VERSION
      clang-nvlink-wrapper DIGEST on 1 of the agents: VERSION
      compiler DIGEST on 1 of the agents: VERSION
      ld.lld DIGEST on 1 of the agents: VERSION
      ptxas DIGEST on 1 of the agents: VERSION
    ");
}

#[test]
fn an_agent_keeps_the_blobs_that_it_has_fetched() {
    let site = Site::new();
    let _farm = (site.coordinator(""), site.agent("one"));
    site.build();
    // The coordinator would notice this damage if the agent asked for the libraries again.
    let large = |path: &std::path::PathBuf| path.metadata().unwrap().len() > 30_000;
    let libraries: Vec<_> = site
        .files("coordinator/store/v1/blobs")
        .into_iter()
        .filter(large)
        .collect();
    for path in libraries.iter() {
        std::fs::write(path, "damaged").unwrap();
    }
    site.run(&format!("{}{COMPILE} -O1", site.as_client()));
    assert!(
        libraries.len() == 2
            && libraries
                .iter()
                .all(|path| std::fs::read(path).unwrap() == b"damaged")
    );
}

#[test]
fn an_agent_whose_tool_is_replaced_stops() {
    let site = Site::new();
    let _coordinator = site.coordinator("");
    let mut agent = site.agent("one");
    site.run("echo '# upgraded' >> ptxas");
    assert_eq!(agent.wait().code(), Some(1));
    assert!(
        agent
            .log()
            .contains("cuda/bin/ptxas was replaced: start the agent again")
    );
}

#[tokio::test]
async fn health_follows_redis_and_reflection_lists_the_services() {
    let site = Site::new();
    let redis_port = free_port();
    let redis = servers::redis(&site, redis_port);
    let _coordinator = site.coordinator(&format!("--redis redis://127.0.0.1:{redis_port}"));
    let channel = tonic::transport::Endpoint::try_from(site.url())
        .unwrap()
        .connect()
        .await
        .unwrap();

    let list = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let mut answers = ServerReflectionClient::new(channel.clone())
        .server_reflection_info(futures::stream::iter([list]))
        .await
        .unwrap();
    let services = format!("{:?}", answers.get_mut().next().await);
    assert!(
        [
            "kfarm.v1.Farm",
            "kfarm.v1.Agents",
            "kfarm.v1.Blobs",
            "grpc.health.v1.Health"
        ]
        .iter()
        .all(|name| services.contains(name))
    );

    let mut health = HealthClient::new(channel)
        .watch(HealthCheckRequest::default())
        .await
        .unwrap()
        .into_inner();
    let mut becomes =
        async |wanted| while health.message().await.unwrap().unwrap().status() != wanted {};
    becomes(ServingStatus::Serving).await;
    drop(redis);
    becomes(ServingStatus::NotServing).await;
    let _redis = servers::redis(&site, redis_port);
    becomes(ServingStatus::Serving).await;
}

/// The agent's ptxas is told to optimise less, which no key shows.
#[test]
fn a_check_replaces_the_farms_wrong_pieces() {
    let site = Site::new();
    let _farm = (site.coordinator(""), site.agent("one"));
    site.write("more", "set -- \"$@\" -O0");
    site.run(&(site.as_client() + COMPILE));
    assert!(site.read("two-kernels.o") != site.expected);
    site.write("more", "");
    let said = site.finish(site.start_build("KFARM_STRICT=0 KFARM_CHECK=1"));
    assert!(
        said.starts_with("kfarm: warning: the cache had a wrong piece-0.o"),
        "{said}"
    );
    site.build();
    assert_eq!(site.finish(site.start_build("KFARM_CHECK=1")), "");
    let stats = site.stats();
    assert_eq!([&stats["checked_hits"], &stats["wrong_hits"]], [2, 1]);
}
