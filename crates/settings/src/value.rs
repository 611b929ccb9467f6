//! A setting's value with its origin, and the errors that a user can make with one.

use crate::variables::{Kind, VARIABLES, Variable};
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Flag,
    Environment,
    File(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Value {
    pub text: OsString,
    pub origin: Origin,
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("{name} is {value:?}, which is not {expected}")]
    BadValue {
        name: String,
        value: OsString,
        expected: &'static str,
    },
    #[error("store {1} of {0} {2}")]
    BadStore(String, usize, &'static str),
    #[error("{0} is a URL, but must be a folder\nkfarm: hint: name a shared store in KFARM_REMOTE")]
    UrlForFolder(String),
    #[error("{0} is no setting{1}")]
    Unknown(String, String),
    #[error("{0} is a secret, so only the variable {1} may hold it")]
    Secret(String, &'static str),
    #[error("cannot expand {0}: {1}")]
    Expansion(String, String),
    #[error("--{0} needs a value")]
    NoValue(String),
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, String),
}

impl Value {
    /// A shell leaves the `~` in `--dir=~/cache` and in `KFARM_DIR="~/cache"` as it is, so it is
    /// expanded here.
    pub(crate) fn new(variable: &Variable, mut text: OsString, origin: Origin) -> Self {
        if variable.kind == Kind::Path
            && let Some(path) = text.to_str()
        {
            text = shellexpand::tilde_with_context(path, home_folder)
                .into_owned()
                .into();
        }
        Self { text, origin }
    }
}

pub(crate) fn home_folder() -> Option<String> {
    std::env::home_dir()?.into_os_string().into_string().ok()
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag => out.write_str("flag"),
            Self::Environment => out.write_str("environment"),
            Self::File(path) => write!(out, "{}", path.display()),
        }
    }
}

impl Origin {
    /// How the user wrote the setting's name.
    pub(crate) fn spell(&self, variable: &Variable) -> String {
        match self {
            Self::Flag => format!("--{}", variable.flag()),
            Self::Environment => variable.name.to_owned(),
            Self::File(path) => format!("`{}` in {}", variable.key(), path.display()),
        }
    }
}

/// The setting whose name is most like `word`, if any is much like it.
pub fn nearest(word: &str) -> Option<&'static Variable> {
    let word = word.to_ascii_lowercase().replace('-', "_");
    let word = word.trim_start_matches("kfarm_");
    let scored = VARIABLES
        .iter()
        .map(|variable| (likeness(word, &variable.key()), variable));
    scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, variable)| variable)
}

/// The setting that `spell` calls `word`. `described` says where the user wrote that, for an error.
pub(crate) fn look_up(
    word: &str,
    spell: fn(&Variable) -> String,
    described: String,
) -> Result<&'static Variable, SettingsError> {
    match VARIABLES.iter().find(|variable| spell(variable) == word) {
        Some(variable) if variable.kind == Kind::Secret => {
            Err(SettingsError::Secret(described, variable.name))
        }
        Some(variable) => Ok(variable),
        None => {
            let hint = nearest(word).map_or("`kfarm config` lists them".to_owned(), |near| {
                format!("did you mean `{}`?", spell(near))
            });
            Err(SettingsError::Unknown(
                described,
                format!("\nkfarm: hint: {hint}"),
            ))
        }
    }
}

/// A word that ends in the key, as `cache_dir` does in `dir`, is much like it.
fn likeness(word: &str, key: &str) -> f64 {
    let floor = if word.ends_with(key) { 0.85 } else { 0.0 };
    strsim::jaro_winkler(word, key).max(floor)
}
