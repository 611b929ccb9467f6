//! Compiles a whole compilation database, with one launcher for each entry, and keeps a journal of it.
//!
//! A batch lives in a folder and in one process on the user's machine, so no coordinator has to remember it. This
//! crate does not know how a file is compiled.
#![forbid(unsafe_code)]

mod database;
mod folder;
mod generated;
mod journal;
mod junit;
mod progress;
mod runner;
mod step;
mod summary;
mod tasks;

pub use database::{Entry, read as read_database};
pub use folder::{Batch, Request, State};
pub use journal::Outcome;
pub use junit::write_junit;
pub use progress::follow;
pub use runner::{detach, run};
pub use summary::Summary;
pub use tasks::is_architecture;

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {}", .0.display(), .1)]
    File(PathBuf, std::io::Error),
    #[error("{cause}\nkfarm: hint: {hint}")]
    Refused { cause: String, hint: &'static str },
}

impl Error {
    fn at<E: Into<std::io::Error>>(path: impl Into<PathBuf>) -> impl FnOnce(E) -> Self {
        move |error| Self::File(path.into(), error.into())
    }

    fn refused(cause: String, hint: &'static str) -> Self {
        Self::Refused { cause, hint }
    }
}

/// Text from a database or a compiler must not be able to drive the terminal.
fn printable(text: &str) -> String {
    text.replace(
        |letter: char| letter.is_control() && !"\n\t".contains(letter),
        "?",
    )
}

/// As `1m 5s`.
fn brief(seconds: f64) -> String {
    match seconds < 60.0 {
        true => format!("{seconds:.1} s"),
        false => {
            humantime::format_duration(std::time::Duration::from_secs(seconds as u64)).to_string()
        }
    }
}
