//! Why a call to a coordinator gave nothing.

use kfarm_proto::{Failure, FailureKind};
use tonic::{Code, Status};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Unreachable(String),
    /// The token is not accepted.
    #[error("{0}")]
    Denied(String),
    #[error(transparent)]
    Failed(#[from] Failure),
}

/// Tonic's own errors say only "transport error".
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        if let Some(source) = std::error::Error::source(&status) {
            return Self::Unreachable(root_cause(source));
        }
        let kind = match status.code() {
            Code::Unauthenticated | Code::PermissionDenied => {
                return Self::Denied(status.message().to_owned());
            }
            Code::NotFound | Code::DataLoss => FailureKind::MissingBlob,
            Code::OutOfRange => FailureKind::OverLimit,
            Code::InvalidArgument => FailureKind::Invalid,
            Code::ResourceExhausted => FailureKind::Environment,
            _ if status.message().is_empty() => {
                return Self::Unreachable(status.code().description().to_owned());
            }
            _ => return Self::Unreachable(status.message().to_owned()),
        };
        Self::Failed(Failure::new(kind, status.message()))
    }
}
