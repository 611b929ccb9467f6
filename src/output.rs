//! How a command prints its result, and how it fails.

use kfarm_telemetry::OrLog;
use serde::Serialize;
use std::fmt::Display;
use std::io::{BufWriter, Write};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A reader that has gone, as with `| head`, is no error.
pub fn print(text: impl Display) {
    write!(std::io::stdout(), "{text}").or_log("cannot print");
}

pub fn print_json(value: &impl Serialize) {
    let mut out = BufWriter::new(std::io::stdout());
    serde_json::to_writer_pretty(&mut out, value).or_log("cannot print");
    writeln!(out).or_log("cannot print");
}

/// The flag of a command whose result has two forms.
#[derive(Clone, Copy, clap::Args)]
pub struct Form {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Form {
    pub fn show(self, result: &(impl Serialize + Display)) {
        if self.json {
            print_json(result);
        } else {
            print(result);
        }
    }
}

/// Prints the error, and returns `status`.
pub fn fail(error: impl Display, status: u8) -> u8 {
    eprintln!("kfarm: error: {error}");
    status
}

pub fn status_of(outcome: Outcome<u8>) -> u8 {
    outcome.unwrap_or_else(|error| fail(error, 1))
}
