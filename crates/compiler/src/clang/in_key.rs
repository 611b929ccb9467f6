//! Which of the places that a unit's flags name can reach its outputs.

use crate::comments;
use crate::flags::{Argument, Meaning, Reader, Stage, starts_with_any};
use crate::program;
use crate::unit::Unit;
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// Stands for the folder in which clang is installed.
const INSTALLATION: &str = "<clang>";

impl Unit {
    fn flags(&self) -> impl Iterator<Item = &OsString> {
        let of_devices = self
            .devices
            .iter()
            .flat_map(|device| &device.frontend_flags);
        self.frontend_flags.iter().chain(of_devices)
    }

    /// Debug info, profiles and precompiled headers hold paths and checksums of files.
    fn describes_its_files(&self) -> bool {
        self.precompiled.is_some()
            || self.compiles_in_place()
            || self.flags().any(|word| {
                starts_with_any(word, "-debug-info-kind=")
                    || Reader::Cc1.read_word(word).is(Meaning::BySpelling)
            })
    }

    pub fn traits(&self) -> Traits<'_> {
        let is_plain = !self.describes_its_files();
        Traits {
            names_folder: !is_plain,
            installation: program::installation_of(&self.clang).filter(|_| is_plain),
            overlooks_comments: is_plain && !self.flags().any(comments::are_heeded_under),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Traits<'a> {
    /// The outputs are known to hold the working folder's path.
    pub names_folder: bool,
    /// The folder in which clang is installed, unless the outputs are known to hold its path.
    pub installation: Option<&'a Path>,
    pub overlooks_comments: bool,
}

impl Traits<'_> {
    /// A pass's words, without the places that do not count.
    pub fn key_words(self, words: &[impl AsRef<OsStr>]) -> Vec<OsString> {
        let mut flags = Reader::Cc1.read(words);
        flags.retain(|flag| self.names_folder || !flag.is(Meaning::WorkingFolder));
        flags.iter().flat_map(|flag| self.words_of(flag)).collect()
    }

    fn words_of(self, flag: &Argument) -> Vec<OsString> {
        let is_own = flag.is(Meaning::SystemFolder)
            || flag.is(Meaning::Resources)
            || flag.stage == Stage::Library;
        match self
            .installation
            .filter(|_| is_own)
            .map(|prefix| flag.value().strip_prefix(prefix))
        {
            Some(Ok(rest)) => flag.with_value(&Path::new(INSTALLATION).join(rest)),
            _ => flag.words.clone(),
        }
    }
}
