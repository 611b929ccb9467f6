//! A whole command's key, where its outputs are right, and their way to the user.

use crate::error::{CompileError, WorkError};
use crate::session::Session;
use crate::step::{self, Ingredients, Key, MESSAGES, Made, STANDARD_OUTPUT, Step};
use crate::{outputs, spans};
use kfarm_compiler::{
    Base, CLANG_AST_MAGIC, CommandLine, Spellings, WholeCommand, depfile, fortran,
};
use kfarm_inputs::{Cause, FileStamp, Observed, Uncached, Written, machine};
use kfarm_process::{Finished, Invocation, Spool, exit_status, was_killed};
use kfarm_target::OffloadModel;
use kfarm_telemetry::OrLog;
use std::path::{Path, PathBuf};

/// A command whose results can be looked up and kept.
pub(crate) struct Whole<'a> {
    pub session: &'a Session<'a>,
    pub command: &'a CommandLine,
    /// What to run. With a base folder, its paths are relative.
    pub run: Invocation,
    pub key: Key,
    /// The base folder, if paths in it were made relative.
    base: Option<&'a Base>,
    /// The real path of the working folder.
    pub working_folder: PathBuf,
}

/// The real path of the working folder, and then the shell's if that differs. Compilers put the
/// shell's into debug info.
fn working_folders() -> Result<Vec<PathBuf>, Uncached> {
    let real = std::env::current_dir().map_err(|error| Uncached::new("environment", error))?;
    let spelled = std::env::var_os("PWD")
        .map(PathBuf::from)
        .filter(|spelled| {
            spelled.is_absolute()
                && *spelled != real
                && FileStamp::at(spelled) == FileStamp::at(&real)
        });
    Ok([real].into_iter().chain(spelled).collect())
}

/// The compiler's contents are no part of this, since they are among the files that it reads.
fn identify(whole: &WholeCommand, base: Option<&Base>) -> Result<Vec<u8>, Uncached> {
    let program = &whole.run.program;
    let found = which::which(program).map_err(|error| {
        Uncached::new("missing-tool", format!("{}: {error}", program.display()))
    })?;
    let mut list = Ingredients::new();
    list.add("compiler", program);
    if program.components().count() == 1 {
        list.add("compiler on PATH", found);
    }
    list.add("working folder", &whole.folder);
    list.add(
        "use of the base folder",
        if whole.is_relocated { "yes" } else { "no" },
    );
    list.add_words(&whole.key_words);
    if let Some(base) = base {
        for source in &whole.sources {
            list.add_place(&base.real, source);
        }
    }
    list.add_variables(machine::OF_THE_C_LIBRARY);
    Ok(list.identity())
}

/// Whether a search of the file's bytes would miss a path in it.
fn is_opaque(file: &Written) -> bool {
    let shows_text = match file
        .contents
        .open(|elf| Ok(kfarm_image::shows_its_text(elf)))
    {
        Ok(Ok(shows_text)) => shows_text,
        _ => !file.contents.may_have(|bytes| bytes.contains(&0)),
    };
    !shows_text && !fortran::is_module(&file.path)
}

fn may_name(base: &Base, made: &Made) -> bool {
    let names_base = |contents: &Spool| contents.may_have(|bytes| base.is_named_in(bytes));
    made.effects.removed.iter().any(|path| path.is_absolute())
        || made.parts.values().any(names_base)
        || made
            .effects
            .written
            .iter()
            .any(|file| file.path.is_absolute() || is_opaque(file) || names_base(&file.contents))
}

impl<'a> Whole<'a> {
    /// A program whose flags are not known gets no `base`, and so keeps its paths.
    pub fn new(
        session: &'a Session<'a>,
        command: &'a CommandLine,
        base: Option<&'a Base>,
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
        let mut folders = working_folders()?;
        let whole = WholeCommand::new(command, base, &folders);
        let base = base.filter(|_| whole.is_relocated);
        let object = whole.run.value_of("-o").map(Path::new);
        let mut key = Key::of_compile(identify(&whole, base)?, &whole.sources, object);
        if let Some(flaw) = key.flaw.take() {
            return Err(flaw);
        }
        Ok(Self {
            session,
            command,
            run: whole.run,
            key,
            base,
            working_folder: folders.remove(0),
        })
    }

    /// What a run made. Its snapshot is narrowed where the outputs show that they are right only here, or only now.
    pub fn made(&self, finished: Finished<Spool>, observed: Observed) -> Made {
        spans::note_relayed(&finished.stderr);
        let mut made = Made {
            status: exit_status(finished.status),
            was_cut_short: was_killed(finished.status),
            is_delivered: true,
            ..observed.into()
        };
        let Made {
            snapshot, effects, ..
        } = &mut made;
        if effects.written.is_empty() {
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
        if !finished.stderr.is_empty() {
            snapshot.pin_terminal();
        }
        made = made
            .with(STANDARD_OUTPUT, finished.stdout)
            .with(MESSAGES, finished.stderr);
        if self.base.is_some_and(|base| may_name(base, &made)) {
            tracing::debug!("other folders cannot share the result, since it may name this one");
            made.snapshot.pin_folder(&self.working_folder);
        }
        made
    }

    /// LLVM names a kernel by the inode of its file, and so too a static variable of CUDA's if the unit
    /// has no id.
    fn may_hold_inodes(&self, files: &[Written]) -> bool {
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
            self.respell(made)
                .and_then(|()| made.write_files(self.session))
        };
        if made.saved.is_some() {
            if write(&mut made).or_log("cannot use the hit").is_some() {
                return Ok(made.report(self.session));
            }
            // The compiler says in its own words why it cannot write there.
            made = step.run(false).await?;
        }
        write(&mut made).map_err(CompileError::environment("write the depfile"))?;
        Ok(made.report(self.session))
    }
}
