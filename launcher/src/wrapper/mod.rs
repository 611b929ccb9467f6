//! A program that is no known compiler. It runs as it is, and another launcher takes the place of each
//! known compiler that it starts. If it starts none, it is itself the compiler, and is cached whole.

mod handover;
mod kind;
mod run;

pub(crate) use handover::BATCH_REPORT;
pub(crate) use kind::Kind;
pub(crate) use run::{run, run_hip_link};
