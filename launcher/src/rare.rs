//! Keeps the work that a hit does not do out of its way.

use futures::future::LocalBoxFuture;

/// A future has room for all that it may await, and is copied through the stack. The pages that this touched took a
/// quarter of a hit's time.
#[cold]
#[inline(never)]
pub(crate) fn rarely<'a, F: Future + 'a>(
    work: impl FnOnce() -> F,
) -> LocalBoxFuture<'a, F::Output> {
    Box::pin(work())
}
