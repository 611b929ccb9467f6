//! Works out which files a run left behind, and which paths were only its own.

use crate::record::{Record, Way};
use crate::uncached::Cause;
use crate::{programs, text_signs};
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What repeating a run must do to the files.
#[derive(Debug, Default)]
pub struct Effects {
    pub written: Vec<Written>,
    pub removed: Vec<PathBuf>,
}

#[derive(Debug)]
pub struct Written {
    pub path: PathBuf,
    pub contents: Vec<u8>,
    pub is_executable: bool,
    /// The tool wrote through any link at the path, and did not replace it.
    pub follows_link: bool,
}

impl Written {
    pub fn is_fortran_module(&self) -> bool {
        is_fortran_module(&self.path)
    }
}

/// One name for all spellings of a path whose folder exists.
fn one_name(record: &Record, path: &Path) -> PathBuf {
    let reached = record.scope.reach(path);
    match (
        reached.parent().map(Path::canonicalize),
        reached.file_name(),
    ) {
        (Some(Ok(folder)), Some(name)) => folder.join(name),
        _ => reached,
    }
}

fn is_fortran_module(path: &Path) -> bool {
    path.extension()
        .is_some_and(|end| end == "mod" || end == "smod")
}

/// gfortran writes `m.mod0`, and renames it only if `m.mod` differs. Either way `m.mod` is its
/// output.
fn add_fortran_modules(record: &mut Record) {
    let mut modules = Vec::new();
    for change in &record.changes {
        if let Some(end) = change
            .path
            .extension()
            .and_then(|end| end.to_str()?.strip_suffix('0'))
        {
            let path = change.path.with_extension(end);
            if is_fortran_module(&path) {
                modules.push(crate::record::Change {
                    path,
                    way: Way::Replace,
                    ..*change
                });
            }
        }
    }
    record.changes.extend(modules);
    record.changes.sort_by_key(|change| change.event);
}

/// Takes the run's own files out of the record's inputs, and returns them.
pub(crate) fn take(record: &mut Record) -> Effects {
    add_fortran_modules(record);
    let is_flang = record
        .started
        .iter()
        .any(|(program, _)| programs::is_flang(program));
    let mut effects = Effects::default();
    let mut first_changes = HashMap::new();
    let mut flaws = Vec::new();
    for change in &record.changes {
        let name = one_name(record, &change.path);
        if first_changes.contains_key(&name) {
            continue;
        }
        first_changes.insert(name, change);
        let path = change.path.clone();
        let reached = record.scope.reach(&path);
        let is_new_link = reached.is_symlink() && change.way != Way::Overwrite;
        match reached.metadata() {
            Ok(found) if found.is_dir() && change.existed => {}
            Ok(found) if !found.is_file() || is_new_link => {
                flaws.push((
                    Cause::SideEffect,
                    format!(
                        "the compile wrote {}, which is no regular file",
                        path.display()
                    ),
                ));
            }
            Ok(_) if change.way == Way::Modify => {
                flaws.push((
                    Cause::SideEffect,
                    format!("the compile added to {}", path.display()),
                ));
            }
            Ok(found) => match fs_err::read(&reached) {
                Ok(contents) => effects.written.push(Written {
                    path,
                    contents,
                    is_executable: found.mode() & 0o100 != 0,
                    follows_link: change.way == Way::Overwrite,
                }),
                Err(error) => flaws.push((Cause::SideEffect, error.to_string())),
            },
            Err(_) if change.way == Way::Remove => effects.removed.push(path),
            Err(_) => {}
        }
    }

    let names: HashSet<_> = first_changes
        .keys()
        .filter_map(|name| name.file_name())
        .collect();
    let mut own = Vec::new();
    for (key, look) in &record.looks {
        let path = Path::new(key);
        if !path.file_name().is_some_and(|name| names.contains(name)) {
            continue;
        }
        let Some(change) = first_changes.get(&one_name(record, path)) else {
            continue;
        };
        // flang reads a module that it is about to write only to compare the two.
        let is_only_compared = is_flang && is_fortran_module(path);
        let was_read =
            look.found.is_some() && look.first_read.is_some_and(|read| read < change.event);
        if was_read && !is_only_compared {
            flaws.push((
                Cause::SideEffect,
                format!("the compile read {} and then changed it", path.display()),
            ));
        }
        own.push(key.clone());
    }

    for key in own {
        record.looks.remove(&key);
    }
    for output in &effects.written {
        if record.flang_read_clock && text_signs::holds_a_time(&output.contents) {
            flaws.push((
                Cause::Clock,
                format!("{} holds a date or a time", output.path.display()),
            ));
        }
    }
    for (cause, message) in flaws {
        record.spoil(cause, message);
    }
    effects
}
