//! Sends spans to an OpenTelemetry collector, as the standard `OTEL_*` variables say.

use crate::Context;
use kfarm_proto::Span;
use opentelemetry::trace::{
    Link, SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags, TraceId,
};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{RetryPolicy, SpanExporter, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{Config, SamplingDecision, SpanData, SpanExporter as _, SpanLinks};
use std::collections::BTreeMap;
use std::error::Error;
use std::time::{Duration, UNIX_EPOCH};
use tonic::transport::{Certificate, ClientTlsConfig};

/// Well below the 4 MiB that collectors take in one message.
const SPANS_AT_ONCE: usize = 200;

pub struct Exporter(SpanExporter);

fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

/// The variable for traces, or else that for all signals.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// The exporter's own client needs a second TLS library.
#[derive(Debug)]
struct Http(reqwest::Client);

#[async_trait::async_trait]
impl HttpClient for Http {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let response = self.0.execute(request.try_into()?).await?;
        Ok(Response::builder()
            .status(response.status())
            .body(response.bytes().await?)?)
    }
}

fn span_context(context: &Context) -> Option<SpanContext> {
    let flags = TraceFlags::default().with_sampled(context.is_sampled);
    let (trace, span) = (
        TraceId::from_hex(&context.trace).ok()?,
        SpanId::from_hex(&context.span).ok()?,
    );
    Some(SpanContext::new(
        trace,
        span,
        flags,
        false,
        Default::default(),
    ))
}

fn convert(span: &Span) -> Option<SpanData> {
    let texts = span
        .texts
        .iter()
        .map(|(key, text)| KeyValue::new(format!("kfarm.{key}"), text.clone()));
    let numbers = span
        .numbers
        .iter()
        .map(|(key, &number)| match key.ends_with("seconds") {
            true => KeyValue::new(format!("kfarm.{key}"), number),
            false => KeyValue::new(format!("kfarm.{key}"), number as i64),
        });
    let mut links = SpanLinks::default();
    links.links.extend(
        span.links
            .iter()
            .filter_map(|link| Some(Link::with_context(span_context(&Context::parse(link)?)?))),
    );
    Some(SpanData {
        span_context: span_context(&Context::of(span))?,
        parent_span_id: SpanId::from_hex(&span.parent).unwrap_or(SpanId::INVALID),
        parent_span_is_remote: false,
        span_kind: SpanKind::Internal,
        name: span.name.clone().into(),
        start_time: UNIX_EPOCH + Duration::from_micros(span.start),
        end_time: UNIX_EPOCH + Duration::from_micros(span.end),
        attributes: texts.chain(numbers).collect(),
        dropped_attributes_count: 0,
        events: Default::default(),
        links,
        status: if span.error.is_empty() {
            Status::Unset
        } else {
            Status::error(span.error.clone())
        },
        instrumentation_scope: InstrumentationScope::builder("kfarm")
            .with_version(env!("CARGO_PKG_VERSION"))
            .build(),
    })
}

/// A name from the environment takes the place of `kfarm` in each service's.
fn resource(service: &str) -> Resource {
    let named = Resource::builder()
        .build()
        .get(&"service.name".into())
        .map(|name| name.to_string());
    let name = named
        .filter(|name| !name.starts_with("unknown_service"))
        .map(|name| service.replacen("kfarm", &name, 1));
    Resource::builder()
        .with_service_name(name.unwrap_or_else(|| service.to_owned()))
        .build()
}

impl Exporter {
    /// Without an endpoint, or a word that asks for it, nothing is sent to the standard's default on localhost.
    pub fn is_wanted() -> bool {
        let is_chosen = |list: String| {
            list.split(',')
                .any(|name| name.trim().eq_ignore_ascii_case("otlp"))
        };
        variable("OTEL_TRACES_EXPORTER").map_or_else(|| setting("ENDPOINT").is_some(), is_chosen)
            && !variable("OTEL_SDK_DISABLED")
                .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// What `OTEL_TRACES_SAMPLER` says of a trace.
    pub fn samples(trace: &str, parent: Option<&Context>) -> bool {
        let parent = parent
            .and_then(span_context)
            .map(|parent| opentelemetry::Context::new().with_remote_span_context(parent));
        let trace = TraceId::from_hex(trace).unwrap_or(TraceId::INVALID);
        let sampled = Config::default().sampler.should_sample(
            parent.as_ref(),
            trace,
            "",
            &SpanKind::Internal,
            &[],
            &[],
        );
        sampled.decision == SamplingDecision::RecordAndSample
    }

    /// It connects when it first has something to send.
    pub fn from_env() -> Result<Self, Box<dyn Error + Send + Sync>> {
        Self::new(RetryPolicy::default())
    }

    /// For a launcher, which has no time for a second try.
    pub fn for_one_try() -> Result<Self, Box<dyn Error + Send + Sync>> {
        Self::new(RetryPolicy::disabled())
    }

    fn new(retries: RetryPolicy) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let authority = setting("CERTIFICATE").map(std::fs::read).transpose()?;
        let endpoint = setting("ENDPOINT").unwrap_or_else(|| "http://".to_owned());
        let is_plain = endpoint.starts_with("http://")
            || !endpoint.contains("://")
                && setting("INSECURE").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        Ok(Self(
            match setting("PROTOCOL")
                .map(|name| name.to_ascii_lowercase())
                .as_deref()
            {
                Some("grpc") if is_plain => SpanExporter::builder()
                    .with_tonic()
                    .with_retry_policy(retries)
                    .build()?,
                Some("grpc") => {
                    let tls = ClientTlsConfig::new();
                    let tls = authority.map_or(tls.clone().with_native_roots(), |pem| {
                        tls.ca_certificate(Certificate::from_pem(pem))
                    });
                    SpanExporter::builder()
                        .with_tonic()
                        .with_retry_policy(retries)
                        .with_tls_config(tls)
                        .build()?
                }
                Some("http/protobuf") | None => {
                    let timeout = setting("TIMEOUT")
                        .and_then(|millis| millis.parse().ok())
                        .unwrap_or(10_000);
                    // Reading the system's authorities takes longer than a hit.
                    let mut client = reqwest::Client::builder()
                        .tls_built_in_root_certs(!is_plain && authority.is_none());
                    for certificate in
                        reqwest::Certificate::from_pem_bundle(&authority.unwrap_or_default())?
                    {
                        client = client.add_root_certificate(certificate);
                    }
                    let client = Http(client.timeout(Duration::from_millis(timeout)).build()?);
                    SpanExporter::builder()
                        .with_http()
                        .with_retry_policy(retries)
                        .with_http_client(client)
                        .build()?
                }
                Some(other) => Err(format!(
                    "the OTLP protocol {other:?} is neither grpc nor http/protobuf"
                ))?,
            },
        ))
    }

    /// Leaves out a span that has not ended.
    pub async fn export(&mut self, spans: &[Span]) -> Result<(), Box<dyn Error + Send + Sync>> {
        let mut by_service: BTreeMap<&str, Vec<SpanData>> = BTreeMap::new();
        spans.iter().filter(|span| span.end > 0).for_each(|span| {
            by_service
                .entry(&span.service)
                .or_default()
                .extend(convert(span))
        });
        for (service, spans) in by_service {
            self.0.set_resource(&resource(service));
            for some in spans.chunks(SPANS_AT_ONCE) {
                self.0.export(some.to_vec()).await?;
            }
        }
        Ok(())
    }
}
