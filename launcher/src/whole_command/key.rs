//! The key under which a whole command's results are kept.

use crate::manifest::Ingredients;
use crate::self_check::Outputs;
use crate::session::Session;
use kfarm_cache::{DiskCache, Manifest};
use kfarm_compiler::{Base, CommandLine, Spellings, WholeCommand};
use kfarm_inputs::{Cause, FileStamp, Uncached, machine};
use kfarm_process::joined;
use kfarm_proto::{Digest, Identity, ManifestEntry};
use prost::Message;
use std::cell::RefCell;
use std::path::{Path, PathBuf};

/// A command whose results can be looked up and kept.
pub(crate) struct Cached<'a> {
    pub(super) cache: &'a DiskCache,
    pub(super) command: &'a CommandLine,
    pub(super) whole: WholeCommand,
    pub(super) identity: Identity,
    /// What each source held when the key was made.
    pub(super) contents: Vec<Digest>,
    pub(super) manifest: Manifest<'a, kfarm_proto::Manifest>,
    pub(super) spellings: Option<Spellings>,
    /// The real path of the working folder.
    pub(super) working_folder: PathBuf,
    /// kfarm should have split the source.
    pub is_fallback: bool,
    /// A hit that waits for the command to run afresh.
    pub(super) to_check: RefCell<Option<(ManifestEntry, Outputs)>>,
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

impl<'a> Cached<'a> {
    pub fn new(session: &'a Session<'a>, command: &'a CommandLine) -> Result<Self, Uncached> {
        Self::in_base(session, command, session.base.as_ref())
    }

    /// For a program whose flags are not known, and so must keep their paths.
    pub fn as_typed(session: &'a Session<'a>, command: &'a CommandLine) -> Result<Self, Uncached> {
        Self::in_base(session, command, None)
    }

    fn in_base(
        session: &'a Session<'a>,
        command: &'a CommandLine,
        base: Option<&Base>,
    ) -> Result<Self, Uncached> {
        let Some(cache) = session.manifest_cache() else {
            return Err(Uncached::turned_off());
        };
        if !command.is_compile() {
            return Err(Uncached::links());
        }
        if let Some(word) = command.stream() {
            return Err(Cause::Stream.because(format!("{word} is a stream")));
        }
        if command.is_verbose() {
            return Err(Uncached::new(
                "verbose",
                "-v asks to see the compiler's own steps",
            ));
        }
        let folders = working_folders()?;
        let whole = WholeCommand::new(command, base, &folders);
        let mut contents = Vec::new();
        for source in &whole.sources {
            let Some(digest) = kfarm_inputs::digest_of(source) else {
                let message = format!("{} is no regular file that can be read", source.display());
                return Err(if source.exists() {
                    Cause::Stream.because(message)
                } else {
                    Uncached::new("compile-failed", message)
                });
            };
            contents.push(digest);
        }
        let base = base.filter(|_| whole.is_relocated);
        let identity = identify(&whole, base)?;
        let identity_digest = Digest::of(&identity.encode_to_vec());
        Ok(Self {
            cache,
            command,
            manifest: Manifest::new(
                cache,
                Digest::of_all([&identity_digest].into_iter().chain(&contents)),
            ),
            spellings: base.map(|base| Spellings::of(command, base)),
            working_folder: folders[0].clone(),
            is_fallback: false,
            to_check: RefCell::default(),
            whole,
            identity,
            contents,
        })
    }

    /// The source that names the compile in messages.
    pub(super) fn source(&self) -> &Path {
        self.whole
            .sources
            .first()
            .unwrap_or(&self.whole.run.program)
    }
}

/// The compiler's contents are no part of this, since they are among the files that it reads.
fn identify(whole: &WholeCommand, base: Option<&Base>) -> Result<Identity, Uncached> {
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
    for (name, value) in machine::variables(machine::OF_THE_C_LIBRARY) {
        list.add("variable", joined(&format!("{}=", name.display()), value));
    }
    Ok(list.into_identity())
}
