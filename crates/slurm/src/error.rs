//! Why a farm under Slurm cannot start or go on.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {0}: {1}")]
    Io(String, std::io::Error),
    /// The error must name its file, as those of `fs_err` do.
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error(
        "{0} is not on PATH\nkfarm: hint: run this on a node of a Slurm cluster, after any `module load slurm`"
    )]
    NoSlurm(String),
    #[error("{0} failed: {1}")]
    Command(String, String),
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub(crate) fn io(what: impl std::fmt::Display) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::Io(what.to_string(), error)
    }
}
