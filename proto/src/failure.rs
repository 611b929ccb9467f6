//! Makes a `Failure` usable as an error.

use crate::{Failure, FailureKind, Finding};
use std::fmt;

impl Failure {
    pub fn new(kind: FailureKind, message: impl fmt::Display) -> Self {
        Self {
            kind: kind.into(),
            message: message.to_string(),
            ..Self::default()
        }
    }

    /// Whether the work itself is to blame, and not a machine or a request.
    pub fn is_own_fault(&self) -> bool {
        matches!(
            self.kind(),
            FailureKind::Compiler | FailureKind::MemoryLimit | FailureKind::TimeLimit
        )
    }

    /// Passes every text that may name a symbol through `rename`.
    pub fn renamed(mut self, rename: impl Fn(&str) -> String) -> Self {
        self.causes = self
            .causes
            .into_iter()
            .map(|cause| cause.renamed(&rename))
            .collect();
        self.diagnostics = rename(&self.diagnostics);
        self
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::Invalid, message)
    }

    pub fn missing(blob: &crate::Digest) -> Self {
        Self::new(
            FailureKind::MissingBlob,
            format!("the blob {} is missing", blob.short()),
        )
    }

    /// The one case of `NoAgent` that says nothing against the toolchain.
    pub fn empty_farm() -> Self {
        Self::new(FailureKind::NoAgent, "the farm has no agent")
    }

    pub fn compiler(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::Compiler, message)
    }

    pub fn not_cacheable(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::NotCacheable, message)
    }

    pub fn environment(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::Environment, message)
    }
}

/// The error must name its file, as those of `fs_err` do.
impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::environment(error)
    }
}

impl Finding {
    /// As [`Failure::renamed`].
    pub fn renamed(mut self, rename: impl Fn(&str) -> String) -> Self {
        for text in self.kernels.iter_mut().chain([&mut self.detail]) {
            *text = rename(text);
        }
        self
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
