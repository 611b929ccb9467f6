//! Why a batch cannot be made, read or run.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The error must name its file, as those of `fs_err` do.
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error("{cause}\nkfarm: hint: {hint}")]
    Refused { cause: String, hint: &'static str },
}

impl Error {
    pub(crate) fn refused(cause: String, hint: &'static str) -> Self {
        Self::Refused { cause, hint }
    }
}
