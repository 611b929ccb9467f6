//! Caches GCC's C and C++ compiles where nothing can watch them. The key is the preprocessed
//! text, with the contents of each file in it and of the tools.

use super::command::Whole;
use crate::error::{CompileError, WorkError};
use crate::outputs;
use crate::step::{Ingredients, Key, Made, Step};
use bstr::ByteSlice;
use kfarm_compiler::gcc::{self, PlainCompile};
use kfarm_compiler::program;
use kfarm_inputs::{Cause, Observed, Uncached, Written, bytes_of, digest_of, file_digest, machine};
use kfarm_process::{Limits, Runner, Spool, Streams, joined, tool_contents};
use kfarm_proto::Digest;
use kfarm_telemetry::OrLog;
use std::path::{Path, PathBuf};

const NOT_CACHED: &str = "the compile is not cached";

pub(super) struct ByText<'a> {
    whole: &'a Whole<'a>,
    runner: Runner<'a>,
    compile: PlainCompile,
    scratch: &'a Path,
    key: Key,
}

impl<'a> ByText<'a> {
    /// Returns `None` unless the command is a plain compile by GCC.
    pub async fn new(whole: &'a Whole<'a>) -> Option<Self> {
        let scratch = whole.session.scratch().or_log(NOT_CACHED)?;
        // `-Wp,` could name a depfile that kfarm cannot move, and `-Wa,` would cut a path with a comma in two.
        if whole.command.values("-Wp,-M").next().is_some() || bytes_of(scratch).contains(&b',') {
            return None;
        }
        let runner = Runner::new(Limits::NONE)
            .in_slot(&whole.session.slots)
            .with_temporary_folder(scratch);
        let listed = runner
            .capture("the compiler driver", whole.run.command().arg("-###"))
            .await
            .or_log(NOT_CACHED)?;
        let mut step = Self {
            whole,
            runner,
            compile: PlainCompile::of_listing(listed.stderr.to_str().ok()?)?,
            scratch,
            key: Key {
                contents: Vec::new(),
                codes: Vec::new(),
                installation: None,
                serves_any_folder: false,
                ..whole.key.clone()
            },
        };
        step.key.identity = step.identity().await?;
        Some(step)
    }

    async fn identity(&self) -> Option<Vec<u8>> {
        let Whole {
            session,
            command,
            run,
            key,
            ..
        } = self.whole;
        let mut preprocessor = self
            .compile
            .preprocessor(run, &self.scratch.join("text.d"))
            .command();
        let text = self
            .runner
            .capture("the preprocessor", &mut preprocessor)
            .await
            .or_log(NOT_CACHED)?;
        if !text.status.success() {
            return None;
        }

        let mut list = Ingredients::new();
        list.add_contents("the command", &Digest::of(&key.identity));
        list.add("working folder", &self.whole.working_folder);
        list.add_words(&self.compile.words);
        // Nothing shows which variables the tools read.
        list.add_contents("the environment", &machine::environment());
        list.add_contents("the preprocessed text", &Digest::of(&text.stdout));
        list.add_contents("the preprocessor's warnings", &Digest::of(&text.stderr));
        // The text lacks comments and columns, which reach warnings and debug info.
        for file in gcc::headers_in(&text.stdout)?
            .iter()
            .chain(&command.sources())
        {
            list.add_contents(file.display(), &digest_of(file)?);
        }
        for tool in &self.compile.tools {
            let contents = tool_contents(&program::real_path(tool)?, Limits::NONE)
                .await
                .or_log(NOT_CACHED)?;
            if contents.script_state.is_some() {
                return None;
            }
            for file in contents.files.iter().chain(&contents.libraries) {
                list.add_contents(
                    file.display(),
                    &file_digest(session.cache.as_ref(), file)
                        .await
                        .or_log(NOT_CACHED)?,
                );
            }
        }
        Some(list.identity())
    }

    /// Why the outputs must not be kept under the key.
    async fn flaw(&self, written: &[Written]) -> Option<Uncached> {
        if written.len() != self.compile.outputs.len() {
            Some(Cause::SideEffect.because("an output is no regular file"))
        } else if !self.assembler_read_nothing_else() {
            Some(Cause::CannotWatch.because("assembly in the source includes another file"))
        } else if self.identity().await.as_ref() != Some(&self.key.identity) {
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
        let source = self.key.source.clone().unwrap_or_default();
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

impl Step for ByText<'_> {
    type Error = WorkError<Uncached>;

    fn key(&self) -> &Key {
        &self.key
    }

    /// Nothing would tell if another job touched the outputs, so the compiler writes them elsewhere.
    async fn run(&self, is_repeat: bool) -> Result<Made, Self::Error> {
        let folder = self.whole.session.folder()?;
        let paths = &self.compile.outputs;
        let private: Vec<PathBuf> = (0..paths.len())
            .map(|number| folder.path().join(number.to_string()))
            .collect();
        let mut command = self.compile.privately(&self.whole.run, &private).command();
        command.arg(joined("-Wa,--MD=", self.scratch.join("as.d")));
        let finished = self
            .runner
            .run(
                "the compiler",
                &mut command,
                Streams::relayed_unless(is_repeat),
            )
            .await?;

        let mut observed = Observed::default();
        for (path, private) in paths.iter().zip(private) {
            observed
                .effects
                .written
                .extend(Spool::of_file(&private).map(|contents| Written {
                    follows_link: !self.key.is_object(path),
                    ..Written::new(path.clone(), contents)
                }));
        }
        outputs::apply(&observed.effects)
            .map_err(CompileError::environment("write the outputs"))?;
        if finished.status.success()
            && let Some(flaw) = self.flaw(&observed.effects.written).await
        {
            observed.snapshot.spoil(flaw);
        }
        Ok(self.whole.made(finished, observed, None))
    }
}
