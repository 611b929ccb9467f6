//! The ways in which a compile can end without an object.

use kfarm_compiler::{PlanError, Unsupported};
use kfarm_frontend::NoModule;
use kfarm_proto::{Failure, FailureKind, Pass};
use kfarm_settings::{MEMORY_LIMIT, TIME_LIMIT};
use std::fmt::Display;
use std::io;

/// The reason for a fallback when a blob was evicted while it was in use.
pub(crate) const MISSING_BLOB: &str = "missing-blob";

/// The text of each error is for the log. `console::report_error` words it for the user.
#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    /// The source has an error. This holds everything that there is to print.
    #[error("the source has an error")]
    Rejected(Vec<u8>),
    /// A frontend found an error. `depfile` is there if each pass got far enough to list its files.
    #[error("the source has an error")]
    Frontend {
        errors: Vec<u8>,
        depfile: Option<Vec<u8>>,
    },
    /// A backend failed for no reason that kfarm knows, so the split may be to blame. The errors
    /// stand only if the stock compiler fails too.
    #[error("{fallback}")]
    Unexplained { errors: Vec<u8>, fallback: Fallback },
    /// One of kfarm's own commands cannot work with what it was given.
    #[error("{cause}")]
    Refused { cause: String, hint: String },
    /// A tool hit a limit. The stock compiler would only hit it again.
    #[error("{message}")]
    Limit {
        message: String,
        variable: &'static str,
    },
    /// The stock compiler must take over.
    #[error(transparent)]
    Fallback(Fallback),
    /// The farm failed in strict mode. In other modes this machine takes over, with no error.
    #[error(transparent)]
    FarmLost(Fallback),
}

/// Why the stock compiler takes over from kfarm, or this machine from the farm.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message} [{code}]")]
pub struct Fallback {
    /// A short, stable name for statistics.
    pub code: &'static str,
    pub message: String,
    /// What the failing tool printed.
    pub diagnostics: String,
}

impl Fallback {
    pub(crate) fn new(code: &'static str, message: impl Display) -> Self {
        Self {
            code,
            message: message.to_string(),
            diagnostics: String::new(),
        }
    }
}

impl CompileError {
    pub(crate) fn fallback(code: &'static str, message: impl Display) -> Self {
        Self::Fallback(Fallback::new(code, message))
    }

    /// For passes of which at least one has failed.
    pub(crate) fn of_passes(passes: &[Pass], errors: Vec<u8>) -> Self {
        let has_all = passes.iter().all(|pass| !pass.depfile.is_empty());
        Self::Frontend {
            errors,
            depfile: has_all.then(|| kfarm_compiler::depfile::union(passes)),
        }
    }

    pub fn refused(cause: impl Display, hint: impl Display) -> Self {
        Self::Refused {
            cause: cause.to_string(),
            hint: hint.to_string(),
        }
    }

    /// For `map_err`: the machine failed while kfarm tried to do `what`.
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
            FailureKind::MemoryLimit => {
                return Self::Limit {
                    message: failure.message,
                    variable: MEMORY_LIMIT.name,
                };
            }
            FailureKind::TimeLimit => {
                return Self::Limit {
                    message: failure.message,
                    variable: TIME_LIMIT.name,
                };
            }
            FailureKind::Compiler => "compiler-failed",
            FailureKind::Invalid => "unreadable",
            FailureKind::NotCacheable => "assembly-reads-file",
            FailureKind::MissingBlob => MISSING_BLOB,
            _ => "environment",
        };
        Self::Fallback(Fallback {
            code,
            message: failure.message,
            diagnostics: failure.diagnostics,
        })
    }
}

/// The error must name its file, as those of `fs_err` do.
impl From<io::Error> for CompileError {
    fn from(error: io::Error) -> Self {
        Self::fallback("environment", error)
    }
}

impl From<NoModule> for CompileError {
    fn from(ended: NoModule) -> Self {
        match ended {
            NoModule::Rejected(pass) => {
                Self::of_passes(std::slice::from_ref(&pass), pass.diagnostics.to_vec())
            }
            NoModule::Failed(failure) => failure.into(),
        }
    }
}

impl From<Unsupported> for CompileError {
    fn from(unsupported: Unsupported) -> Self {
        Self::fallback(unsupported.code(), unsupported)
    }
}

impl From<PlanError> for CompileError {
    fn from(error: PlanError) -> Self {
        match error {
            PlanError::Unsupported(unsupported) => unsupported.into(),
            PlanError::Driver(failure) => failure.into(),
        }
    }
}

impl From<kfarm_image::Error> for CompileError {
    fn from(error: kfarm_image::Error) -> Self {
        Self::unreadable(error)
    }
}

/// Why work gave no result, for a caller that deals with one of the reasons itself.
#[derive(Debug)]
pub enum WorkError<F = Failure> {
    /// The work's own fault, such as a backend's crash.
    Own(F),
    Other(CompileError),
}

impl<F> WorkError<F> {
    /// Has `explain` turn the work's own fault into an error.
    pub(crate) fn or(self, explain: impl FnOnce(F) -> CompileError) -> CompileError {
        match self {
            Self::Own(fault) => explain(fault),
            Self::Other(error) => error,
        }
    }
}

impl<F> From<CompileError> for WorkError<F> {
    fn from(error: CompileError) -> Self {
        Self::Other(error)
    }
}

impl<F> From<Failure> for WorkError<F> {
    fn from(failure: Failure) -> Self {
        Self::Other(failure.into())
    }
}

impl From<WorkError> for CompileError {
    fn from(error: WorkError) -> Self {
        error.or(Self::from)
    }
}
