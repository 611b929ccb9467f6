//! A real Prometheus scrapes a farm, and answers the queries in `deploy/monitoring`.

use crate::farm::servers::{Process, free_port};
use crate::farm::site::Site;
use crate::sandbox::{Sandbox, wait_until};
use crate::toolchain::{repository, tool};
use serde_json::Value;

#[test]
fn the_alerts_fire_for_their_faults_alone() {
    let sandbox = Sandbox::with("deploy/monitoring");
    let promtool = tool("promtool").display().to_string();
    let cases = repository("tests/inputs/alerts-test.yaml");
    sandbox.run(&format!(
        "ulimit -v unlimited; cp {} .; {promtool} check rules alerts.yaml; {promtool} test rules alerts-test.yaml",
        cases.display()
    ));
}

#[test]
fn every_query_of_the_grafana_dashboard_has_an_answer() {
    let site = Site::new();
    let [port, first, second] = [(); 3].map(|()| free_port());
    let _coordinator = site.coordinator(&format!("--metrics 127.0.0.1:{first}"));
    let alerts = repository("deploy/monitoring/alerts.yaml");
    let targets = format!(
        "[{{job_name: kfarm, static_configs: [{{targets: ['127.0.0.1:{first}', '127.0.0.1:{second}']}}]}}]"
    );
    site.write(
        "prometheus.yml",
        format!(
            "global: {{scrape_interval: 200ms, scrape_timeout: 200ms}}\nscrape_configs: {targets}"
        ),
    );
    let _prometheus = Process::start(
        &site,
        &format!(
            "ulimit -v unlimited; exec {} --config.file=prometheus.yml --storage.tsdb.path=tsdb --web.listen-address=127.0.0.1:{port}",
            tool("prometheus").display()
        ),
    );
    let value = |query: &str| {
        site.write("query", query.replace("$__rate_interval", "5m"));
        let answer = site
            .try_run(&format!(
                "curl -s 127.0.0.1:{port}/api/v1/query --data-urlencode query@query"
            ))
            .stdout;
        serde_json::from_str::<Value>(&answer).ok()?["data"]["result"][0]["value"][1]
            .as_str()?
            .parse::<f64>()
            .ok()
            .filter(|value| !value.is_nan())
    };

    site.finish(site.start_build("KFARM_STRICT=0"));
    let lost = site.agent("slow");
    let build = site.start_held_build("");
    let _agent = site.agent_with(
        "node",
        "",
        &format!("--cuda cuda --slots 3 --metrics 127.0.0.1:{second}"),
    );
    drop(lost);
    site.finish(build);
    wait_until("the first scrapes", || {
        value("kfarm_agent_ready") == Some(1.0) && value("kfarm_slots") == Some(3.0)
    });
    let source = repository("tests/crashes/omp-fence.cpp")
        .display()
        .to_string();
    site.run(&format!(
        "{}kfarm clang++ $GPU -c {source}; KFARM_STRICT=0 kfarm run kfarm clang $GPU -fdebug-info-for-profiling -c two-kernels.c",
        site.as_client()
    ));
    site.build();

    let counts = [
        (
            r#"kfarm_cache_lookups_total{stage="piece",outcome="hit"}"#,
            2.0,
        ),
        (r#"kfarm_repairs_total{construct="fence"}"#, 1.0),
        (r#"kfarm_fallbacks_total{reason="unsupported-flag"}"#, 1.0),
    ];
    for (query, count) in counts.iter() {
        wait_until(query, || value(query) == Some(*count));
    }
    let dashboard: Value = serde_json::from_slice(
        &std::fs::read(repository("deploy/monitoring/grafana.json")).unwrap(),
    )
    .unwrap();
    let queries: Vec<&str> = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap())
        .map(|target| target["expr"].as_str().unwrap())
        .collect();
    assert_eq!(queries.len(), 13);
    let rules = std::fs::read_to_string(alerts).unwrap();
    let of_alerts = rules
        .split(|letter: char| !letter.is_ascii_lowercase() && letter != '_')
        .filter(|word| word.starts_with("kfarm_"));
    for query in queries.into_iter().chain(of_alerts) {
        wait_until(query, || value(query).is_some());
    }
    site.run(&format!(
        "curl -sf 127.0.0.1:{second}/readyz 127.0.0.1:{first}/healthz"
    ));
    drop(_coordinator);
    wait_until("the agent to be unready", || {
        site.run(&format!(
            "curl -s -w '%{{http_code}}' 127.0.0.1:{second}/readyz"
        )) == "503"
    });
}
