//! What commands run in: a runtime, and ports.

use crate::output::Outcome;
use kfarm_process::signals;
use std::net::SocketAddr;
use tokio::net::TcpListener;

/// Runs work that cleans up when it is dropped. A signal drops it, and the process then dies of
/// that signal.
pub fn until_signal<T>(work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let runtime = signals::runtime()?;
    let ended = runtime.block_on(signals::interruptible(work));
    ended.unwrap_or_else(|signal| std::process::exit(signals::die_of(signal).into()))
}

/// Runs a command on the main thread.
pub fn block_on(command: impl Future<Output = Outcome>) -> Outcome {
    tokio::runtime::Runtime::new()?.block_on(command)
}

pub fn cannot_listen(address: &str, error: &std::io::Error) -> String {
    format!("cannot listen on {address}: {error}")
}

pub async fn resolve(address: &str) -> Outcome<Vec<SocketAddr>> {
    let found = tokio::net::lookup_host(address).await;
    Ok(found
        .map_err(|error| cannot_listen(address, &error))?
        .collect())
}

pub fn is_loopback(addresses: &[SocketAddr]) -> bool {
    addresses.iter().all(|address| address.ip().is_loopback())
}

pub async fn listen(address: &str) -> Outcome<TcpListener> {
    Ok(TcpListener::bind(address)
        .await
        .map_err(|error| cannot_listen(address, &error))?)
}

/// Opens the port for a service's metrics, if one is asked for.
pub async fn metrics_port(address: Option<&str>) -> Outcome<Option<TcpListener>> {
    let Some(address) = address else {
        return Ok(None);
    };
    let listener = listen(address).await?;
    tracing::info!("metrics at http://{}/metrics", listener.local_addr()?);
    Ok(Some(listener))
}
