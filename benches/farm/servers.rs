//! The real servers that a benchmark runs against.

use crate::failure::Result;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;

pub const CLIENT_TOKEN: &str = "client";
pub const AGENT_TOKEN: &str = "agent";

/// Killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(
            command
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .map_err(|error| format!("{command:?}: {error}"))?,
        ))
    }

    fn serving(command: &mut Command, port: u16) -> Result<Self> {
        let mut process = Self::start(command)?;
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            if let Some(status) = process.0.try_wait()? {
                return Err(format!("{command:?} ended with {status}").into());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(process)
    }

    pub fn resident_mebibytes(&self) -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:"))
            .ok_or("the process has ended")?;
        Ok(line.trim_end_matches("kB").trim().parse::<u64>()? >> 10)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A port below those that the kernel hands out, so that it is still free when a server restarts on
/// it.
pub fn free_port() -> u16 {
    loop {
        let port = fastrand::u16(10_000..30_000);
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

pub fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

pub fn redis(port: u16) -> Result<Process> {
    Process::serving(
        Command::new("redis-server").args([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--port",
            &port.to_string(),
        ]),
        port,
    )
}

pub fn coordinator(
    port: u16,
    store: &TempDir,
    redis: Option<u16>,
    flags: &[&str],
) -> Result<Process> {
    let mut command = Command::new(crate::program::program());
    command
        .args([
            "coordinator",
            "--listen",
            &format!("127.0.0.1:{port}"),
            "--store",
        ])
        .arg(store.path())
        .args(flags);
    command.args(redis.map(|port| format!("--redis=redis://127.0.0.1:{port}")));
    Process::serving(
        command
            .env("KFARM_TOKEN", CLIENT_TOKEN)
            .env("KFARM_AGENT_TOKEN", AGENT_TOKEN),
        port,
    )
}

/// One coordinator with its own store, and its own Redis if it has one.
pub struct Farm {
    pub url: String,
    pub coordinator: Process,
    pub redis: Option<Process>,
    _store: TempDir,
}

impl Farm {
    pub fn start(with_redis: bool) -> Result<Self> {
        let port = free_port();
        let redis_port = with_redis.then(free_port);
        let store = tempfile::tempdir()?;
        let redis = redis_port.map(redis).transpose()?;
        Ok(Self {
            url: url(port),
            coordinator: coordinator(port, &store, redis_port, &[])?,
            redis,
            _store: store,
        })
    }

    pub fn queue(&self) -> &'static str {
        if self.redis.is_some() {
            "Redis"
        } else {
            "memory"
        }
    }
}
