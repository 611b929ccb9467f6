//! The queue of jobs, in memory or in Redis. It knows no IR, and nothing of what an action holds.
//!
//! - A job waits in a pool, and goes only to an agent that serves that pool.
//! - A batch's jobs go after all others, until another request joins them.
//! - Users take turns. Of one user's jobs the heaviest goes first, and equal ones in order.
//! - A job that is submitted while an equal one is queued or running joins it.
//! - A job ends only under its current lease. One that nobody has asked about for [`INTEREST`] is
//!   dropped.

mod contract;
mod listener;
mod memory;
mod redis;
mod rehearsal;

pub use self::redis::{RedisQueue, UnfitRedis};
pub use contract::*;
pub use listener::Listener;
pub use memory::MemoryQueue;
pub use rehearsal::rehearse;
