//! Where settings come from: flags, then the environment, then the project's, the user's and the
//! site's file.

use crate::file;
use crate::value::{Origin, SettingsError, Value, look_up};
use crate::variables::{CONFIG, Kind, LOG, LOG_FILE, VARIABLES, Variable};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The value of each setting that has one, by its variable's name.
#[derive(Clone, Debug, Default)]
pub struct Layers(HashMap<&'static str, Value>);

/// Whether the word is the flag of a setting, or a mistake for one.
fn is_flag(word: &OsStr) -> bool {
    word.as_bytes().starts_with(b"--")
        && !["--help", "--version", "--"].iter().any(|own| word == *own)
}

impl Layers {
    /// Takes the settings' flags off the front of `words`.
    pub fn of_flags(words: &mut Vec<OsString>) -> Result<Self, SettingsError> {
        let mut layers = Self::default();
        while words.first().is_some_and(|word| is_flag(word)) {
            let word = words.remove(0);
            let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=');
            let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
            let variable = look_up(
                &name,
                |variable| format!("--{}", variable.flag()),
                name.to_string(),
            )?;
            let text = match parts.next() {
                Some(joined) => OsStr::from_bytes(joined).to_owned(),
                None if variable.kind == Kind::Switch => "1".into(),
                None if words.is_empty() => return Err(SettingsError::NoValue(variable.flag())),
                None => words.remove(0),
            };
            layers
                .0
                .insert(variable.name, Value::new(variable, text, Origin::Flag));
        }
        Ok(layers)
    }

    /// An empty variable counts as unset.
    pub(crate) fn add_environment(&mut self, get: &impl Fn(&str) -> Option<OsString>) {
        for variable in VARIABLES {
            if let Some(text) = get(variable.name).filter(|text| !text.is_empty()) {
                self.add(variable, text, Origin::Environment);
            }
        }
    }

    /// `user_folder` is the folder of the user's settings, such as `~/.config`.
    pub(crate) fn add_files(&mut self, user_folder: Option<PathBuf>) -> Result<(), SettingsError> {
        let named = self
            .get(&CONFIG)
            .map(|value| std::path::absolute(&value.text).unwrap_or_default());
        for path in file::find_all(named, user_folder) {
            for (variable, text) in file::read(&path)? {
                self.add(variable, text, Origin::File(path.clone()));
            }
        }
        Ok(())
    }

    /// Whether these flags or the environment ask for a log. No file is read to find out.
    pub fn asks_for_log(&self) -> bool {
        [LOG, LOG_FILE].iter().any(|variable| {
            self.get(variable).is_some()
                || std::env::var_os(variable.name).is_some_and(|value| !value.is_empty())
        })
    }

    /// Adds a value, unless a higher layer has one.
    fn add(&mut self, variable: &Variable, text: OsString, origin: Origin) {
        self.0
            .entry(variable.name)
            .or_insert_with(|| Value::new(variable, text, origin));
    }

    /// An empty value hides those of the layers below it.
    pub fn get(&self, variable: &Variable) -> Option<&Value> {
        self.0
            .get(variable.name)
            .filter(|value| !value.text.is_empty())
    }

    /// What gives another kfarm the same settings.
    pub fn as_environment(&self) -> impl Iterator<Item = (&'static str, OsString)> {
        self.0
            .iter()
            .map(|(name, value)| (*name, value.text.clone()))
    }

    /// What a kfarm in another folder needs beside this environment: the flags, and paths made
    /// absolute.
    pub fn for_children(&self) -> Vec<(&'static str, OsString)> {
        let mut passed = Vec::new();
        for variable in VARIABLES {
            let Some(Value { text, origin }) = self.0.get(variable.name) else {
                continue;
            };
            if matches!(origin, Origin::File(_)) {
                continue;
            }
            if variable.kind == Kind::Path
                && Path::new(text).is_relative()
                && let Ok(absolute) = std::path::absolute(text)
            {
                passed.push((variable.name, absolute.into()));
            } else if *origin == Origin::Flag {
                passed.push((variable.name, text.clone()));
            }
        }
        passed
    }
}
