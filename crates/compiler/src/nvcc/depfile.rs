//! The one step that nvcc takes itself: it makes a depfile of the line markers in its preprocessed texts.

use super::flags::all_words;

use crate::families::is_among;
use crate::recipe::Unsupported;
use bstr::ByteSlice;
use kfarm_process::Invocation;
use std::collections::HashSet;
use std::path::PathBuf;

#[derive(Debug)]
pub struct Depfile {
    pub path: PathBuf,
    target: String,
    has_system_headers: bool,
    has_phony_rules: bool,
}

/// Returns `None` for a name that compilers or nvcc may spell in a way of their own.
fn spelled(name: &[u8]) -> Option<String> {
    let is_plain = |byte: &u8| (b' '..=b'~').contains(byte) && !b"\\\":".contains(byte);
    (name.iter().all(is_plain) && !name.contains_str("//"))
        .then(|| name.to_str_lossy().replace(' ', "\\ "))
}

/// The name and the flags in a line such as `# 1 "a.h" 1 3`.
fn marker(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (number, rest) = line.strip_prefix(b"# ")?.split_once_str(" \"")?;
    rest.rsplit_once_str("\"")
        .filter(|_| number.iter().all(u8::is_ascii_digit))
}

impl Depfile {
    pub(super) fn new(
        nvcc: &Invocation,
        path: String,
        last_step: Option<&Invocation>,
    ) -> Result<Self, Unsupported> {
        let words = all_words(nvcc)?;
        let has = |names: &str| words.iter().any(|word| is_among(names, word));
        let mut targets = Vec::new();
        for (at, word) in words.iter().enumerate() {
            let (name, value) = word.split_once('=').unzip();
            if is_among("-MT --dependency-target-name", name.unwrap_or(word)) {
                targets.extend(value.or(words.get(at + 1).map(|next| &**next)));
            }
        }
        let output = last_step.and_then(|last| last.value_of("-o")?.to_str());
        let [all, own] = [
            "-MD --generate-dependencies-with-compile",
            "-MMD --generate-nonsystem-dependencies-with-compile",
        ]
        .map(has);
        match targets.first().copied().or(output) {
            Some(target) if targets.len() < 2 && all != own && !target.contains([' ', '\\']) => {
                Ok(Self {
                    path: path.into(),
                    target: target.to_owned(),
                    has_system_headers: all,
                    has_phony_rules: has("-MP --generate-dependency-targets"),
                })
            }
            _ => Err(Unsupported::Step(format!("the rule in {path}"))),
        }
    }

    /// `texts` are in the order of their steps. Returns `None` unless it is known what nvcc would write.
    pub fn text(&self, texts: impl IntoIterator<Item = Vec<u8>>) -> Option<String> {
        let mut names = Vec::new();
        let mut seen = HashSet::new();
        for text in texts {
            for (name, flags) in text.lines().filter_map(marker) {
                let is_entered =
                    flags.starts_with(b" 1") && (self.has_system_headers || !flags.contains(&b'3'));
                if (names.is_empty() || is_entered && !name.starts_with(b"<"))
                    && seen.insert(name.to_vec())
                {
                    names.push(spelled(name)?);
                }
            }
        }
        let mut text = format!("{} : {}\n", self.target, names.join(" \\\n    "));
        for name in names.iter().skip(1).filter(|_| self.has_phony_rules) {
            text += &format!("\n{name}:\n");
        }
        Some(text)
    }
}
