//! How a command prints its result, and how it fails.

use kfarm_telemetry::OrLog;
use std::fmt::Display;
use std::io::Write;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A reader that has gone, as with `| head`, is no error.
pub fn print(text: impl Display) {
    write!(std::io::stdout(), "{text}").or_log("cannot print");
}

pub fn print_json(value: &impl serde::Serialize) -> Outcome {
    print(serde_json::to_string_pretty(value)? + "\n");
    Ok(())
}

/// Prints the error, and returns `status`.
pub fn fail(error: impl Display, status: u8) -> u8 {
    eprintln!("kfarm: error: {error}");
    status
}

pub fn status_of(outcome: Outcome<u8>) -> u8 {
    outcome.unwrap_or_else(|error| fail(error, 1))
}
