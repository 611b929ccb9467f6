//! Takes one job through every step of a queue, in a pool that no agent serves.
//!
//! A Redis that is too old, or whose ACL is too narrow, answers most calls and refuses a few. An
//! empty queue never makes those.

use super::contract::{Class, INTEREST, Key, Pool, Queue, QueueError, Ticket, User};
use bytes::Bytes;
use kfarm_proto::{ActionResult, Digest, Failure};

pub async fn rehearse(queue: &dyn Queue) -> Result<(), QueueError> {
    let name = format!("rehearsal {}", fastrand::u128(..));
    let ticket = Ticket {
        key: Key::from(&Digest::of(name.as_bytes())),
        pool: Pool::of(&name),
        user: User::of("rehearsal"),
        class: Class::of(0),
        action: Bytes::new(),
    };
    let pools = [ticket.pool.clone()];
    let keys = [ticket.key.clone()];
    queue.submit(&[ticket], usize::MAX).await?;
    for job in queue.lease(&pools, 1, INTEREST).await? {
        let blame = Failure::environment("a rehearsal");
        queue.release(&job.lease, Some(blame)).await?;
    }
    for job in queue.lease(&pools, 1, INTEREST).await? {
        let leases = [job.lease];
        queue.renew(&leases, INTEREST).await?;
        queue
            .finish(&leases[0], Ok(ActionResult::default()))
            .await?;
    }
    queue.watch(&keys).await?;
    queue.sweep().await.map(drop)
}
