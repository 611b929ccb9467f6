//! Where a whole command's outputs are right, and their way to the user.

use super::key::{Compiler, Use, key_of};
use crate::error::{CompileError, WorkError};
use crate::rare::rarely;
use crate::session::Session;
use crate::step::{self, Key, MESSAGES, Made, OBJECT, STANDARD_OUTPUT, Step};
use crate::{outputs, spans};
use kfarm_compiler::{Base, CLANG_AST_MAGIC, CommandLine, Spellings, WholeCommand, depfile};
use kfarm_inputs::{Cause, Observed, Uncached, Written};
use kfarm_process::{Finished, Invocation, Spool, exit_status, was_killed};
use kfarm_target::OffloadModel;
use kfarm_telemetry::OrLog;
use std::cell::Cell;
use std::path::{Path, PathBuf};

/// A command whose results can be looked up and kept.
pub(crate) struct Whole<'a> {
    pub session: &'a Session<'a>,
    pub command: &'a CommandLine,
    /// What to run. With a base folder, its paths are relative.
    pub run: Invocation,
    pub key: Key,
    /// The base folder, if paths in it were made relative.
    pub base: Option<&'a Base>,
    /// The real path of the working folder.
    pub working_folder: PathBuf,
    pub usage: Use<'a>,
    /// As `WholeCommand::relocated_text`.
    pub relocated_text: Option<Vec<u8>>,
    /// The key names the compiler by its real path, and not by the links that lead there.
    pub is_named_by_real_path: bool,
    /// The outputs of the command's steps may hold the working folder's path.
    pub steps_name_folder: bool,
    /// Only the compiler's own run is left to try.
    pub must_run_as_typed: Cell<bool>,
}

impl<'a> Whole<'a> {
    pub fn new(
        session: &'a Session<'a>,
        command: &'a CommandLine,
        usage: Use<'a>,
    ) -> Result<Self, Uncached> {
        if session.manifest_cache().is_none() {
            return Err(Uncached::turned_off());
        }
        if !command.is_compile() {
            return Err(Uncached::links());
        }
        if let Some(word) = command.stream() {
            return Err(Cause::Stream.because(format!("{} is a stream", word.display())));
        }
        if command.is_verbose() {
            return Err(Uncached::new(
                "verbose",
                "-v asks to see the compiler's own steps",
            ));
        }
        let mut folders =
            step::working_folders().map_err(|error| Uncached::new("environment", error))?;
        let base = session
            .base
            .as_ref()
            .filter(|_| usage != Use::UnknownProgram);
        let whole = WholeCommand::new(command, base, &folders);
        let compiler = Compiler::of(&whole, command, usage)?;
        let mut key = key_of(session, command, &whole, &compiler, usage);
        if let Some(flaw) = key.flaw.take() {
            return Err(flaw);
        }
        Ok(Self {
            steps_name_folder: !whole.is_relocated || whole.has_debug_info,
            must_run_as_typed: Cell::default(),
            session,
            command,
            run: whole.run,
            key,
            base: base.filter(|_| whole.is_relocated),
            working_folder: folders.remove(0),
            usage,
            relocated_text: whole.relocated_text,
            is_named_by_real_path: compiler.is_named_by_real_path,
        })
    }

    /// What a run on this machine made. `object` is that of `Use::BeforeLink`.
    pub fn made(
        &self,
        finished: Finished<Spool>,
        observed: Observed,
        object: Option<Spool>,
    ) -> Made {
        let made = Made {
            status: exit_status(finished.status),
            was_cut_short: was_killed(finished.status),
            is_delivered: true,
            ..observed.into()
        };
        self.narrowed(
            made.with(OBJECT, object)
                .with(STANDARD_OUTPUT, finished.stdout)
                .with(MESSAGES, finished.stderr),
        )
    }

    /// Narrows the snapshot where the outputs show that they are right only here, or only now.
    pub fn narrowed(&self, mut made: Made) -> Made {
        let messages = made.parts.get(MESSAGES).cloned().unwrap_or_default();
        spans::note_relayed(&messages);
        let has_object = made.parts.contains_key(OBJECT);
        let Made {
            snapshot, effects, ..
        } = &mut made;
        if effects.written.is_empty() && !has_object {
            snapshot.spoil(Cause::SideEffect.because("the compiler wrote no file"));
        }
        // Objects are written last, since a build tool that finds one trusts the other files.
        effects
            .written
            .sort_by_key(|file| self.key.is_object(&file.path));
        for file in &mut effects.written {
            // An assembler removes an old object first, but only if it finds one.
            file.follows_link &= !self.key.is_object(&file.path);
            if file
                .contents
                .read(0, 4)
                .is_ok_and(|start| start == CLANG_AST_MAGIC)
                && !self.run.has("-fno-pch-timestamp")
                && !self.command.makes_module_interface()
            {
                snapshot.spoil(Cause::FileTimes.because(format!(
                    "{} holds the times of its headers",
                    file.path.display()
                )));
            }
        }
        if self.may_hold_inodes(&effects.written) {
            snapshot.pin_inodes(Path::new("."));
        }
        if !messages.is_empty() {
            snapshot.pin_terminal();
        }
        if self
            .base
            .is_some_and(|base| step::may_name_base(&made, base))
        {
            tracing::debug!("other folders cannot share the result, since it may name this one");
            made.snapshot.pin_folder(&self.working_folder);
        }
        made
    }

    /// LLVM names a kernel by the inode of its file, and so too a static variable of CUDA's if the unit
    /// has no id.
    pub fn may_hold_inodes(&self, files: &[Written]) -> bool {
        self.command.has_offload_flag() && self.command.values("-fopenmp").next().is_some()
            || self
                .command
                .values("-fuse-cuid=")
                .any(|kind| kind == "none")
            || files.iter().any(|file| {
                file.contents
                    .may_have(|bytes| OffloadModel::names_a_kernel(bytes))
            })
    }

    /// Gives depfiles the command's own spellings of paths.
    fn respell(&self, made: &mut Made) -> std::io::Result<()> {
        let Some(base) = self.base else { return Ok(()) };
        for file in &mut made.effects.written {
            if depfile::is_depfile(&file.contents.read(0, 64 << 10)?) {
                file.contents =
                    Spool::of(Spellings::of(self.command, base).restore(&file.contents.to_vec()?));
                if made.is_delivered {
                    outputs::write_through_link(&file.path, &file.contents)?;
                }
            }
        }
        Ok(())
    }

    /// Obtains and delivers the outputs of a step that runs this command. Returns the exit status.
    pub async fn serve<F>(
        &self,
        step: &impl Step<Error = WorkError<F>>,
    ) -> Result<u8, WorkError<F>> {
        let mut made = step::obtain(self.session, step).await?;
        let write = |made: &mut Made| {
            self.respell(made)?;
            if let (Use::BeforeLink(path), Some(object)) = (self.usage, made.parts.get(OBJECT)) {
                outputs::write(path, object)?;
            }
            made.write_files(self.session)
        };
        if !made.is_delivered {
            if write(&mut made)
                .or_log("cannot write the outputs")
                .is_some()
            {
                return Ok(made.report(self.session));
            }
            // The compiler says in its own words why it cannot write there.
            self.must_run_as_typed.set(true);
            made = rarely(|| step.run(false)).await?;
        }
        write(&mut made).map_err(CompileError::environment("write the depfile"))?;
        Ok(made.report(self.session))
    }
}
