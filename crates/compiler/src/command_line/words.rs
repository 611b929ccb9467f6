//! A command's arguments, with those of its response files in place.

use super::precompiled::{self, Precompiled};
use crate::flags::{Argument, Meaning, Reader, starts_with_any};
use crate::recipe::UnknownFlag;
use crate::response_files;
use kfarm_process::Invocation;
use kfarm_target::Target;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct CommandLine {
    /// The command as it would run without kfarm, less any flags that `precompiled` stands for.
    pub stock: Invocation,
    pub precompiled: Option<Precompiled>,
    pub(crate) arguments: Vec<Argument>,
}

impl CommandLine {
    pub fn new(stock: Invocation) -> Self {
        let command = Self::as_typed(stock);
        if command.has(Meaning::Offloads)
            && let Some((plain, precompiled)) =
                precompiled::take(&command.stock, || command.sources())
        {
            return Self {
                precompiled: Some(precompiled),
                ..Self::as_typed(plain)
            };
        }
        command
    }

    fn as_typed(stock: Invocation) -> Self {
        Self {
            arguments: Reader::Driver.read(&response_files::expand(&stock.args)),
            stock,
            precompiled: None,
        }
    }

    pub(crate) fn has(&self, meaning: Meaning) -> bool {
        self.arguments.iter().any(|flag| flag.implies(meaning))
    }

    pub(crate) fn all(&self, meaning: Meaning) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(move |flag| flag.is(meaning))
    }

    pub fn expanded(&self) -> impl Iterator<Item = &OsString> {
        self.arguments.iter().flat_map(|flag| &flag.words)
    }

    /// Whether a response file could not be read.
    pub fn has_unread_words(&self) -> bool {
        self.arguments
            .iter()
            .any(|flag| starts_with_any(&flag.words[0], "@"))
    }

    /// The words that are for the compiler, and are text.
    pub(crate) fn words(&self) -> impl Iterator<Item = &str> {
        let own = self
            .arguments
            .iter()
            .filter(|flag| !flag.is(Meaning::Foreign));
        own.flat_map(|flag| &flag.words)
            .filter_map(|word| word.to_str())
    }

    /// The sources, in any language.
    pub fn sources(&self) -> Vec<PathBuf> {
        self.all(Meaning::Source)
            .map(|source| source.value().to_owned())
            .collect()
    }

    pub fn source(&self) -> Option<PathBuf> {
        self.sources().into_iter().next()
    }

    /// The GPUs that the command names, as in `sm_80`.
    pub fn architectures(&self) -> impl Iterator<Item = &str> {
        let of_march = self
            .values("-march=")
            .filter(|name| Target::of_architecture(name).is_some());
        self.values("--offload-arch=")
            .chain(of_march)
            .flat_map(|list| list.split(','))
    }

    /// What follows `start` in each word that begins with it.
    pub fn values(&self, start: &'static str) -> impl Iterator<Item = &str> {
        self.words()
            .filter_map(move |word| word.strip_prefix(start))
    }

    /// The command without `-save-temps`, or `None` if its own arguments have no such flag.
    pub(crate) fn without_save_temps(&self) -> Option<Self> {
        let mut stock = self.stock.clone();
        stock
            .args
            .retain(|word| !Reader::Driver.read_word(word).is(Meaning::SavesTemps));
        (stock != self.stock).then(|| Self::new(stock))
    }

    /// The file into which `-MJ` makes the driver write its jobs.
    pub fn database(&self) -> Option<&Path> {
        self.all(Meaning::Database).last().map(Argument::value)
    }

    /// A flag whose effect would be lost if kfarm ran the driver's jobs in its place.
    pub fn flag_for_the_driver(&self) -> Option<UnknownFlag> {
        let flag = self.all(Meaning::ForTheDriver).next()?;
        Some(UnknownFlag(flag.words[0].display().to_string()))
    }
}
