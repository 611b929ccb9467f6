//! Advice on files that need not have missed the cache.

use super::replay::{Change, Replay};
use super::text::{Advice, files};
use crate::commands::{base_name, causes};
use kfarm_proto::Span;
use kfarm_telemetry::Build;
use kfarm_telemetry::names::*;
use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};

/// The sources that a build compiled, by their contents and flags.
pub(crate) struct Sources(HashMap<[String; 2], Compiled>);

struct Compiled {
    folder: String,
    has_base_folder: bool,
}

fn key(command: &Span) -> Option<[String; 2]> {
    let contents = command.texts.get(CONTENTS)?;
    Some([contents.clone(), command.text(FLAGS).to_owned()])
}

fn is_outside_base(command: &Span) -> bool {
    !Path::new(command.text(FOLDER)).starts_with(command.text(BASE_FOLDER))
}

impl Compiled {
    fn of(command: &Span) -> Self {
        Self {
            folder: command.text(FOLDER).to_owned(),
            has_base_folder: command.texts.contains_key(BASE_FOLDER) && !is_outside_base(command),
        }
    }
}

impl Sources {
    pub fn of(build: &Build) -> Self {
        let sources =
            misses(build).filter_map(|command| Some((key(command)?, Compiled::of(command))));
        Self(sources.collect())
    }
}

fn misses(build: &Build) -> impl Iterator<Item = &Span> {
    build
        .commands()
        .filter(|command| command.text(CACHE) == "miss" && command.error.is_empty())
}

/// The files that changed since the command's last compile. Returns `None` if it has other causes.
pub(super) fn changed_files(command: &Span) -> Option<Vec<&str>> {
    let each = causes(command).into_iter();
    each.map(|cause| cause.strip_suffix(" changed")).collect()
}

pub(super) fn gain_as_hits(replay: &Replay<'_>, commands: &[&Span]) -> f64 {
    replay.gain(&Change {
        hits: commands.iter().map(|command| &*command.id).collect(),
        ..Change::default()
    })
}

/// `earlier` has the latest build first.
pub(super) fn base_folder(replay: &Replay<'_>, earlier: &[&Sources]) -> Option<Advice> {
    let mut twins = Vec::new();
    let mut elsewhere = None;
    for command in misses(replay.build) {
        let Some(key) = key(command) else { continue };
        // A file that missed for a change was compiled in this folder before.
        let is_new_here = changed_files(command).is_none_or(|files| files.is_empty());
        let here = Compiled::of(command);
        if let Some(there) = earlier.iter().find_map(|sources| sources.0.get(&key))
            && is_new_here
            && there.folder != here.folder
            && !(there.has_base_folder && here.has_base_folder)
        {
            twins.push(command);
            elsewhere = Some(&there.folder);
        }
    }
    let (title, remedy) = match twins.iter().find(|command| is_outside_base(command)) {
        Some(command) => (
            format!(
                "Build inside the base folder, {}",
                command.text(BASE_FOLDER)
            ),
            format!(
                "The base folder has no effect in {}, which lies outside it.",
                command.text(FOLDER)
            ),
        ),
        None => (
            "Set a base folder, so that checkouts and build folders share hits".to_owned(),
            "Put base_dir = \".\" into a kfarm.toml at the top of the project.".to_owned(),
        ),
    };
    Some(Advice {
        kind: "base-folder",
        title,
        detail: format!(
            "{} had been compiled in {}, with equal text and flags. {remedy}",
            files(&twins),
            elsewhere?
        ),
        seconds: gain_as_hits(replay, &twins),
    })
}

/// Commands in several folders spell one header in several ways.
fn absolute(folder: &str, file: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in Path::new(folder).join(file).components() {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path
}

/// Counts only the files that had no other cause to miss.
pub(super) fn changed_header(replay: &Replay<'_>) -> Option<Advice> {
    let mut by_header: BTreeMap<PathBuf, Vec<&Span>> = BTreeMap::new();
    for command in misses(replay.build) {
        // A tool is named by its role, which has no dot.
        if let Some([header]) = changed_files(command).as_deref()
            && header.contains(['.', '/'])
            && base_name(header) != base_name(command.text(FILE))
        {
            let header = absolute(command.text(FOLDER), header);
            by_header.entry(header).or_default().push(command);
        }
    }
    let (header, missed) = by_header
        .into_iter()
        .max_by_key(|(_, missed)| missed.len())?;
    (missed.len() > 1).then(|| Advice {
        kind: "changed-header",
        seconds: gain_as_hits(replay, &missed),
        title: format!("Keep what often changes out of {}", header.display()),
        detail: format!(
            "Its change alone made {} miss. Move that part to a file that fewer sources include.",
            files(&missed)
        ),
    })
}
