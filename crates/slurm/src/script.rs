//! Writes a batch script in which every value stays text, for sbatch and for the shell.

use crate::Error;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

#[derive(Clone, Debug, Default)]
pub struct Script {
    /// sbatch's options, each with its dashes and any `=VALUE`.
    pub options: Vec<String>,
    pub variables: Vec<(&'static str, OsString)>,
    pub command: Vec<OsString>,
}

fn is_plain(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "-_=:,./%+@".contains(letter)
}

/// The `#SBATCH` line for an option. sbatch has a parser of its own, which knows quotes and
/// backslashes, and no way to write a line break.
fn directive(option: &str) -> Result<String, Error> {
    if option.contains(char::is_control) || !option.starts_with('-') {
        return Err(Error::Refused(format!(
            "{option:?} cannot be an option of sbatch"
        )));
    }
    let (name, value) = option.split_at(option.find('=').map_or(0, |at| at + 1));
    Ok(match value {
        _ if !name.chars().all(is_plain) => {
            return Err(Error::Refused(format!(
                "{name:?} cannot be an option of sbatch"
            )));
        }
        _ if value.chars().all(is_plain) => format!("#SBATCH {option}\n"),
        _ => format!(
            "#SBATCH {name}\"{}\"\n",
            value.replace('\\', r"\\").replace('"', r#"\""#)
        ),
    })
}

/// sbatch refuses a script with a DOS line break anywhere in it, so no two such bytes are left side
/// by side.
fn quoted(word: &OsStr) -> Vec<u8> {
    if word.is_empty() {
        return b"''".to_vec();
    }
    let mut text = Vec::new();
    for part in word.as_bytes().split_inclusive(|&byte| byte == b'\r') {
        text.extend_from_slice(&shlex::bytes::try_quote(part).unwrap_or_default());
    }
    text
}

impl Script {
    pub(crate) fn has_option(&self, name: &str) -> bool {
        self.options
            .iter()
            .any(|option| option.split('=').next() == Some(name))
    }

    /// The value of the last `--clusters` among the options, in any of its spellings.
    pub(crate) fn clusters(&self) -> Option<&str> {
        self.options.iter().rev().find_map(|option| {
            ["--clusters=", "--cluster=", "-M"]
                .iter()
                .find_map(|flag| option.strip_prefix(flag))
        })
    }

    pub fn text(&self) -> Result<Vec<u8>, Error> {
        let directives = self
            .options
            .iter()
            .map(|option| directive(option))
            .collect::<Result<String, _>>()?;
        let mut text = format!("#!/bin/sh\n{directives}").into_bytes();
        for (name, value) in &self.variables {
            text.extend([b"export ", name.as_bytes(), b"=", &quoted(value), b"\n"].concat());
        }
        let words: Vec<Vec<u8>> = self.command.iter().map(|word| quoted(word)).collect();
        Ok([&text, &b"exec "[..], &words.join(&b' '), b"\n"].concat())
    }
}

/// The option that sends a stream to this file. sbatch would expand a `%` in it.
pub(crate) fn stream_to(
    flag: &str,
    folder: &std::path::Path,
    pattern: &str,
) -> Result<String, Error> {
    let name = folder.to_str().filter(|name| !name.contains('\\'));
    let name = name.ok_or_else(|| {
        Error::Refused(format!("Slurm cannot write a log in {}", folder.display()))
    })?;
    Ok(format!("{flag}={}/{pattern}", name.replace('%', "%%")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_shell_gets_each_word_as_it_was(words in prop::collection::vec("[a $`'\"\\\\\r\n#;é*!~]{0,8}", 1..5)) {
            let command = ["printf", "[%s]"].into_iter().chain(words.iter().map(String::as_str)).map(Into::into).collect();
            let text = Script { command, ..Script::default() }.text().unwrap();
            prop_assert!(!text.windows(2).any(|pair| pair == b"\r\n"));
            let printed = std::process::Command::new("sh").arg("-c").arg(OsStr::from_bytes(&text)).output().unwrap().stdout;
            prop_assert_eq!(String::from_utf8(printed).unwrap(), format!("[{}]", words.join("][")));
        }
    }
}
