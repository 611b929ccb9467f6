//! Runs work that blocks.

use std::io;
use tokio::runtime::{Handle, RuntimeFlavor};

/// A service hands the work to another thread. A launcher has one thread and little else to do, and
/// a hand-over would cost it more than most work does.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::CurrentThread => Ok(work()),
        _ => Ok(tokio::task::spawn_blocking(work).await?),
    }
}
