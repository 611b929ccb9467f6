//! Which variables a run depended on.

use crate::files::{bytes_of, path_of};
use crate::look::Look;
use crate::machine::Variables;
use crate::record::Record;
use crate::scope::Subject;
use crate::{machine, places, searches};
use bstr::ByteSlice;
use kfarm_compiler::families;
use kfarm_process::{expanded_by, is_own_variable};
use kfarm_proto::{Facts, VariableFact};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// Every key covers the working folder, and kfarm sets the others itself. `MAKEFLAGS` names make's
/// jobserver.
const ALWAYS_COVERED: &str = "PWD TMPDIR GLIBC_TUNABLES MAKEFLAGS";

fn is_covered(name: &OsStr, subject: Subject) -> bool {
    let lists = match subject {
        Subject::Frontends => &[][..],
        Subject::Driver => &[searches::PROGRAMS, searches::LIBRARIES],
        Subject::Command | Subject::Parts => &[
            searches::PROGRAMS,
            searches::LIBRARIES,
            machine::OF_THE_TERMINAL,
            machine::OF_THE_LOCALE,
        ],
    };
    is_own_variable(name)
        || [ALWAYS_COVERED]
            .iter()
            .chain(lists)
            .any(|list| machine::is_among(list, name))
}

/// Whether only GCC's driver can have read `LIBRARY_PATH`, with no specs but its own.
fn has_only_gccs_driver(record: &Record, looks: &[(PathBuf, Box<Look>)]) -> bool {
    let mut drivers = record
        .started
        .iter()
        .filter(|(program, _)| families::is_driver(program));
    let is_plain = |(program, words): &(PathBuf, Vec<OsString>)| {
        let family = families::of(program);
        (family.has_gccs_driver || family.starts_shells)
            && !words
                .iter()
                .any(|word| kfarm_compiler::starts_with_any(word, "-specs --specs @"))
    };
    record.scope.subject == Subject::Command
        && drivers.all(is_plain)
        && !looks
            .iter()
            .any(|(path, look)| look.found.is_some() && path.ends_with("specs"))
}

/// Clang's driver turns these into flags, so its tools use their folders without reading them.
const TURNED_INTO_FLAGS: &str =
    "CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH OBJC_INCLUDE_PATH OBJCPLUS_INCLUDE_PATH LIBRARY_PATH";

/// The values of the variables that count by their value.
pub(crate) fn values(facts: &Facts, given: &Variables) -> impl Iterator<Item = OsString> {
    facts
        .variables
        .iter()
        .filter_map(|fact| given.get(path_of(&fact.name)))
}

/// The folders that the tools may know only from a variable, except the system's.
pub(crate) fn folders(facts: &Facts, given: &Variables) -> Vec<PathBuf> {
    let of_flags = TURNED_INTO_FLAGS
        .split(' ')
        .filter_map(|name| given.get(name));
    let values = Vec::from_iter(values(facts, given).chain(of_flags));
    let folders = values.iter().flat_map(std::env::split_paths);
    folders
        .filter(|folder| places::is_private(folder))
        .map(|folder| folder.components().collect())
        .collect()
}

/// Whether clang's flags may have a folder from a variable.
pub fn names_private_folder(flags: &[u8]) -> bool {
    folders(&Facts::default(), &Variables::Own)
        .iter()
        .any(|folder| flags.contains_str(bytes_of(folder)))
}

/// A program that is no known part of a compiler, or whose reads were not shown, may depend on any
/// variable, and on the CPU.
pub(crate) fn add(facts: &mut Facts, record: &mut Record, looks: &[(PathBuf, Box<Look>)]) {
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
        facts.searches = searches::of_programs_and_libraries(looks, record.start);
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
    if names.contains(OsStr::new(searches::OF_THE_DRIVER))
        && has_only_gccs_driver(record, looks)
        && let Some(search) = searches::of_the_driver(record.start)
    {
        names.remove(OsStr::new(searches::OF_THE_DRIVER));
        facts.searches.push(search);
    }
    for name in names {
        if !is_covered(name, record.scope.subject) {
            let value = record.scope.variables.get(name).unwrap_or_default();
            record.reads_cpu |= families::names_this_cpu(value.as_encoded_bytes());
            facts.variables.push(VariableFact {
                name: bytes_of(name),
                value: record.scope.variables.digest(name),
            });
        }
    }
    if !record.scope.subject.has_tools_in_key() {
        facts
            .searches
            .extend(searches::of_programs_and_libraries(looks, record.start));
    }
}
