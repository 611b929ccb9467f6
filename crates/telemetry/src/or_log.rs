//! The way to go on after an error: drop it, but leave a line in the debug log.

use std::fmt::Display;
use std::panic::Location;

pub trait OrLog<T> {
    /// As `Result::ok`, but logs the error after `consequence`, as in "cannot keep the object: disk
    /// full".
    fn or_log(self, consequence: &str) -> Option<T>;
}

impl<T, E: Display> OrLog<T> for Result<T, E> {
    #[track_caller]
    fn or_log(self, consequence: &str) -> Option<T> {
        match self {
            Ok(value) => Some(value),
            Err(error) => {
                log_dropped(consequence, &error, Location::caller());
                None
            }
        }
    }
}

fn log_dropped(consequence: &str, error: &dyn Display, at: &Location<'_>) {
    tracing::debug!(target: "kfarm::dropped_error", %at, "{consequence}: {error}");
}
