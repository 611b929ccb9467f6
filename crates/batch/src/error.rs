//! Why a batch cannot be made, read or run.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {}", .0.display(), .1)]
    File(PathBuf, std::io::Error),
    #[error("{cause}\nkfarm: hint: {hint}")]
    Refused { cause: String, hint: &'static str },
}

impl Error {
    pub(crate) fn at<E: Into<std::io::Error>>(path: impl Into<PathBuf>) -> impl FnOnce(E) -> Self {
        move |error| Self::File(path.into(), error.into())
    }

    pub(crate) fn refused(cause: String, hint: &'static str) -> Self {
        Self::Refused { cause, hint }
    }
}
