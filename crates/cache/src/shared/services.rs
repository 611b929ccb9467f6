//! The kinds of shared store. Each keeps bytes under a digest, and checks nothing.

use super::place::{Place, without_credentials};
use crate::backend::{Directory, s3, web};
use crate::disk_cache::DiskCache;
use crate::packed::MAX_ENTRY_BYTES;
use bytes::Bytes;
use kfarm_proto::Digest;
use opendal::Operator;
use percent_encoding::percent_decode_str;
use prost::Message;
use redis::aio::MultiplexedConnection;
use redis::{AsyncCommands, AsyncConnectionConfig, IntoConnectionInfo};
use std::io;
use std::sync::Arc;
use tokio::sync::OnceCell;
use url::Url;

#[async_trait::async_trait]
pub trait Service: Send + Sync {
    async fn get(&self, key: &Digest) -> io::Result<Option<Bytes>>;

    /// Replaces any earlier contents.
    async fn put(&self, key: &Digest, contents: Bytes) -> io::Result<()>;

    /// A store may have said, in an answer, that it takes nothing from this user.
    fn takes_entries(&self) -> bool {
        true
    }
}

/// Makes no call yet.
pub(super) fn open(place: &Place, is_read_only: bool) -> io::Result<Arc<dyn Service>> {
    Ok(match place {
        Place::Folder(path) => Arc::new(DiskCache::new(Directory::of_shared_store(
            path,
            is_read_only,
        ))),
        Place::Bucket(place) => Arc::new(s3::bucket(
            place,
            |name| std::env::var(name).ok(),
            is_read_only,
            MAX_ENTRY_BYTES,
        )?),
        Place::WebDav(url) => Arc::new(web_server(url)?),
        Place::Bazel(url) => Arc::new(Bazel(web_server(url)?)),
        Place::Redis(url) => Arc::new(Redis {
            url: url.clone(),
            connection: OnceCell::new(),
        }),
        Place::GitHub(prefix) => {
            let service = opendal::services::Ghac::default().version("kfarm-1");
            let service = service.root(&format!("kfarm/{prefix}"));
            Arc::new(GitHub(web::open(service, true, MAX_ENTRY_BYTES)?))
        }
    })
}

#[async_trait::async_trait]
impl Service for DiskCache {
    async fn get(&self, key: &Digest) -> io::Result<Option<Bytes>> {
        self.read_shared(key).await
    }

    async fn put(&self, key: &Digest, contents: Bytes) -> io::Result<()> {
        self.write_shared(key, contents).await
    }
}

/// The names lie in one folder, so that a server needs only GET and PUT.
#[async_trait::async_trait]
impl Service for Operator {
    async fn get(&self, key: &Digest) -> io::Result<Option<Bytes>> {
        web::read(self, &key.to_string()).await
    }

    async fn put(&self, key: &Digest, contents: Bytes) -> io::Result<()> {
        web::write(self, &key.to_string(), contents).await
    }
}

/// A password with no user's name is a bearer token.
fn web_server(url: &Url) -> io::Result<Operator> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
    let service = opendal::services::Webdav::default()
        .endpoint(without_credentials(url).trim_end_matches('/'))
        .disable_create_dir(true);
    let service = match (url.username(), url.password()) {
        ("", None) => service,
        ("", Some(token)) => service.token(&decoded(token)),
        (user, password) => service
            .username(&decoded(user))
            .password(&decoded(password.unwrap_or_default())),
    };
    web::open(service, url.scheme() == "https", MAX_ENTRY_BYTES)
}

struct Bazel(Operator);

/// bazel-remote takes only Bazel's `ActionResult`, so an entry travels as that message's standard output.
#[derive(Message)]
struct BazelResult {
    #[prost(bytes = "bytes", tag = "5")]
    stdout_raw: Bytes,
}

fn bazel_name(key: &Digest) -> String {
    format!("ac/{}", blake3::hash(key.to_string().as_bytes()))
}

#[async_trait::async_trait]
impl Service for Bazel {
    async fn get(&self, key: &Digest) -> io::Result<Option<Bytes>> {
        let found = web::read(&self.0, &bazel_name(key)).await?;
        Ok(found.map(|result| BazelResult::decode(result).unwrap_or_default().stdout_raw))
    }

    async fn put(&self, key: &Digest, stdout_raw: Bytes) -> io::Result<()> {
        let result = BazelResult { stdout_raw }.encode_to_vec();
        web::write(&self.0, &bazel_name(key), result.into()).await
    }
}

/// GitHub never replaces an entry. It answers a key that it lacks with the newest entry whose key starts so.
struct GitHub(Operator);

#[async_trait::async_trait]
impl Service for GitHub {
    async fn get(&self, key: &Digest) -> io::Result<Option<Bytes>> {
        web::read(&self.0, &format!("{key}.")).await
    }

    async fn put(&self, key: &Digest, contents: Bytes) -> io::Result<()> {
        web::write(&self.0, &format!("{key}.{:x}", fastrand::u64(..)), contents).await
    }
}

/// OpenDAL's client of Redis would add a round trip to each connection, and one to each call.
struct Redis {
    url: Url,
    connection: OnceCell<MultiplexedConnection>,
}

impl Redis {
    async fn connect(&self) -> redis::RedisResult<MultiplexedConnection> {
        let address = self.url.clone().into_connection_info()?;
        let settings = address.redis_settings().clone().set_skip_set_lib_name();
        let client = redis::Client::open(address.set_redis_settings(settings))?;
        let patient = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        client
            .get_multiplexed_async_connection_with_config(&patient)
            .await
    }

    async fn connection(&self) -> io::Result<MultiplexedConnection> {
        let connection = self.connection.get_or_try_init(|| self.connect()).await;
        connection.cloned().map_err(io::Error::other)
    }
}

fn redis_name(key: &Digest) -> String {
    format!("kfarm:shared:v1:{key}")
}

#[async_trait::async_trait]
impl Service for Redis {
    async fn get(&self, key: &Digest) -> io::Result<Option<Bytes>> {
        let mut connection = self.connection().await?;
        let found = connection
            .getrange(redis_name(key), 0, MAX_ENTRY_BYTES as isize)
            .await;
        let found: Vec<u8> = found.map_err(io::Error::other)?;
        Ok((!found.is_empty()).then(|| found.into()))
    }

    async fn put(&self, key: &Digest, contents: Bytes) -> io::Result<()> {
        let mut connection = self.connection().await?;
        connection
            .set(redis_name(key), &contents[..])
            .await
            .map_err(io::Error::other)
    }
}
