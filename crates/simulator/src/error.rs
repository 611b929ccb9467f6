//! The simulator's errors, which are plain messages.

/// Why a cubin cannot be loaded, or a kernel cannot go on. It is shown to the person who runs the
/// program.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

pub type Result<T> = std::result::Result<T, Error>;
