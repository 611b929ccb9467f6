//! What commands run in: a runtime, a log, and ports.

use crate::Outcome;

/// Runs work that cleans up when it is dropped. After a signal it is, and the process then dies of that signal.
pub fn until_signal<T>(work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(kfarm_launcher::interruptible(work));
    ended.unwrap_or_else(|signal| std::process::exit(kfarm_launcher::die_of(signal).into()))
}

/// Runs a command on the main thread.
pub fn block_on(command: impl Future<Output = Outcome>) -> Outcome {
    tokio::runtime::Runtime::new()?.block_on(command)
}

/// Likewise, with a log on standard error.
pub fn serve(logs_json: bool, command: impl Future<Output = Outcome>) -> Outcome {
    start_log(logs_json);
    block_on(command)
}

pub fn start_log(as_json: bool) {
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    if as_json { log.json().flatten_event(true).init() } else { log.init() }
}

pub async fn listen(address: &str) -> Outcome<tokio::net::TcpListener> {
    Ok(tokio::net::TcpListener::bind(address).await.map_err(|error| format!("cannot listen on {address}: {error}"))?)
}

/// Opens the port for a service's metrics, if one is asked for.
pub async fn metrics_port(address: Option<&str>) -> Outcome<Option<tokio::net::TcpListener>> {
    let Some(address) = address else { return Ok(None) };
    let listener = listen(address).await?;
    tracing::info!("metrics at http://{}/metrics", listener.local_addr()?);
    Ok(Some(listener))
}
