//! Why a call to a coordinator gave nothing.

use kfarm_proto::{Failure, FailureKind};
use tonic::{Code, Status};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Unreachable(String),
    /// The token is not accepted, or the TLS settings or the versions of the two sides do not fit.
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

/// The TLS library reports a refused certificate, or a peer that speaks no TLS, as invalid data.
pub(crate) fn is_of_tls(error: &(dyn std::error::Error + 'static)) -> bool {
    std::iter::successors(Some(error), |error| error.source())
        .filter_map(|error| error.downcast_ref::<std::io::Error>())
        .any(|error| error.kind() == std::io::ErrorKind::InvalidData)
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
