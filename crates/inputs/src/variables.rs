//! Which variables a run depended on.

use crate::files::bytes_of;
use crate::record::{Look, Record};
use crate::scope::Subject;
use crate::{machine, places};
use kfarm_compiler::families;
use kfarm_process::{expanded_by, is_own_variable};
use kfarm_proto::{Facts, VariableFact};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Every key covers the working folder, and kfarm sets the others itself. `MAKEFLAGS` names make's
/// jobserver.
const ALWAYS_COVERED: &str = "PWD TMPDIR GLIBC_TUNABLES MAKEFLAGS";

fn is_covered(name: &OsStr, subject: Subject) -> bool {
    is_own_variable(name)
        || machine::is_among(ALWAYS_COVERED, name)
        || subject == Subject::Command
            && (machine::is_among("PATH LD_LIBRARY_PATH", name)
                || machine::is_among(machine::OF_THE_TERMINAL, name))
}

/// A program that is no known part of a compiler, or whose reads were not shown, may depend on any
/// variable, and on the CPU.
pub(crate) fn add(facts: &mut Facts, record: &mut Record, looks: &[(PathBuf, Look)]) {
    let is_hidden = |(program, shows): (&PathBuf, &bool)| !shows && !families::is_shell(program);
    let hidden = record.programs.iter().find(|&entry| is_hidden(entry));
    let reader = families::first_unknown(&record.started).or(hidden.map(|(program, _)| &**program));
    if let Some(program) = reader {
        facts.environment = Some(machine::environment());
        facts.environment_reader = program
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string();
        record.reads_cpu = true;
        return;
    }

    let scripts = record
        .started
        .iter()
        .filter(|(program, _)| families::is_shell(program));
    let expanded = scripts
        .flat_map(|(_, words)| words)
        .flat_map(|word| expanded_by(word.as_encoded_bytes()));
    let mut names: BTreeSet<&OsStr> = record.variables.iter().map(AsRef::as_ref).collect();
    names.extend(expanded);
    tracing::debug!("the tools read the variables {names:?}");
    for name in names {
        if !is_covered(name, record.scope.subject) {
            let value = std::env::var_os(name).unwrap_or_default();
            record.reads_cpu |= families::names_this_cpu(value.as_encoded_bytes());
            facts.variables.push(VariableFact {
                name: bytes_of(name),
                value: machine::value_of(name),
            });
        }
    }
    if record.scope.subject == Subject::Command {
        add_searches(facts, looks);
    }
}

/// These variables differ between logins, and count only by the programs and libraries that they lead
/// to.
fn add_searches(facts: &mut Facts, looks: &[(PathBuf, Look)]) {
    let path: Vec<PathBuf> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let mut programs = BTreeSet::new();
    let mut libraries = BTreeSet::new();
    for (file, look) in looks {
        let name = file.file_name().map(Path::new);
        if look.is_library {
            libraries.extend(name);
        } else if path
            .iter()
            .any(|folder| Some(folder.as_path()) == file.parent())
        {
            programs.extend(name);
        }
    }
    facts.searches = vec![
        machine::search("PATH", programs),
        machine::search("LD_LIBRARY_PATH", libraries.clone()),
        machine::search(places::LOADER_CACHE, libraries),
    ];
}
