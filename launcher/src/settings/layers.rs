//! Where settings come from: flags, then the environment, then the project's, the user's and the site's file.

use super::variables::{CONFIG, Kind, VARIABLES, Variable};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const FILE: &str = "kfarm.toml";
const MAX_FILE_BYTES: u64 = 1 << 20;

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
    BadValue { name: String, value: OsString, expected: &'static str },
    #[error("{0} is no setting{1}")]
    Unknown(String, String),
    #[error("{0} is a secret, so only the variable {1} may hold it")]
    Secret(String, &'static str),
    #[error("--{0} needs a value")]
    NoValue(String),
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, String),
}

/// The value of each setting that has one, by its variable's name.
#[derive(Clone, Debug, Default)]
pub struct Layers(HashMap<&'static str, Value>);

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
    pub(super) fn spell(&self, variable: &Variable) -> String {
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
    let likeness = |variable: &Variable| {
        strsim::jaro_winkler(word, &variable.key()).max(if word.ends_with(&variable.key()) { 0.85 } else { 0.0 })
    };
    VARIABLES.iter().filter(|variable| likeness(variable) > 0.8).max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

fn look_up(word: &str, spell: fn(&Variable) -> String, described: String) -> Result<&'static Variable, SettingsError> {
    match VARIABLES.iter().find(|variable| spell(variable) == word) {
        Some(variable) if variable.kind == Kind::Secret => Err(SettingsError::Secret(described, variable.name)),
        Some(variable) => Ok(variable),
        None => {
            let hint = nearest(word)
                .map_or("`kfarm config` lists them".to_owned(), |near| format!("did you mean `{}`?", spell(near)));
            Err(SettingsError::Unknown(described, format!("\nkfarm: hint: {hint}")))
        }
    }
}

/// Whether the word is the flag of a setting, or a mistake for one.
fn is_flag(word: &OsStr) -> bool {
    word.as_bytes().starts_with(b"--") && !["--help", "--version", "--"].iter().any(|own| word == *own)
}

/// Anyone can put a file into a folder such as /tmp, and a setting can send the user's code and token elsewhere.
fn is_trusted(file: &Path) -> bool {
    let owns_here = |user| Path::new(".").metadata().is_ok_and(|here| here.uid() == user);
    file.metadata()
        .is_ok_and(|found| [0, rustix::process::geteuid().as_raw()].contains(&found.uid()) || owns_here(found.uid()))
}

impl Layers {
    /// Takes the settings' flags off the front of `words`.
    pub fn of_flags(words: &mut Vec<OsString>) -> Result<Self, SettingsError> {
        let mut layers = Self::default();
        while words.first().is_some_and(|word| is_flag(word)) {
            let word = words.remove(0);
            let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=');
            let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
            let variable = look_up(&name, |variable| format!("--{}", variable.flag()), name.to_string())?;
            let text = match parts.next() {
                Some(joined) => OsStr::from_bytes(joined).to_owned(),
                None if variable.kind == Kind::Switch => "1".into(),
                None if words.is_empty() => return Err(SettingsError::NoValue(variable.flag())),
                None => words.remove(0),
            };
            layers.0.insert(variable.name, Value { text, origin: Origin::Flag });
        }
        Ok(layers)
    }

    /// An empty variable counts as unset.
    pub(super) fn add_environment(&mut self, get: &impl Fn(&str) -> Option<OsString>) {
        for variable in VARIABLES {
            if let Some(text) = get(variable.name).filter(|text| !text.is_empty()) {
                self.0.entry(variable.name).or_insert(Value { text, origin: Origin::Environment });
            }
        }
    }

    fn add_file(&mut self, path: &Path) -> Result<(), SettingsError> {
        let unreadable = |error: &dyn fmt::Display| {
            SettingsError::Unreadable(path.to_owned(), error.to_string().trim_end().to_owned())
        };
        if path.metadata().is_ok_and(|file| !file.is_file() || file.len() > MAX_FILE_BYTES) {
            return Err(unreadable(&"it is no regular file, or is larger than 1 MiB"));
        }
        let text = std::fs::read_to_string(path).map_err(|error| unreadable(&error))?;
        for (key, value) in
            text.trim_start_matches('\u{feff}').parse::<toml::Table>().map_err(|error| unreadable(&error))?
        {
            let (variable, origin) = (
                look_up(&key, Variable::key, format!("{key:?} in {}", path.display()))?,
                Origin::File(path.to_owned()),
            );
            let text: OsString = match value {
                _ if variable.name == CONFIG.name => {
                    return Err(unreadable(&"one file of settings cannot name another"));
                }
                toml::Value::String(text) if variable.kind == Kind::Path && !text.is_empty() => {
                    let in_home = text.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
                    in_home
                        .unwrap_or_else(|| path.with_file_name("").join(text))
                        .components()
                        .collect::<PathBuf>()
                        .into()
                }
                toml::Value::String(text) => text.into(),
                toml::Value::Boolean(on) => u8::from(on).to_string().into(),
                toml::Value::Integer(number) => number.to_string().into(),
                other => {
                    let expected = "a string, a whole number, true or false";
                    return Err(SettingsError::BadValue {
                        name: origin.spell(variable),
                        value: other.type_str().into(),
                        expected,
                    });
                }
            };
            self.0.entry(variable.name).or_insert(Value { text, origin });
        }
        Ok(())
    }

    /// `user` is the folder of the user's settings.
    pub(super) fn add_files(&mut self, user: Option<PathBuf>) -> Result<(), SettingsError> {
        let named = self.get(&CONFIG).map(|value| std::path::absolute(&value.text).unwrap_or_default());
        let nearest =
            || std::env::current_dir().ok()?.ancestors().map(|folder| folder.join(FILE)).find(|file| is_trusted(file));
        let beside = std::env::current_exe().ok().and_then(|program| Some(program.parent()?.parent()?.join("etc")));
        let folders = [user.map(|folder| folder.join("kfarm")), beside, Some("/etc".into())];
        let others = folders.into_iter().flatten().map(|folder| folder.join(FILE)).filter(|file| file.exists());
        named.or_else(nearest).into_iter().chain(others).try_for_each(|file| self.add_file(&file))
    }

    /// An empty value hides those of the layers below it.
    pub fn get(&self, variable: &Variable) -> Option<&Value> {
        self.0.get(variable.name).filter(|value| !value.text.is_empty())
    }

    /// What gives another kfarm the same settings.
    pub fn as_environment(&self) -> impl Iterator<Item = (&'static str, OsString)> {
        self.0.iter().map(|(name, value)| (*name, value.text.clone()))
    }

    /// What a kfarm in another folder needs beside this environment: the flags, and paths made absolute.
    pub fn for_children(&self) -> Vec<(&'static str, OsString)> {
        let passed = |variable: &Variable| {
            let value = self.0.get(variable.name).filter(|value| !matches!(value.origin, Origin::File(_)))?;
            let is_relative = variable.kind == Kind::Path && Path::new(&value.text).is_relative();
            let absolute = is_relative.then(|| std::path::absolute(&value.text).ok()).flatten().map(OsString::from);
            Some((variable.name, absolute.or((value.origin == Origin::Flag).then(|| value.text.clone()))?))
        };
        VARIABLES.iter().filter_map(passed).collect()
    }
}
