//! Cuts words into arguments: a flag with its value, or an input.

use super::flag::{Form, Meaning, Stage};
use super::table::TABLE;
use crate::families;
use kfarm_process::joined;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The program that is given the words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reader {
    Driver,
    Cc1,
}

#[derive(Clone, Debug)]
pub(crate) struct Argument {
    /// One word, or two.
    pub words: Vec<OsString>,
    /// The flag's name in the table. It is empty if it has none.
    pub name: &'static str,
    pub stage: Stage,
    meanings: Vec<Meaning>,
    /// The value is the next word, which a command's end may have cut off.
    pub takes_next: bool,
}

impl Reader {
    pub fn read<W: AsRef<OsStr>>(self, words: &[W]) -> Vec<Argument> {
        let mut arguments = Vec::new();
        let mut has_language = false;
        let mut words = words.iter().map(AsRef::as_ref);
        while let Some(word) = words.next() {
            let mut argument = self.read_word(word);
            let path = Path::new(word);
            has_language |= argument.is(Meaning::Language);
            if argument.takes_next {
                argument.words.extend(words.next().map(Into::into));
            } else if !word.as_bytes().starts_with(b"-")
                && !word.as_bytes().starts_with(b"@")
                && (families::is_source(path)
                    || has_language && path.metadata().is_ok_and(|file| !file.is_dir()))
            {
                argument.meanings.push(Meaning::Source);
            }
            arguments.push(argument);
        }
        arguments
    }

    pub fn read_word(self, word: &OsStr) -> Argument {
        let mut fitting = Vec::new();
        for flags in TABLE {
            let joins = matches!(
                (flags.form, self),
                (Form::Start | Form::Either, _) | (Form::DriverJoins, Self::Driver)
            );
            let fits = |name: &&&str| {
                word == **name || joins && word.as_bytes().starts_with(name.as_bytes())
            };
            fitting.extend(flags.names.iter().filter(fits).map(|name| (*name, flags)));
        }
        fitting.sort_by_key(|(name, _)| name.len());
        let mut stages = fitting.iter().map(|(_, flags)| flags.stage);
        Argument {
            words: vec![word.into()],
            name: fitting.last().map_or("", |(name, _)| name),
            stage: stages
                .rfind(|stage| *stage != Stage::Other)
                .unwrap_or(Stage::Other),
            meanings: fitting
                .iter()
                .flat_map(|(_, flags)| flags.meanings)
                .copied()
                .collect(),
            takes_next: fitting.last().is_some_and(|(name, flags)| {
                word == *name && !matches!(flags.form, Form::Switch | Form::Start)
            }),
        }
    }
}

impl Argument {
    pub fn is(&self, meaning: Meaning) -> bool {
        self.meanings.contains(&meaning)
    }

    /// As `is`, also for the flag that this one passes on.
    pub fn implies(&self, meaning: Meaning) -> bool {
        self.is(meaning)
            || self.is(Meaning::PassesOn)
                && Reader::Driver
                    .read_word(self.value().as_os_str())
                    .is(meaning)
    }

    /// Whether the value is a path by which a compiler finds text or modules.
    pub fn is_input(&self) -> bool {
        use Meaning::*;
        [Source, Forced, Folder, Modules]
            .into_iter()
            .any(|meaning| self.is(meaning))
    }

    pub fn is_output(&self) -> bool {
        self.is(Meaning::Object) || self.is(Meaning::DepfilePath) || self.is(Meaning::Target)
    }

    pub fn value(&self) -> &Path {
        match self.words.get(1) {
            Some(value) => value.as_ref(),
            None => OsStr::from_bytes(&self.words[0].as_bytes()[self.name.len()..]).as_ref(),
        }
    }

    /// The words, with another value.
    pub fn with_value(&self, value: &Path) -> Vec<OsString> {
        if self.takes_next {
            vec![self.name.into(), value.into()]
        } else {
            vec![joined(self.name, value)]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_flags_value_is_no_source() {
        let words = Vec::from_iter(
            "-I a.c -Ib -isystem=c -include d.c -MT e.c -DF=f.c -o g.s h.F90 i.o".split(' '),
        );
        let arguments = Reader::Driver.read(&words);
        let values = |meaning| {
            let fitting = arguments.iter().filter(|argument| argument.is(meaning));
            Vec::from_iter(fitting.map(|argument| argument.value().to_str().unwrap())).join(" ")
        };
        use Meaning::*;
        assert_eq!(
            [Folder, Forced, Target, Object, Source].map(values),
            ["a.c b c", "d.c", "e.c", "g.s", "h.F90"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_arguments_give_the_words_back(words in prop::collection::vec("(-I|-isystem=?|-include|-o|-J|)(é|a\\.c|/b|)", 0..8)) {
            let words = [words, vec!["end".into()]].concat();
            let arguments = Reader::Driver.read(&words);
            prop_assert!(arguments.iter().flat_map(|argument| argument.with_value(argument.value())).eq(words.iter().map(OsString::from)));
        }
    }
}
