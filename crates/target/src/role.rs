//! The names under which actions ask for tools and libraries.

use std::borrow::Cow;
use std::fmt;

/// What a tool or a library is for. A target defines the roles of its own tools.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Role(Cow<'static, str>);

impl Role {
    pub const CLANG: Self = Self::new("clang");
    /// LLVM's optimiser, for device LTO.
    pub const OPT: Self = Self::new("opt");
    /// The OpenMP device runtime, as a bitcode library.
    pub const RUNTIME: Self = Self::new("runtime");

    pub(crate) const fn new(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    /// A role that a message names. This release may not know it.
    pub fn named(name: &str) -> Self {
        Self(Cow::Owned(name.to_owned()))
    }

    pub fn name(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// Whether a tool's argument has only letters, digits and a little punctuation, and so can name
/// neither a path nor a response file.
pub fn is_plain_word(word: &str) -> bool {
    !word.is_empty()
        && word
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_=+.,:!#".contains(&byte))
}
