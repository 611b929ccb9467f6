//! Entries as objects in a bucket. An object's time cannot be set, so a use writes an empty marker
//! beside it.

use super::contract::{Entry, StorageBackend};
use super::web::{self, described, if_present};
use bytes::Bytes;
use kfarm_telemetry::OrLog;
use opendal::Operator;
use std::collections::HashMap;
use std::io;
use std::time::SystemTime;

const MARKER: &str = ".used";

/// The machine's own role is asked for only if this is set, since outside EC2 no answer would come.
const INSTANCE_ROLE: &str = "AWS_EC2_METADATA_SERVICE_ENDPOINT";

/// Any of these leads to credentials.
const CREDENTIALS: [&str; 6] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_PROFILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    INSTANCE_ROLE,
];

/// `place` is `BUCKET` or `BUCKET/PREFIX`. `variable` gives the usual `AWS_*` ones. A bucket that is only read may be
/// public.
pub(crate) fn bucket(
    place: &str,
    variable: impl Fn(&str) -> Option<String>,
    is_read_only: bool,
    max_bytes: u64,
) -> io::Result<Operator> {
    let first_set = |names: &[&str]| {
        names
            .iter()
            .filter_map(|name| variable(name))
            .find(|value| !value.is_empty())
    };
    let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
    let region = first_set(&["AWS_REGION", "AWS_DEFAULT_REGION"]);
    let endpoint = first_set(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]);
    let endpoint = endpoint.as_deref().unwrap_or("https://s3.amazonaws.com");
    let mut service = opendal::services::S3::default()
        .bucket(bucket)
        .root(prefix)
        .region(region.as_deref().unwrap_or("us-east-1"))
        .endpoint(endpoint)
        .access_key_id(&variable("AWS_ACCESS_KEY_ID").unwrap_or_default())
        .secret_access_key(&variable("AWS_SECRET_ACCESS_KEY").unwrap_or_default())
        .session_token(&variable("AWS_SESSION_TOKEN").unwrap_or_default());
    if first_set(&[INSTANCE_ROLE]).is_none() {
        service = service.disable_ec2_metadata();
    }
    if first_set(&CREDENTIALS).is_none() {
        if !is_read_only {
            return Err(io::Error::other(
                "there are no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            ));
        }
        service = service.skip_signature();
    }
    // Without keys of its own, a client may have to ask AWS for some.
    let needs_tls = !endpoint.starts_with("http://") || first_set(&CREDENTIALS[1..3]).is_some();
    web::open(service, needs_tls, max_bytes)
}

pub struct S3(Operator);

impl S3 {
    pub fn new(place: &str, variable: impl Fn(&str) -> Option<String>) -> io::Result<Self> {
        bucket(place, variable, false, u64::MAX).map(Self)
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
        let contents = web::read(&self.0, name).await?;
        if contents.is_some() {
            self.mark_used(name).await;
        }
        Ok(contents)
    }

    async fn write(&self, name: &str, contents: Bytes) -> io::Result<()> {
        web::write(&self.0, name, contents).await
    }

    async fn touch(&self, name: &str) -> io::Result<bool> {
        let exists = if_present(self.0.stat(name).await)?.is_some();
        if exists {
            self.mark_used(name).await;
        }
        Ok(exists)
    }

    async fn remove(&self, name: &str) -> io::Result<()> {
        for name in [name, &format!("{name}{MARKER}")] {
            if_present(self.0.delete(name).await)?;
        }
        Ok(())
    }

    /// A marker whose object has gone is listed as an empty entry, so that it is evicted too.
    async fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let listing = self
            .0
            .list_with(&format!("{folder}/"))
            .recursive(true)
            .await;
        let mut entries: HashMap<String, Entry> = HashMap::new();
        for object in listing.map_err(described)? {
            let name = object.path().trim_end_matches(MARKER);
            let entry = entries.entry(name.to_owned()).or_insert_with(|| Entry {
                name: name.to_owned(),
                size: 0,
                last_used: SystemTime::UNIX_EPOCH,
            });
            entry.size += object.metadata().content_length();
            if let Some(written) = object.metadata().last_modified() {
                entry.last_used = entry.last_used.max(written.into());
            }
        }
        Ok(entries.into_values().collect())
    }
}
