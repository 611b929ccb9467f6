//! What names the results of a whole command.

use crate::session::Session;
use crate::step::{Ingredients, Key};
use kfarm_compiler::{CommandLine, WholeCommand, families, program};
use kfarm_inputs::{Uncached, machine};
use kfarm_proto::Digest;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use<'a> {
    /// A known compiler's command.
    Compile,
    /// The same without `-o`. The object is to go to this temporary path, which is no part of the key.
    BeforeLink(&'a Path),
    /// The program's flags are not known, so its paths and its folder stay as they are.
    UnknownProgram,
}

/// The compiler's contents are no part of this, since they are among the files that it reads.
pub(super) struct Compiler {
    name: PathBuf,
    place: PathBuf,
    installation: Option<PathBuf>,
    has_gccs_driver: bool,
    pub is_named_by_real_path: bool,
}

impl Compiler {
    pub fn of(
        whole: &WholeCommand,
        command: &CommandLine,
        usage: Use<'_>,
    ) -> Result<Self, Uncached> {
        let typed = &whole.run.program;
        let (found, real) = program::find(typed).ok_or_else(|| {
            Uncached::new("missing-tool", format!("cannot find {}", typed.display()))
        })?;
        let is_known = usage != Use::UnknownProgram;
        let has_gccs_driver = is_known && families::of(&real).has_gccs_driver;
        let is_named_by_real_path =
            has_gccs_driver && command.values("-no-canonical").next().is_none();
        let installation =
            program::installation_of(&real).filter(|_| is_known && !whole.has_debug_info);
        let place = if is_named_by_real_path { &real } else { &found };
        Ok(Self {
            name: if is_known {
                typed.file_name().unwrap_or_default().into()
            } else {
                typed.clone()
            },
            place: installation
                .and_then(|prefix| place.strip_prefix(prefix).ok())
                .unwrap_or(place)
                .into(),
            installation: installation.map(Path::to_owned),
            has_gccs_driver,
            is_named_by_real_path,
        })
    }
}

pub(super) fn key_of(
    session: &Session<'_>,
    command: &CommandLine,
    whole: &WholeCommand,
    compiler: &Compiler,
    usage: Use<'_>,
) -> Key {
    let serves_any_folder =
        usage != Use::UnknownProgram && session.base.is_none() && !whole.names_folder(command);
    let mut list = Ingredients::new();
    list.add("compiler", &compiler.name);
    list.add("place of the compiler", &compiler.place);
    if !serves_any_folder {
        list.add("working folder", &whole.folder);
    }
    list.add(
        "use of the base folder",
        if whole.is_relocated { "yes" } else { "no" },
    );
    list.add_words(&whole.key_words);
    if matches!(usage, Use::BeforeLink(_)) {
        list.add("object", "one for a link in the same command");
    }
    if whole.is_relocated || !compiler.has_gccs_driver {
        let base = session.base.as_ref().filter(|_| whole.is_relocated);
        for source in &whole.sources {
            list.add_place(base.map_or(Path::new(""), |base| &base.real), source);
        }
    }
    if let Some(text) = &whole.relocated_text {
        list.add_contents(whole.sources[0].display(), &Digest::of(text));
    }
    list.add_variables(machine::OF_THE_C_LIBRARY);

    let read = if whole.relocated_text.is_some() {
        &[]
    } else {
        &whole.sources[..]
    };
    Key {
        source: whole.sources.first().cloned(),
        installation: compiler.installation.clone(),
        serves_any_folder,
        ..Key::of_compile(
            list.identity(),
            read,
            whole.run.value_of("-o").map(Path::new),
        )
    }
}
