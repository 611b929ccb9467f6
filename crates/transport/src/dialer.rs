//! One command's way to a farm, which is also a shared store.

use crate::address::Address;
use crate::connection::Connection;
use crate::fault::Fault;
use crate::token::Token;
use bytes::Bytes;
use kfarm_cache::shared::Service;
use kfarm_proto::{Digest, FoundEntry, NewEntry};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::sync::OnceCell;

/// All that it takes to connect to a farm as a client.
pub struct Dialer {
    pub addresses: Vec<Address>,
    pub token: Token,
    pub user: String,
    pub is_batch: bool,
}

impl Dialer {
    pub async fn connect(&self, timeout: Duration) -> Result<Connection, Fault> {
        Ok(self.connect_and_read(timeout, None).await?.0)
    }

    async fn connect_and_read(
        &self,
        timeout: Duration,
        key: Option<&Digest>,
    ) -> Result<(Connection, Option<FoundEntry>), Fault> {
        let (connection, found) =
            Connection::open_and_read(&self.addresses, &self.token, &self.user, timeout, key)
                .await?;
        Ok((
            if self.is_batch {
                connection.for_batch()
            } else {
                connection
            },
            found,
        ))
    }
}

pub struct FarmStore {
    dialer: Result<Dialer, Fault>,
    timeout: Duration,
    connection: OnceCell<Result<Connection, Fault>>,
    may_publish: AtomicBool,
}

impl FarmStore {
    pub fn new(dialer: Result<Dialer, Fault>, timeout: Duration) -> Self {
        Self {
            dialer,
            timeout,
            connection: OnceCell::new(),
            may_publish: AtomicBool::new(false),
        }
    }

    /// How the try to connect has ended, if there was one. The command's jobs need not make another.
    pub fn first_try(&self) -> Option<Result<Connection, Fault>> {
        self.connection.get().cloned()
    }

    async fn read(&self, key: &Digest) -> Result<FoundEntry, Fault> {
        let mut early = None;
        let connect = async {
            let dialer = self.dialer.as_ref().map_err(Fault::clone)?;
            let (connection, found) = dialer.connect_and_read(self.timeout, Some(key)).await?;
            early = found;
            Ok(connection)
        };
        let connection = self.connection.get_or_init(|| connect).await.clone()?;
        match early {
            Some(found) => Ok(found),
            None => Ok(connection
                .farm()
                .read_entry(key.clone())
                .await?
                .into_inner()),
        }
    }
}

#[tonic::async_trait]
impl Service for FarmStore {
    async fn get(&self, key: &Digest) -> io::Result<Option<Bytes>> {
        let found = self.read(key).await.map_err(io::Error::other)?;
        self.may_publish.store(found.may_publish, Ordering::Relaxed);
        Ok(found.contents)
    }

    async fn put(&self, key: &Digest, contents: Bytes) -> io::Result<()> {
        let entry = NewEntry {
            key: Some(key.clone()),
            contents,
        };
        let connection = self
            .first_try()
            .and_then(Result::ok)
            .ok_or(io::ErrorKind::NotConnected)?;
        let written = connection.farm().write_entry(entry).await;
        written
            .map(drop)
            .map_err(Fault::from)
            .map_err(io::Error::other)
    }

    fn takes_entries(&self) -> bool {
        self.may_publish.load(Ordering::Relaxed)
    }
}
