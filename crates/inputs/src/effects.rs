//! Works out which files a run left behind, and which paths were only its own.

use crate::copies::{is_in_file, one_name};
use crate::files::bytes_of;
use crate::record::{Change, Record, Way};
use crate::text_signs;
use crate::uncached::Cause;
use bstr::ByteSlice;
use kfarm_compiler::families;
use kfarm_compiler::gcc::modules;
use kfarm_process::Spool;
use kfarm_proto::{Digest, StepOutput, StepResult};
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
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
    pub contents: Spool,
    pub is_executable: bool,
    /// The tool wrote through any link at the path, and did not replace it.
    pub follows_link: bool,
}

impl Written {
    /// A file that replaces whatever is at its path.
    pub fn new(path: PathBuf, contents: Spool) -> Self {
        Self {
            path,
            contents,
            is_executable: false,
            follows_link: false,
        }
    }
}

/// Takes the run's own files out of the record's inputs, and returns them.
pub(crate) fn take(record: &mut Record) -> Effects {
    let mut effects = Effects::default();
    let mut first_changes = HashMap::new();
    for change in std::mem::take(&mut record.changes) {
        let reached = record.scope.reach(&change.path);
        if let Entry::Vacant(first) = first_changes.entry(one_name(&reached)) {
            let copy = record.copies.take(&reached);
            let is_own = copy
                .as_ref()
                .map_or(!reached.is_file() || record.scope.view.is_some(), |copy| {
                    is_in_file(copy, &reached)
                });
            match effects.add(&change, &reached, copy.filter(|_| is_own)) {
                Err(side_effect) => record.spoil(Cause::SideEffect, side_effect),
                Ok(()) if !is_own => record.spoil_output(&change.path),
                Ok(()) => {}
            }
            first.insert(change);
        }
    }
    forget_own_files(record, &first_changes);

    let has_note = |output: &&Written| {
        modules::is_interface(&output.path)
            && output
                .contents
                .may_have(|bytes| bytes.contains_str(modules::NOTE_OF_TIME))
    };
    record.judge_clock(effects.written.iter().filter(has_note).count());
    for output in &effects.written {
        if record.may_use_clock && output.contents.may_have(text_signs::holds_a_time) {
            record.spoil(
                Cause::Clock,
                format!("{} holds a date or a time", output.path.display()),
            );
        }
    }
    effects
}

impl Effects {
    /// A result that has nothing else. `put` is as for `Spool::to_output`.
    pub async fn to_result(
        &self,
        put: Option<&impl AsyncFn(Vec<u8>) -> io::Result<Digest>>,
    ) -> io::Result<StepResult> {
        let mut result = StepResult {
            removed: self.removed.iter().map(bytes_of).collect(),
            ..StepResult::default()
        };
        for file in &self.written {
            result.files.push(StepOutput {
                is_executable: file.is_executable,
                follows_link: file.follows_link,
                ..file.contents.to_output(file.path.as_ref(), put).await?
            });
        }
        Ok(result)
    }

    /// Adds what has become of a path. The error describes a change that a hit could not repeat.
    fn add(&mut self, change: &Change, reached: &Path, copy: Option<Spool>) -> Result<(), String> {
        let path = change.path.clone();
        let Ok(found) = reached.metadata() else {
            // Any other path that is gone was a temporary file.
            if change.way == Way::Remove {
                self.removed.push(path);
            }
            return Ok(());
        };
        if found.is_dir() && (change.existed || modules::is_their_folder(&path)) {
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
            contents: copy
                .map_or_else(|| Spool::of_file(reached), Ok)
                .map_err(|error| error.to_string())?,
            is_executable: found.mode() & 0o100 != 0,
            follows_link: change.way == Way::Overwrite,
        });
        Ok(())
    }
}

/// What was at an output's path before is no input, unless the run read it.
fn forget_own_files(record: &mut Record, first_changes: &HashMap<PathBuf, Change>) {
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
        let only_compares =
            |(program, _): &(PathBuf, _)| (families::of(program).only_compares)(&path);
        if was_read && !record.started.iter().any(only_compares) {
            record.spoil(
                Cause::SideEffect,
                format!("the compile read {} and then changed it", path.display()),
            );
        }
    }
}
