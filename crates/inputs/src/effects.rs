//! Works out which files a run left behind, and which paths were only its own.

use crate::copies::one_name;
use crate::record::{Change, Record, Way};
use crate::uncached::Cause;
use crate::{programs, text_signs};
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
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

fn is_fortran_module(path: &Path) -> bool {
    path.extension()
        .is_some_and(|end| end == "mod" || end == "smod")
}

/// Takes the run's own files out of the record's inputs, and returns them.
pub(crate) fn take(record: &mut Record) -> Effects {
    let mut effects = Effects::default();
    let mut first_changes = HashMap::new();
    for change in std::mem::take(&mut record.changes) {
        let reached = record.scope.reach(&change.path);
        if let Entry::Vacant(first) = first_changes.entry(one_name(&reached)) {
            let copy = record.copies.take(&reached);
            let count = effects.written.len();
            match effects.add(&change, &reached) {
                Err(side_effect) => record.spoil(Cause::SideEffect, side_effect),
                Ok(())
                    if effects.written.get(count).map(|file| &file.contents) != copy.as_ref() =>
                {
                    record.spoil_output(&change.path)
                }
                Ok(()) => {}
            }
            first.insert(change);
        }
    }
    forget_own_files(record, &first_changes);

    for output in &effects.written {
        if record.flang_read_clock && text_signs::holds_a_time(&output.contents) {
            record.spoil(
                Cause::Clock,
                format!("{} holds a date or a time", output.path.display()),
            );
        }
    }
    effects
}

impl Effects {
    /// Adds what has become of a path. The error describes a change that a hit could not repeat.
    fn add(&mut self, change: &Change, reached: &Path) -> Result<(), String> {
        let path = change.path.clone();
        let Ok(found) = reached.metadata() else {
            // Any other path that is gone was a temporary file.
            if change.way == Way::Remove {
                self.removed.push(path);
            }
            return Ok(());
        };
        if found.is_dir() && change.existed {
            return Ok(());
        }
        if !found.is_file() || reached.is_symlink() && change.way != Way::Overwrite {
            return Err(format!(
                "the compile wrote {}, which is no regular file",
                path.display()
            ));
        }
        if change.way == Way::Modify {
            return Err(format!("the compile added to {}", path.display()));
        }
        self.written.push(Written {
            path,
            contents: fs_err::read(reached).map_err(|error| error.to_string())?,
            is_executable: found.mode() & 0o100 != 0,
            follows_link: change.way == Way::Overwrite,
        });
        Ok(())
    }
}

/// What was at an output's path before is no input, unless the run read it.
fn forget_own_files(record: &mut Record, first_changes: &HashMap<PathBuf, Change>) {
    let is_flang = record
        .started
        .iter()
        .any(|(program, _)| programs::is_flang(program));
    let names: HashSet<&OsStr> = first_changes
        .keys()
        .filter_map(|path| path.file_name())
        .collect();
    let mut candidates = Vec::new();
    for path in record.looks.keys().map(Path::new) {
        if path.file_name().is_some_and(|name| names.contains(name)) {
            candidates.push(path.to_owned());
        }
    }
    for path in candidates {
        let Some(change) = first_changes.get(&one_name(&record.scope.reach(&path))) else {
            continue;
        };
        let Some(look) = record.looks.remove(path.as_os_str()) else {
            continue;
        };
        let was_read =
            look.found.is_some() && look.first_read.is_some_and(|read| read < change.event);
        // flang reads a module that it is about to write only to compare the two.
        if was_read && !(is_flang && is_fortran_module(&path)) {
            record.spoil(
                Cause::SideEffect,
                format!("the compile read {} and then changed it", path.display()),
            );
        }
    }
}
