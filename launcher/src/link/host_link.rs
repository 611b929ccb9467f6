//! The half of a link that follows the device link.
//!
//! clang-linker-wrapper links the device code, wraps the images in an object, and then starts the
//! host's linker. kfarm records that object and that command, and runs the command itself.

use super::job::LinkJob;
use super::wrapper::{self, StandIn};
use crate::error::{CompileError, WorkError};
use crate::session::Session;
use kfarm_inputs::path_of;
use kfarm_process::{Finished, Invocation};
use kfarm_telemetry::OrLog;
use kfarm_watch::Watch;
use std::ffi::OsString;
use std::path::Path;

/// This script stands in for the host linker. It keeps its words, with `@` for the one that names
/// the wrapper's temporary object, and keeps that object too. The wrapper repeats it after each `-o`.
const RECORD: &str = r#"#!/bin/sh
object=
for word; do
    case $word in "$TMPDIR"/*)
        [ "$word" != "$object" ] || continue
        object=$word
        cat -- "$word" >> "$KFARM_KEEP_IN/object" || exit
        word=@
    esac
    printf '%s\0' "$word"
done > "$KFARM_KEEP_IN/words"
"#;
const OBJECT_WORD: &[u8] = b"@";

pub(super) struct HostLink {
    /// The linker's arguments, each followed by a zero byte.
    pub words: Vec<u8>,
    /// The object that holds the linked images.
    pub object: Vec<u8>,
    /// The device linker's warnings.
    pub diagnostics: Vec<u8>,
}

/// The words that the wrapper gives the host's linker, unless some of the driver's are meant for the wrapper itself. It
/// puts its object after the output, and writes `-lm` as `-l m`.
pub(super) fn usual_words(wrapper: &Invocation) -> Vec<u8> {
    let mut expected = Vec::new();
    let mut given = wrapper.args.iter().map(|word| word.as_encoded_bytes());
    given.find(|word| word.starts_with(b"--linker-path="));
    let mut follows_o = false;
    for word in given.filter(|word| *word != b"--") {
        match word {
            [b'-', b'l' | b'L', _, ..] => expected.extend([&word[..2], &word[2..]]),
            _ => expected.push(word),
        }
        if std::mem::replace(&mut follows_o, word == b"-o") {
            expected.push(OBJECT_WORD);
        }
    }
    expected.push(b"");
    expected.join(&0)
}

impl HostLink {
    /// Runs the wrapper up to the host's link. `WorkError::Own` is a run that left no such link.
    pub async fn record(
        session: &Session<'_>,
        wrapper: &Invocation,
        images: usize,
        watch: Option<&Watch>,
    ) -> Result<Self, WorkError<Finished>> {
        let folder = session.folder()?;
        let stand_in = StandIn {
            script: RECORD,
            keep_in: folder.path(),
        };
        let finished = wrapper::run(session, wrapper, images, Some(stand_in), watch).await?;
        match Self::read(folder.path()) {
            Some(link) if finished.status.success() && finished.stdout.is_empty() => Ok(Self {
                diagnostics: finished.stderr,
                ..link
            }),
            _ => Err(WorkError::Own(finished)),
        }
    }

    fn read(folder: &Path) -> Option<Self> {
        const NOTHING: &str = "the device link left nothing to keep";
        let link = Self {
            words: fs_err::read(folder.join("words")).or_log(NOTHING)?,
            object: fs_err::read(folder.join("object")).or_log(NOTHING)?,
            diagnostics: Vec::new(),
        };
        let objects = link.arguments().filter(|word| *word == OBJECT_WORD).count();
        Some(link).filter(|_| objects == 1)
    }

    fn arguments(&self) -> impl Iterator<Item = &[u8]> {
        self.words[..self.words.len().saturating_sub(1)].split(|&byte| byte == 0)
    }

    /// Runs the host's linker, with any `option` before the others.
    pub async fn run(
        &self,
        job: &LinkJob<'_>,
        option: Option<OsString>,
    ) -> Result<Finished, CompileError> {
        let object = job.session.file("images.o", &self.object)?;
        let mut linker = Invocation {
            program: job
                .wrapper
                .joined_value("--linker-path=")
                .unwrap_or_default()
                .into(),
            args: Vec::from_iter(option),
        };
        for word in self.arguments() {
            linker.args.push(
                if word == OBJECT_WORD {
                    &object
                } else {
                    path_of(word)
                }
                .into(),
            );
        }
        let mut finished = wrapper::runner(job.session)?
            .capture(wrapper::STAGE, &mut linker.command())
            .await?;
        finished.stderr.splice(..0, self.diagnostics.clone());
        Ok(finished)
    }
}
