//! The ways in which a compile can end without an object.

use crate::settings::{MEMORY_LIMIT, TIME_LIMIT};
use kfarm_proto::{Failure, FailureKind};
use kfarm_toolchain::Unsupported;
use std::fmt::Display;

/// The reason for a fallback when a blob was evicted while it was in use.
pub(crate) const MISSING_BLOB: &str = "missing-blob";

#[derive(Debug)]
pub(crate) enum CompileError {
    /// The source has an error. Holds everything that there is to print.
    Rejected(Vec<u8>),
    /// A backend failed for no reason that kfarm knows, so the split may be to blame. The errors stand only if the stock
    /// compiler fails too.
    Unexplained { errors: Vec<u8>, fallback: Fallback },
    /// One of kfarm's own commands cannot work with what it was given.
    Refused { cause: String, hint: String },
    /// A tool hit a limit. The stock compiler would only hit it again.
    Limit { message: String, variable: &'static str },
    /// The stock compiler must take over.
    Fallback(Fallback),
    /// The farm failed in strict mode. Otherwise this machine takes over, and the compile does not stop.
    FarmLost(Fallback),
}

#[derive(Clone, Debug)]
pub(crate) struct Fallback {
    /// A short, stable name for statistics.
    pub code: &'static str,
    pub message: String,
    /// What the failing tool printed.
    pub diagnostics: String,
}

impl Fallback {
    pub fn new(code: &'static str, message: impl Display) -> Self {
        Self { code, message: message.to_string(), diagnostics: String::new() }
    }
}

impl CompileError {
    pub fn fallback(code: &'static str, message: impl Display) -> Self {
        Self::Fallback(Fallback::new(code, message))
    }

    pub fn refused(cause: impl Display, hint: impl Display) -> Self {
        Self::Refused { cause: cause.to_string(), hint: hint.to_string() }
    }

    /// The machine failed while kfarm tried to do `what`.
    pub fn environment<E: Display>(what: impl Display) -> impl FnOnce(E) -> Self {
        move |error| Self::fallback("environment", format!("cannot {what}: {error}"))
    }

    /// A module or an image is not as kfarm expects.
    pub fn unreadable(error: impl Display) -> Self {
        Self::fallback("unreadable", error)
    }
}

impl From<Failure> for CompileError {
    fn from(failure: Failure) -> Self {
        let code = match failure.kind() {
            FailureKind::MemoryLimit => return Self::Limit { message: failure.message, variable: MEMORY_LIMIT.name },
            FailureKind::TimeLimit => return Self::Limit { message: failure.message, variable: TIME_LIMIT.name },
            FailureKind::Compiler => "compiler-failed",
            FailureKind::Invalid => "unreadable",
            FailureKind::NotCacheable => "assembly-reads-file",
            FailureKind::MissingBlob => MISSING_BLOB,
            _ => "environment",
        };
        Self::Fallback(Fallback { code, message: failure.message, diagnostics: failure.diagnostics })
    }
}

impl From<Unsupported> for CompileError {
    fn from(unsupported: Unsupported) -> Self {
        Self::fallback(unsupported.code(), unsupported)
    }
}
