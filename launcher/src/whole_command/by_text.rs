//! Caches GCC's C and C++ compiles where nothing can watch them. The proof is the preprocessed
//! text, with the contents of each file in it and of the tools.

use super::key::Cached;
use super::replay::{confirm, replay};
use super::results;
use crate::error::CompileError;
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use crate::{effects, spans};
use bstr::ByteSlice;
use kfarm_cache::Manifest;
use kfarm_compiler::gcc::{self, PlainCompile};
use kfarm_compiler::program;
use kfarm_inputs::{Cause, Effects, Uncached, Written, bytes_of, digest_of, file_digest, machine};
use kfarm_process::{Finished, Limits, Runner, exit_status, joined, tool_contents};
use kfarm_proto::{CommandResult, Digest, ManifestEntry};
use kfarm_telemetry::{OrLog, meter};
use prost::Message;
use std::io;
use std::path::{Path, PathBuf};

struct TextProof<'a> {
    cached: &'a Cached<'a>,
    runner: Runner<'a>,
    compile: PlainCompile,
    scratch: &'a Path,
}

/// Returns the exit status, or else why the command must run uncached.
pub(super) async fn run(
    session: &Session<'_>,
    cached: &Cached<'_>,
) -> Result<Result<u8, Uncached>, CompileError> {
    let Some(proof) = TextProof::new(session, cached).await else {
        return Ok(Err(Uncached::cannot_watch()));
    };
    let Some(key) = proof.key().await else {
        return Ok(Err(Uncached::cannot_watch()));
    };
    let manifest = Manifest::<kfarm_proto::Manifest>::new(cached.cache, key.clone());
    for entry in &manifest.entries().await {
        match replay(session, cached, entry).await {
            Some(true) => return Ok(Ok(0)),
            Some(false) => break,
            None => {}
        }
    }

    // Nothing would tell if another job touched the outputs, so the compiler writes them elsewhere.
    let mut command = proof
        .compile
        .privately(&cached.whole.run, &proof.private_files())
        .command();
    command.arg(joined("-Wa,--MD=", proof.scratch.join("as.d")));
    let (finished, took) = meter::measure(proof.runner.relay(results::STAGE, &mut command)).await;
    let (finished, millis) = (finished?, took.as_millis() as u64);
    spans::note_diagnostics(&finished.stderr);
    let effects = proof.outputs();
    effects::apply(&effects).map_err(CompileError::environment("write the outputs"))?;
    let is_confirmed = confirm(session, cached, &manifest, &effects, &finished).await;
    cached.respell_depfiles(&effects)?;
    if is_confirmed {
        return Ok(Ok(0));
    }

    let kept = match proof.flaw(&finished, &key, &effects).await {
        Some(flaw) => Ok(Some(flaw)),
        None => keep(cached, &manifest, &effects, &finished, millis)
            .await
            .map(|()| None),
    };
    let mut delta = StatsDelta::of_plain_compile(cached.source(), false);
    delta.note_keeping(cached.source(), kept);
    session.record(&delta);
    Ok(Ok(exit_status(finished.status)))
}

async fn keep(
    cached: &Cached<'_>,
    manifest: &Manifest<'_, kfarm_proto::Manifest>,
    effects: &Effects,
    finished: &Finished,
    millis: u64,
) -> io::Result<()> {
    effects::keep(cached.cache, effects).await?;
    let result = CommandResult {
        standard_output: finished.stdout.clone().into(),
        terminal: Some(results::terminal()),
        ..effects::to_record(effects)
    };
    manifest
        .add(ManifestEntry {
            diagnostics: finished.stderr.clone().into(),
            millis,
            command: Some(result),
            ..ManifestEntry::default()
        })
        .await
}

impl<'a> TextProof<'a> {
    /// Returns `None` unless the command is a plain compile by GCC.
    async fn new(session: &'a Session<'_>, cached: &'a Cached<'a>) -> Option<Self> {
        let driver = &cached.whole.run.program;
        // `-Wp,` could name a depfile that kfarm cannot move.
        if !program::is_gcc_or_clang(driver) || cached.command.values("-Wp,-M").next().is_some() {
            return None;
        }
        let scratch = session.scratch().or_log("the compile is not cached")?;
        // `-Wa,` would cut such a path in two.
        if bytes_of(scratch).contains(&b',') {
            return None;
        }
        let runner = Runner::new(Limits::NONE)
            .in_slot(&session.slots)
            .with_temporary_folder(scratch);
        let listed = runner
            .capture(
                "the compiler driver",
                cached.whole.run.command().arg("-###"),
            )
            .await
            .or_log("the compile is not cached")?;
        Some(Self {
            cached,
            runner,
            compile: PlainCompile::of_listing(listed.stderr.to_str().ok()?)?,
            scratch,
        })
    }

    async fn key(&self) -> Option<Digest> {
        let whole = &self.cached.whole;
        let spare = self.scratch.join("text.d");
        let mut preprocessor = self.compile.preprocessor(&whole.run, &spare).command();
        let text = self
            .runner
            .capture("the preprocessor", &mut preprocessor)
            .await
            .or_log("the compile is not cached")?;
        if !text.status.success() {
            return None;
        }

        let mut parts = vec![
            Digest::of(&self.cached.identity.encode_to_vec()),
            Digest::of(&bytes_of(&self.cached.working_folder)),
            // Nothing shows which variables the tools read.
            machine::environment(),
            Digest::of(self.compile.words.join("\0").as_bytes()),
            Digest::of(&text.stdout),
            Digest::of(&text.stderr),
        ];
        // The text lacks comments and columns, which reach warnings and debug info.
        for file in gcc::headers_in(&text.stdout)?.iter().chain(&whole.sources) {
            parts.push(digest_of(file)?);
        }
        for tool in &self.compile.tools {
            let contents = tool_contents(&program::real_path(tool)?, Limits::NONE)
                .await
                .or_log("the compile is not cached")?;
            if contents.script_state.is_some() {
                return None;
            }
            for file in contents.files.iter().chain(&contents.libraries) {
                let digest = file_digest(Some(self.cached.cache), file).await;
                parts.push(digest.or_log("the compile is not cached")?);
            }
        }
        Some(Digest::of_all(&parts))
    }

    /// Where the compiler writes each of its outputs.
    fn private_files(&self) -> Vec<PathBuf> {
        let numbers = 0..self.compile.outputs.len();
        numbers
            .map(|number| self.scratch.join(format!("output{number}")))
            .collect()
    }

    /// Those of the outputs that the compiler has written.
    fn outputs(&self) -> Effects {
        let files = self.compile.outputs.iter().zip(self.private_files());
        let written = files.filter_map(|(path, private)| {
            Some(Written {
                contents: kfarm_inputs::text_of(&private)?,
                path: path.clone(),
                is_executable: false,
                follows_link: !self.cached.is_object(path),
            })
        });
        Effects {
            written: written.collect(),
            removed: Vec::new(),
        }
    }

    /// Why the outputs must not be kept under `key`.
    async fn flaw(&self, finished: &Finished, key: &Digest, effects: &Effects) -> Option<Uncached> {
        if !finished.status.success() {
            Some(results::failed(finished))
        } else if effects.written.len() != self.compile.outputs.len() {
            Some(Cause::SideEffect.because("an output is no regular file"))
        } else if !self.assembler_read_nothing_else() {
            Some(Cause::CannotWatch.because("assembly in the source includes another file"))
        } else if self.key().await.as_ref() != Some(key) {
            Some(Cause::Changed.because("the preprocessed text changed during the compile"))
        } else {
            None
        }
    }

    /// The assembler lists its own input, the source's bare name from `.file`, and whatever
    /// `.incbin` and `.include` read.
    fn assembler_read_nothing_else(&self) -> bool {
        let Some(list) =
            fs_err::read(self.scratch.join("as.d")).or_log("the assembler listed no files")
        else {
            return false;
        };
        let source = self.cached.source();
        let mut files = list
            .fields_with(char::is_whitespace)
            .skip(1)
            .filter(|word| *word != b"\\");
        files.all(|word| {
            word.to_path().is_ok_and(|path| {
                let is_bare_name = source.file_name() == Some(path.as_os_str());
                path.starts_with(self.scratch) || path == source || is_bare_name && !path.exists()
            })
        })
    }
}
