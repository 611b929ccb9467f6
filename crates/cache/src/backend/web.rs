//! Reaches a store over HTTP, through OpenDAL. No error holds a URL or an answer's text, since either can
//! have a credential.

use bytes::Bytes;
use futures::stream;
use opendal::{
    Buffer, Builder, Error, ErrorKind, HttpBody, HttpTransport, HttpTransporter, OperationContext,
    Operator,
};
use std::io;
use std::time::Duration;

/// How long a server may be silent.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);

/// A call may also take as long as its bytes take at this rate.
const SLOWEST_BYTES_PER_SECOND: u64 = 100_000;

struct Transport {
    client: reqwest::Client,
    max_bytes: u64,
}

fn failed(cause: impl ToString) -> Error {
    Error::new(ErrorKind::Unexpected, "no answer").set_source(io::Error::other(cause.to_string()))
}

fn root_cause(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
        error.source()
    });
    failed(causes.last().unwrap_or(&error))
}

async fn in_time<T>(
    bytes: u64,
    call: impl Future<Output = opendal::Result<T>>,
) -> opendal::Result<T> {
    let limit = ANSWER_WITHIN + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND);
    let ended = tokio::time::timeout(limit, call).await;
    ended.map_err(|_| failed(format!("a call took over {limit:?}")))?
}

impl Transport {
    async fn body(&self, mut answer: reqwest::Response) -> opendal::Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = answer.chunk().await.map_err(root_cause)? {
            body.extend_from_slice(&chunk);
            if body.len() as u64 > self.max_bytes {
                return Err(failed("an answer is longer than any entry"));
            }
        }
        Ok(body)
    }
}

impl HttpTransport for Transport {
    async fn fetch(
        &self,
        request: http::Request<Buffer>,
    ) -> opendal::Result<http::Response<HttpBody>> {
        let sent = request.body().len() as u64;
        let request = request
            .map(|body| body.to_bytes())
            .try_into()
            .map_err(root_cause)?;
        let call = async { self.client.execute(request).await.map_err(root_cause) };
        let mut answer = in_time(sent, call).await?;
        let status = answer.status();
        if !status.is_success() && status != http::StatusCode::NOT_FOUND {
            return Err(failed(format!("the server answered {status}")));
        }
        let headers = std::mem::take(answer.headers_mut());
        let body = in_time(answer.content_length().unwrap_or(0), self.body(answer)).await?;
        let mut response =
            http::Response::new(HttpBody::new(stream::iter([Ok(body.into())]), None));
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        Ok(response)
    }
}

pub(crate) fn described(error: Error) -> io::Error {
    let own = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<io::Error>());
    io::Error::other(own.map_or_else(
        || format!("a call failed with {}", error.kind()),
        ToString::to_string,
    ))
}

pub(crate) fn if_present<T>(result: opendal::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(described),
    }
}

pub(crate) async fn read(operator: &Operator, name: &str) -> io::Result<Option<Bytes>> {
    Ok(if_present(operator.read(name).await)?.map(|contents| contents.to_bytes()))
}

pub(crate) async fn write(operator: &Operator, name: &str, contents: Bytes) -> io::Result<()> {
    operator
        .write(name, contents)
        .await
        .map(drop)
        .map_err(described)
}

/// The system's certificates take as long to load as a hit takes, so they are loaded only for `needs_tls`.
pub(crate) fn open(service: impl Builder, needs_tls: bool, max_bytes: u64) -> io::Result<Operator> {
    let client = reqwest::Client::builder()
        .tls_built_in_root_certs(needs_tls)
        .build();
    let transport = HttpTransporter::new(Transport {
        client: client.map_err(io::Error::other)?,
        max_bytes,
    });
    let operator = Operator::new(service).map_err(|error| io::Error::other(error.message()))?;
    Ok(operator.with_context(OperationContext::new().with_http_transport(transport)))
}
