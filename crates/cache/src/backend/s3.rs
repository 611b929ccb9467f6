//! Entries as objects in a bucket. An object's time cannot be set, so a use writes an empty marker
//! beside it.

use super::contract::{Entry, StorageBackend};
use bytes::Bytes;
use futures::TryStreamExt;
use kfarm_telemetry::OrLog;
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore, RetryConfig};
use std::collections::HashMap;
use std::io;
use std::time::{Duration, SystemTime};

const MARKER: &str = ".used";

/// Without one of these, the client library would wait for a cloud's metadata service.
const CREDENTIALS: [&str; 4] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_METADATA_ENDPOINT",
];

pub struct S3(Box<dyn ObjectStore>);

fn if_present<T>(result: Result<T, Error>) -> io::Result<Option<T>> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        other => other.map(Some).map_err(io::Error::other),
    }
}

impl S3 {
    /// `place` is `BUCKET` or `BUCKET/PREFIX`. `variables` are the usual `AWS_*` ones.
    pub fn new(
        place: &str,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> io::Result<Self> {
        let variables: HashMap<String, String> = variables
            .into_iter()
            .filter(|(name, _)| name.starts_with("AWS_"))
            .collect();
        if !CREDENTIALS.iter().any(|name| variables.contains_key(*name)) {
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
        let is_plain_http = variables
            .iter()
            .any(|(name, value)| name.starts_with("AWS_ENDPOINT") && value.starts_with("http://"));
        let mut builder = AmazonS3Builder::new()
            .with_retry(retry)
            .with_allow_http(is_plain_http);
        for (name, value) in &variables {
            if let Ok(key) = name.to_ascii_lowercase().parse() {
                builder = builder.with_config(key, value);
            }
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
        let Some(object) = if_present(self.0.get(&Path::from(name)).await)? else {
            return Ok(None);
        };
        if_present(futures::join!(object.bytes(), self.mark_used(name)).0)
    }

    async fn write(&self, name: &str, contents: Bytes) -> io::Result<()> {
        self.0
            .put(&Path::from(name), contents.into())
            .await
            .map(drop)
            .map_err(io::Error::other)
    }

    async fn touch(&self, name: &str) -> io::Result<bool> {
        let exists = if_present(self.0.head(&Path::from(name)).await)?.is_some();
        if exists {
            self.mark_used(name).await;
        }
        Ok(exists)
    }

    async fn remove(&self, name: &str) -> io::Result<()> {
        if_present(self.0.delete(&Path::from(name)).await)?;
        if_present(self.0.delete(&Path::from(format!("{name}{MARKER}"))).await).map(drop)
    }

    /// A marker whose object has gone is listed as an empty entry, so that it is evicted too.
    async fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let objects: Vec<ObjectMeta> = self
            .0
            .list(Some(&Path::from(folder)))
            .try_collect()
            .await
            .map_err(io::Error::other)?;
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
