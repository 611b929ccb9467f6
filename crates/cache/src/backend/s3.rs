//! Entries as objects in a bucket. An object's time cannot be set, so a use writes an empty marker
//! beside it.

use super::contract::{Entry, StorageBackend};
use bytes::Bytes;
use futures::TryStreamExt;
use kfarm_telemetry::OrLog;
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::{ClientOptions, Error, ObjectStore, RetryConfig};
use std::collections::HashMap;
use std::io;
use std::time::{Duration, SystemTime};

const MARKER: &str = ".used";

/// Without all of one of these sets, the client library would wait for a cloud's metadata service.
const CREDENTIALS: [&[&str]; 5] = [
    &["AWS_ACCESS_KEY_ID"],
    &["AWS_WEB_IDENTITY_TOKEN_FILE"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &[
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    ],
    &["AWS_METADATA_ENDPOINT"],
];

/// The first of these that is set names the server.
const ENDPOINTS: [&str; 3] = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];

/// A call may take this long, and then as long as its bytes take at the slowest rate.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_PER_SECOND: u64 = 100_000;

pub struct S3(Box<dyn ObjectStore>);

fn if_present<T>(result: Result<T, Error>) -> io::Result<Option<T>> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        other => other.map(Some).map_err(io::Error::other),
    }
}

/// The client library has only one limit for calls of any size.
async fn in_time<T>(bytes: u64, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let limit = ANSWER_WITHIN + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND);
    let late = || Error::Generic {
        store: "S3",
        source: format!("a call took over {limit:?}").into(),
    };
    tokio::time::timeout(limit, call)
        .await
        .map_err(|_| late())?
}

impl S3 {
    /// `place` is `BUCKET` or `BUCKET/PREFIX`. `variables` are the usual `AWS_*` ones.
    pub fn new(
        place: &str,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> io::Result<Self> {
        let variables: HashMap<String, String> = variables
            .into_iter()
            .filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty())
            .collect();
        let is_set = |name: &&str| variables.contains_key(*name);
        if !CREDENTIALS.iter().any(|names| names.iter().all(is_set)) {
            return Err(io::Error::other(
                "there are no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            ));
        }
        // Launchers can compile by themselves, so a store that is down should fail soon.
        let retry = RetryConfig {
            max_retries: 2,
            retry_timeout: Duration::from_secs(2),
            ..RetryConfig::default()
        };
        let endpoint = ENDPOINTS.iter().find_map(|name| variables.get(*name));
        let options = ClientOptions::new()
            .with_timeout_disabled()
            .with_allow_http(endpoint.is_some_and(|url| url.starts_with("http://")));
        let mut builder = AmazonS3Builder::new()
            .with_retry(retry)
            .with_client_options(options);
        for (name, value) in &variables {
            if let Ok(key) = name.to_ascii_lowercase().parse() {
                builder = builder.with_config(key, value);
            }
        }
        if let Some(url) = endpoint {
            builder = builder.with_endpoint(url);
        }
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let bucket = builder
            .with_bucket_name(bucket)
            .build()
            .map_err(io::Error::other)?;
        Ok(Self(Box::new(object_store::prefix::PrefixStore::new(
            bucket, prefix,
        ))))
    }

    async fn mark_used(&self, name: &str) {
        // Without the marker, the entry is only evicted too early.
        self.write(&format!("{name}{MARKER}"), Bytes::new())
            .await
            .or_log("cannot mark an entry as used");
    }
}

#[async_trait::async_trait]
impl StorageBackend for S3 {
    async fn read(&self, name: &str) -> io::Result<Option<Bytes>> {
        let Some(object) = if_present(in_time(0, self.0.get(&Path::from(name))).await)? else {
            return Ok(None);
        };
        let contents = in_time(object.meta.size, object.bytes());
        if_present(futures::join!(contents, self.mark_used(name)).0)
    }

    async fn write(&self, name: &str, contents: Bytes) -> io::Result<()> {
        let size = contents.len() as u64;
        in_time(size, self.0.put(&Path::from(name), contents.into()))
            .await
            .map(drop)
            .map_err(io::Error::other)
    }

    async fn touch(&self, name: &str) -> io::Result<bool> {
        let exists = if_present(in_time(0, self.0.head(&Path::from(name))).await)?.is_some();
        if exists {
            self.mark_used(name).await;
        }
        Ok(exists)
    }

    async fn remove(&self, name: &str) -> io::Result<()> {
        for name in [name.to_owned(), format!("{name}{MARKER}")] {
            if_present(in_time(0, self.0.delete(&Path::from(name))).await)?;
        }
        Ok(())
    }

    /// A marker whose object has gone is listed as an empty entry, so that it is evicted too.
    async fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let mut listing = self.0.list(Some(&Path::from(folder)));
        let mut objects = Vec::new();
        while let Some(object) = in_time(0, listing.try_next())
            .await
            .map_err(io::Error::other)?
        {
            objects.push(object);
        }
        let mut entries: HashMap<&str, Entry> = HashMap::new();
        for object in &objects {
            let name = object.location.as_ref().trim_end_matches(MARKER);
            let entry = entries.entry(name).or_insert_with(|| Entry {
                name: name.to_owned(),
                size: 0,
                last_used: SystemTime::UNIX_EPOCH,
            });
            entry.size += object.size;
            entry.last_used = entry.last_used.max(object.last_modified.into());
        }
        Ok(entries.into_values().collect())
    }
}
