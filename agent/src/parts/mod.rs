//! Runs the programs that a client's driver would start, on the files that the client has sent.

mod run;
mod warden;

pub(crate) use run::run;
