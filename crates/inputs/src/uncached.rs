//! Why a result must not be kept for a later compile.

use std::fmt::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Clock,
    /// The tools read a pipe, a terminal or another device.
    Stream,
    /// An input changed while the tools ran.
    Changed,
    /// An output is not what the tools wrote.
    OutputChanged,
    /// The tools did something that writing their outputs would not repeat.
    SideEffect,
    /// The tools did something that cannot be watched.
    Unseen,
    /// The result depends on the times of its inputs.
    FileTimes,

    CannotWatch,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Uncached {
    /// A short, stable name for statistics.
    pub code: String,
    pub message: String,
}

impl Cause {
    pub fn because(self, message: impl Display) -> Uncached {
        let code = match self {
            Self::Clock => "clock",
            Self::Stream => "stream",
            Self::Changed => "input-changed",
            Self::OutputChanged => "output-changed",
            Self::SideEffect => "side-effect",
            Self::Unseen => "unseen-input",
            Self::FileTimes => "file-times",
            Self::CannotWatch => "cannot-watch",
        };
        Uncached::new(code, message)
    }

    /// Whether a snapshot with this flaw may leave out some of what the tools saw.
    pub(crate) fn casts_doubt(self) -> bool {
        !matches!(self, Self::Clock | Self::FileTimes)
    }
}

impl Uncached {
    pub const FAILED: &str = "compile-failed";

    pub fn cannot_watch() -> Self {
        Cause::CannotWatch.because("kfarm cannot watch compilers on this machine")
    }

    pub fn turned_off() -> Self {
        Self::new(
            "turned-off",
            "the source manifest is off, or there is no cache",
        )
    }

    pub fn links() -> Self {
        Self::new("links", "the command links as well as compiles")
    }

    pub fn new(code: &str, message: impl Display) -> Self {
        Self {
            code: code.to_owned(),
            message: message.to_string(),
        }
    }
}
