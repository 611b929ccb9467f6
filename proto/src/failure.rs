//! Makes a `Failure` usable as an error.

use crate::{Failure, FailureKind};
use std::fmt;

impl Failure {
    pub fn new(kind: FailureKind, message: impl fmt::Display) -> Self {
        Self { kind: kind.into(), message: message.to_string(), diagnostics: String::new() }
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::Invalid, message)
    }

    pub fn missing(blob: &crate::Digest) -> Self {
        Self::new(FailureKind::MissingBlob, format!("the blob {} is missing", blob.short()))
    }

    pub fn environment(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::Environment, message)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
