//! A command's words, with those of its response files in place.

use super::precompiled::{self, Precompiled};
use crate::path_words::{PathKind, path_words};
use crate::recipe::UnknownFlag;
use kfarm_process::Invocation;
use kfarm_target::Target;
use kfarm_telemetry::OrLog;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The driver acts on these flags itself, so its jobs do not show them.
const FOR_THE_DRIVER: &[&str] = &[
    "-gen-cdb-fragment-path",
    "-fproc-stat-report",
    "-gen-reproducer",
    "-time",
];

/// The starts of the flags that turn offloading on.
pub(super) const OFFLOAD_FLAGS: &[&str] = &[
    "--offload-arch",
    "--offload-targets",
    "--offload-link",
    "-fopenmp-targets",
];

/// The word after one of these flags is not the driver's.
const FORWARDERS: &[&str] = &[
    "-Xcuda-ptxas",
    "-Xlinker",
    "-Xoffload-linker",
    "-Xassembler",
    "-MF",
    "-MT",
    "-MQ",
];

/// Enough to reach the flags in any real response file, and a bound on one that includes itself.
const MAX_RESPONSE_FILES: usize = 64;
const MAX_RESPONSE_BYTES: u64 = 16 << 20;

pub struct CommandLine {
    /// The command as it would run without kfarm, less any flags that `precompiled` stands for.
    pub stock: Invocation,
    pub precompiled: Option<Precompiled>,
    /// The arguments with those of response files in place, cut roughly.
    pub(super) words: Vec<String>,
    /// Some response file could not be read whole.
    pub(super) has_unread_words: bool,
    response_files: Vec<Vec<u8>>,
}

impl CommandLine {
    pub fn new(stock: Invocation) -> Self {
        let command = Self::as_typed(stock);
        if command.starting_with(OFFLOAD_FLAGS).is_some()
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
        let mut pending: Vec<String> = stock
            .args
            .iter()
            .rev()
            .map(|arg| arg.to_string_lossy().into_owned())
            .collect();
        let mut command = Self {
            stock,
            precompiled: None,
            words: Vec::new(),
            has_unread_words: false,
            response_files: Vec::new(),
        };
        let mut opened = 0;
        while let Some(word) = pending.pop() {
            if opened < MAX_RESPONSE_FILES
                && let Some(path) = word.strip_prefix('@')
            {
                opened += 1;
                pending.extend(
                    command
                        .read_response_file(Path::new(path))
                        .into_iter()
                        .rev(),
                );
            } else if FORWARDERS.contains(&word.as_str()) {
                // The driver expands a response file even after such a flag.
                pending.pop_if(|next| !next.starts_with('@'));
            } else {
                command.words.push(word);
            }
        }
        command.has_unread_words |= opened == MAX_RESPONSE_FILES;
        command
    }

    /// Returns the file's words.
    fn read_response_file(&mut self, path: &Path) -> Vec<String> {
        // Reading a pipe here, or with `-###`, would leave nothing in it for the compiler.
        let contents = if path.is_file() {
            read_start(path).or_log("cannot read a response file")
        } else {
            None
        };
        let Some(contents) = contents else {
            if path.exists() {
                self.words.push("-".to_owned());
            } else {
                self.has_unread_words = true;
            }
            return Vec::new();
        };

        // Dropping NULs reads the ASCII in a UTF-16 file too, which is all that a guess needs.
        let text = String::from_utf8_lossy(&contents)
            .replace(['"', '\'', '\u{feff}', '\u{fffd}', '\0'], "");
        self.has_unread_words |= contents.len() as u64 == MAX_RESPONSE_BYTES;
        self.response_files.push(contents);
        text.split_whitespace().map(str::to_owned).collect()
    }

    pub(super) fn has_any(&self, flags: &[&str]) -> bool {
        self.words.iter().any(|word| flags.contains(&word.as_str()))
    }

    /// The first word that begins with one of `starts`.
    pub(super) fn starting_with(&self, starts: &[&str]) -> Option<&String> {
        self.words
            .iter()
            .find(|word| starts.iter().any(|start| word.starts_with(start)))
    }

    /// The arguments with those of response files in place, cut roughly.
    pub(crate) fn words(&self) -> &[String] {
        &self.words
    }

    /// The sources, in any language.
    pub fn sources(&self) -> Vec<PathBuf> {
        // The arguments have a name's exact bytes, but only the words have what is in response
        // files.
        let mut found = path_words(&self.stock.args);
        if !found.iter().any(|word| word.kind == PathKind::Source) {
            found = path_words(&self.words);
        }
        found.retain(|word| word.kind == PathKind::Source);
        found.into_iter().map(|word| word.path.to_owned()).collect()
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
        self.words
            .iter()
            .filter_map(move |word| word.strip_prefix(start))
    }

    /// The contents of the response files, or `None` if one could not be read whole.
    pub fn response_files(&self) -> Option<&[Vec<u8>]> {
        if self.has_unread_words {
            None
        } else {
            Some(&self.response_files)
        }
    }

    /// The command without `-save-temps`, or `None` if its own arguments have no such flag.
    pub(crate) fn without_save_temps(&self) -> Option<Self> {
        let mut stock = self.stock.clone();
        stock.args.retain(|arg| {
            !["-save-temps", "--save-temps"]
                .iter()
                .any(|flag| arg.to_string_lossy().starts_with(flag))
        });
        if stock == self.stock {
            None
        } else {
            Some(Self::new(stock))
        }
    }

    /// The file into which `-MJ` makes the driver write its jobs.
    pub fn database(&self) -> Option<&Path> {
        let position = self
            .words
            .iter()
            .rposition(|word| word.starts_with("-MJ"))?;
        match &self.words[position]["-MJ".len()..] {
            "" => self.words.get(position + 1).map(Path::new),
            joined => Some(Path::new(joined)),
        }
    }

    /// A flag whose effect would be lost if kfarm ran the driver's jobs in its place.
    pub fn flag_for_the_driver(&self) -> Option<UnknownFlag> {
        self.starting_with(FOR_THE_DRIVER).cloned().map(UnknownFlag)
    }
}

pub(super) fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    fs_err::File::open(path)?
        .take(MAX_RESPONSE_BYTES)
        .read_to_end(&mut contents)?;
    Ok(contents)
}
