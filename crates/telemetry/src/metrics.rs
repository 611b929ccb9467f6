//! Every Prometheus metric, and the server for them. No label holds a name of a user, a file or a
//! kernel.

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};
use tokio::net::TcpListener;

/// Codes come from clients and agents, which must not be able to make series without end.
const MAX_SERIES: usize = 64;

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct Counters {
    family: Family<Labels, Counter>,
    seen: Mutex<HashSet<Labels>>,
}

/// Anything but a short code is counted as `other`.
fn label_value(text: &str) -> String {
    let is_code = text.len() <= 40
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b" -_".contains(&byte));
    if is_code {
        text.to_owned()
    } else {
        "other".to_owned()
    }
}

impl Counters {
    pub fn add(&self, labels: &[(&'static str, &str)], count: u64) {
        let mut labels: Labels = labels
            .iter()
            .map(|&(name, value)| (name, label_value(value)))
            .collect();
        let mut seen = self.seen.lock();
        if seen.len() >= MAX_SERIES && !seen.contains(&labels) {
            for (_, value) in labels.iter_mut() {
                *value = "other".to_owned();
            }
        }
        self.family.get_or_create(&labels).inc_by(count);
        seen.insert(labels);
    }
}

pub struct Seconds(pub Histogram);

impl Default for Seconds {
    fn default() -> Self {
        Self(Histogram::new(exponential_buckets(0.005, 3.0, 11)))
    }
}

macro_rules! metrics {
    ($static:ident: $type:ident, $prefix:literal, $($name:ident: $kind:ident $(.$inner:tt)?, $help:literal;)*) => {
        #[derive(Default)]
        pub struct $type {
            $(#[doc = $help] pub $name: $kind,)*
        }

        pub static $static: LazyLock<$type> = LazyLock::new($type::default);

        impl $type {
            /// It is ready while its gauge `ready` is 1.
            pub async fn serve(&self, listener: TcpListener) -> std::io::Result<()> {
                let mut registry = Registry::with_prefix($prefix);
                $(registry.register(stringify!($name), $help, self.$name$(.$inner)?.clone());)*
                serve(listener, registry, self.ready.clone()).await
            }
        }
    };
}

metrics! {
    COORDINATOR: CoordinatorMetrics, "kfarm",
    ready: Gauge, "1 while the coordinator can use its queue and accept connections";
    queued_jobs: Gauge, "Jobs that wait for an agent, in the whole farm";
    running_jobs: Gauge, "Jobs that are out under a lease, in the whole farm";
    queue_wait_seconds: Seconds.0, "From a job's submission to its lease";
    agents: Gauge, "Agents that are attached to this coordinator";
    slots: Gauge, "Their slots";
    busy_slots: Gauge, "Those that have a job";
    cache_lookups: Counters.family, "By stage and outcome";
    jobs: Counters.family, "Reports from agents, by stage and result";
    retries: Counters.family, "Jobs that went back on the queue, by reason";
    refusals: Counters.family, "Requests for which no agent fitted";
    repairs: Counters.family, "Pieces that needed a repair, by construct";
    fallbacks: Counters.family, "Fallbacks and takeovers that launchers reported, by reason";
    blob_bytes: Counters.family, "Compressed bytes, by direction";
}

metrics! {
    AGENT: AgentMetrics, "kfarm_agent",
    ready: Gauge, "1 while the agent is attached to a coordinator";
    slots: Gauge, "How many jobs it runs at once";
    held_jobs: Gauge, "Jobs that it runs, or is about to";
    job_seconds: Seconds.0, "From a job's arrival to its report";
    jobs: Counters.family, "By stage and result";
    repairs: Counters.family, "Pieces that needed a repair, by construct";
    blob_bytes: Counters.family, "Compressed bytes, by direction";
}

async fn serve(listener: TcpListener, registry: Registry, ready: Gauge) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/metrics", get(metrics).with_state(Arc::new(registry)))
        .route("/readyz", get(readiness).with_state(ready))
        .route("/healthz", get(async || StatusCode::OK));
    axum::serve(listener, routes).await
}

async fn metrics(State(registry): State<Arc<Registry>>) -> Response {
    const KIND: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let mut text = String::new();
    if prometheus_client::encoding::text::encode(&mut text, &registry).is_err() {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    }
    ([(header::CONTENT_TYPE, KIND)], text).into_response()
}

static READINESS_TEXT: Mutex<String> = Mutex::new(String::new());

/// Sets the text that `/readyz` answers with.
pub fn explain_readiness(text: String) {
    *READINESS_TEXT.lock() = text;
}

async fn readiness(State(ready): State<Gauge>) -> (StatusCode, String) {
    let status = if ready.get() == 1 {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    };
    let text = READINESS_TEXT.lock();
    (status, text.clone())
}

/// Counts an agent's verdict in `jobs` and `repairs`. Returns the result's name.
pub fn count_verdict(
    (jobs, repairs): (&Counters, &Counters),
    stage: &str,
    verdict: &Result<kfarm_proto::ActionResult, kfarm_proto::Failure>,
) -> &'static str {
    let result = match verdict {
        Ok(_) => "ok",
        Err(failure) if failure.is_own_fault() => "rejected",
        Err(_) => "failed",
    };
    jobs.add(&[("stage", stage), ("result", result)], 1);
    let codes: HashSet<&str> = verdict
        .iter()
        .flat_map(|result| &result.repairs)
        .map(|repair| &*repair.code)
        .collect();
    for code in codes {
        repairs.add(&[("construct", code)], 1);
    }
    result
}
