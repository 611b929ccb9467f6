//! Sends spans to an OpenTelemetry collector, as the standard `OTEL_*` variables say.

use crate::Context;
use crate::OrLog;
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

fn is_true(value: Option<String>) -> bool {
    value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn grpc_tls(authority: Option<Vec<u8>>) -> ClientTlsConfig {
    match authority {
        Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
        None => ClientTlsConfig::new().with_native_roots(),
    }
}

/// An HTTP client for the exporter, whose own client needs a second TLS library.
#[derive(Debug)]
struct Http(reqwest::Client);

impl Http {
    fn new(is_plain: bool, authority: Option<Vec<u8>>) -> reqwest::Result<Self> {
        let timeout = setting("TIMEOUT")
            .and_then(|millis| millis.parse().or_log("ignoring the OTLP timeout"))
            .unwrap_or(10_000);
        // Reading the system's authorities takes longer than a hit.
        let mut client =
            reqwest::Client::builder().tls_built_in_root_certs(!is_plain && authority.is_none());
        for certificate in reqwest::Certificate::from_pem_bundle(&authority.unwrap_or_default())? {
            client = client.add_root_certificate(certificate);
        }
        Ok(Self(
            client.timeout(Duration::from_millis(timeout)).build()?,
        ))
    }
}

#[async_trait::async_trait]
impl HttpClient for Http {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let response = self.0.execute(request.try_into()?).await?;
        // The exporter reads `Retry-After` from the headers.
        let mut answer = Response::builder().status(response.status());
        for (name, value) in response.headers() {
            answer = answer.header(name, value);
        }
        Ok(answer.body(response.bytes().await?)?)
    }
}

fn span_context(context: &Context) -> Option<SpanContext> {
    let flags = TraceFlags::default().with_sampled(context.is_sampled);
    let trace = TraceId::from_hex(&context.trace).ok()?;
    let span = SpanId::from_hex(&context.span).ok()?;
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
    let numbers = span.numbers.iter().map(|(key, &number)| {
        if key.ends_with("seconds") {
            KeyValue::new(format!("kfarm.{key}"), number)
        } else {
            KeyValue::new(format!("kfarm.{key}"), number as i64)
        }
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
    /// Without an endpoint, or a word that asks for it, nothing is sent to the standard's default
    /// on localhost.
    pub fn is_wanted() -> bool {
        if is_true(variable("OTEL_SDK_DISABLED")) {
            return false;
        }
        match variable("OTEL_TRACES_EXPORTER") {
            Some(list) => list
                .split(',')
                .any(|name| name.trim().eq_ignore_ascii_case("otlp")),
            None => setting("ENDPOINT").is_some(),
        }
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

    /// An exporter that connects when it first has something to send.
    pub fn from_env() -> Result<Self, Box<dyn Error + Send + Sync>> {
        Self::new(RetryPolicy::default())
    }

    /// An exporter for a launcher, which has no time for a second try.
    pub fn for_one_try() -> Result<Self, Box<dyn Error + Send + Sync>> {
        Self::new(RetryPolicy::disabled())
    }

    fn new(retries: RetryPolicy) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let authority = setting("CERTIFICATE").map(std::fs::read).transpose()?;
        let endpoint = setting("ENDPOINT").unwrap_or_else(|| "http://".to_owned());
        let is_plain = endpoint.starts_with("http://")
            || !endpoint.contains("://") && is_true(setting("INSECURE"));
        let protocol = setting("PROTOCOL").map(|name| name.to_ascii_lowercase());
        let exporter = match protocol.as_deref() {
            Some("grpc") => {
                let mut builder = SpanExporter::builder()
                    .with_tonic()
                    .with_retry_policy(retries);
                if !is_plain {
                    builder = builder.with_tls_config(grpc_tls(authority));
                }
                builder.build()?
            }
            Some("http/protobuf") | None => SpanExporter::builder()
                .with_http()
                .with_retry_policy(retries)
                .with_http_client(Http::new(is_plain, authority)?)
                .build()?,
            Some(other) => {
                return Err(format!(
                    "the OTLP protocol {other:?} is neither grpc nor http/protobuf"
                )
                .into());
            }
        };
        Ok(Self(exporter))
    }

    /// Sends the spans, and leaves out a span that has not ended.
    pub async fn export(&mut self, spans: &[Span]) -> Result<(), Box<dyn Error + Send + Sync>> {
        let mut by_service: BTreeMap<&str, Vec<SpanData>> = BTreeMap::new();
        for span in spans.iter().filter(|span| span.end > 0) {
            by_service
                .entry(&span.service)
                .or_default()
                .extend(convert(span));
        }
        for (service, spans) in by_service {
            self.0.set_resource(&resource(service));
            for some in spans.chunks(SPANS_AT_ONCE) {
                self.0.export(some.to_vec()).await?;
            }
        }
        Ok(())
    }
}
