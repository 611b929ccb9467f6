//! Accepts connections without using up the file descriptors that the store needs.
//!
//! The kernel hands out the lowest free descriptor, so a high one shows that few are left. A
//! connection that gets one is served only for a moment, which is enough to learn the cause.

use crate::health::{Health, Part};
use kfarm_telemetry::OrLog;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};

/// A quarter of the limit is kept free, up to this many.
const MAX_RESERVE: u64 = 1024;
const MOMENT: Duration = Duration::from_millis(500);
const RETRY_AFTER: Duration = Duration::from_millis(50);

pub(super) struct Connections {
    listener: TcpListener,
    limit: u64,
}

impl Connections {
    /// Raises the process's limit on descriptors as far as it may.
    pub fn new(listener: TcpListener) -> Self {
        let maximum = getrlimit(Resource::Nofile).maximum;
        let highest = Rlimit {
            current: maximum,
            maximum,
        };
        setrlimit(Resource::Nofile, highest).or_log("cannot raise the limit on open files");
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self { listener, limit }
    }

    fn is_in_reserve(&self, file: &impl AsRawFd) -> bool {
        file.as_raw_fd() as u64 >= self.limit - MAX_RESERVE.min(self.limit / 4)
    }

    fn shortage(&self) -> String {
        format!(
            "the coordinator is running out of file descriptors: raise its limit of {} (ulimit -n, LimitNOFILE)",
            self.limit
        )
    }

    pub async fn accept(&self, health: &Health) -> TcpStream {
        loop {
            match self.try_accept(health).await {
                Ok(stream) => return stream,
                Err(error) => tracing::debug!("cannot accept a connection: {error}"),
            }
            // Without a descriptor the connection stays in the backlog, and would fail again at once.
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    async fn try_accept(&self, health: &Health) -> io::Result<TcpStream> {
        let (stream, _) = self.listener.accept().await?;
        stream.set_nodelay(true)?;
        if self.is_in_reserve(&stream) {
            health.set(Part::Connections, Some(self.shortage()));
            let copy = std::net::TcpStream::from(stream.as_fd().try_clone_to_owned()?);
            tokio::spawn(async move {
                tokio::time::sleep(MOMENT).await;
                copy.shutdown(Shutdown::Both)
                    .or_log("a connection has already ended");
            });
        }
        Ok(stream)
    }

    /// Keeps the health up to date. Never returns.
    pub async fn report(&self, health: &Health) {
        loop {
            let is_short = match self.listener.as_fd().try_clone_to_owned() {
                Ok(next) => self.is_in_reserve(&next),
                Err(_) => true,
            };
            health.set(Part::Connections, is_short.then(|| self.shortage()));
            tokio::time::sleep(MOMENT).await;
        }
    }
}
