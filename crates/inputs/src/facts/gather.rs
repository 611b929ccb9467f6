//! Collects the facts of a compile that has just ended.

use super::directives::{self, Directives, Header};
use super::files::{contents, open, path_of, proof};
use super::folders::{Evidence, Folders};
use kfarm_compiler::clang::flags::Inputs;
use kfarm_proto::{Digest, Facts, FileFact, FolderFact, Presence, Probe};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

const SECOND: i128 = 1_000_000_000;

/// A file's times come from a clock that may be this far behind the one that programs read.
const TICK: i128 = SECOND / 100;

/// When a compile began. A file that changed since may not be what it read.
#[derive(Clone, Copy, Debug)]
pub struct Start(i128);

fn changed(file: &Metadata) -> i128 {
    i128::from(file.ctime()) * SECOND + i128::from(file.ctime_nsec())
}

impl Start {
    /// A file server has a clock of its own, so that of the folder's file system counts too.
    pub fn now(folder: &Path) -> Self {
        let own = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_nanos() as i128
            - TICK;
        let there = tempfile::tempfile_in(folder).and_then(|file| file.metadata());
        Self(there.map_or(own, |file| changed(&file).min(own)))
    }

    /// Some file systems keep only seconds, and one only every other.
    pub fn is_after(self, file: &Metadata) -> bool {
        changed(file)
            + if file.ctime_nsec() == 0 {
                2 * SECOND
            } else {
                0
            }
            < self.0
    }
}

struct Gathering<'a> {
    folder: &'a Path,
    start: Start,
    facts: Facts,
}

impl Gathering<'_> {
    fn spoil(&mut self, reason: String) {
        if self.facts.unrepeatable.is_empty() {
            self.facts.unrepeatable = reason;
        }
    }

    fn check_settled(&mut self, name: &Path, file: Option<&Metadata>) {
        let link = self.folder.join(name).symlink_metadata().ok();
        if ![file, link.as_ref()]
            .iter()
            .all(|found| found.is_some_and(|found| self.start.is_after(found)))
        {
            self.facts.is_doubtful = true;
            self.spoil(format!(
                "{} changed during the compile, or is no regular file",
                name.display()
            ));
        }
    }

    fn read(&mut self, name: &Path) -> Vec<u8> {
        let opened = open(&self.folder.join(name));
        let text = opened.and_then(contents).unwrap_or_default();
        let metadata = open(&self.folder.join(name)).map(|(_, metadata)| metadata);
        self.check_settled(name, metadata.as_ref());
        let stamp = metadata.as_ref().and_then(proof).unwrap_or(0);
        let path = name.as_os_str().as_bytes().to_vec().into();
        self.facts.files.push(FileFact {
            path,
            digest: Some(Digest::of(&text)),
            stamp,
            inode: 0,
        });
        text
    }

    /// A file keeps its times when a folder above it is swapped for another. Files come and go in a
    /// folder all the time, but that sets both of its times, and a move sets only one.
    fn check_folders(&mut self, read: &BTreeSet<PathBuf>) {
        for folder in read
            .iter()
            .flat_map(|file| file.ancestors().skip(1))
            .collect::<BTreeSet<_>>()
        {
            let Ok(found) = self.folder.join(folder).symlink_metadata() else {
                continue;
            };
            if found.is_symlink()
                || (found.ctime(), found.ctime_nsec()) != (found.mtime(), found.mtime_nsec())
            {
                self.check_settled(folder, Some(&found));
            }
        }
    }

    fn look_for(&mut self, wanted: &BTreeSet<(&Path, &Path)>, read: &BTreeSet<PathBuf>) {
        let mut folders = Folders::new(self.folder);
        let mut entries: BTreeMap<PathBuf, (BTreeSet<OsString>, Vec<Probe>)> = BTreeMap::new();
        let mut probes = BTreeMap::new();
        for (folder, name) in wanted {
            match folders.look_up(folder, name) {
                Evidence::Absent(folder, name) => {
                    _ = entries.entry(folder).or_default().0.insert(name)
                }
                Evidence::Probe(path, presence) => _ = probes.insert(path, presence),
            }
        }
        for (path, presence) in probes.into_iter().filter(|(path, _)| !read.contains(path)) {
            if presence == Presence::File {
                self.check_settled(&path, self.folder.join(&path).metadata().ok().as_ref());
            }
            let is_plain_entry = self
                .folder
                .join(&path)
                .symlink_metadata()
                .is_ok_and(|entry| entry.is_file());
            let list = match path.parent().filter(|_| is_plain_entry) {
                Some(parent) => &mut entries.entry(parent.to_owned()).or_default().1,
                None => &mut self.facts.probes,
            };
            list.push(Probe {
                path: path.into_os_string().into_vec().into(),
                presence: presence.into(),
            });
        }
        for (folder, (absent, present)) in entries {
            // Taken after the look, so it is of the folder that was seen only if that has not
            // changed for a while.
            let settled = self
                .folder
                .join(&folder)
                .metadata()
                .ok()
                .filter(|found| self.start.is_after(found));
            self.facts.folders.push(FolderFact {
                stamp: settled.as_ref().and_then(proof).unwrap_or(0),
                folder: folder.into_os_string().into_vec().into(),
                absent: absent
                    .iter()
                    .map(|name| name.as_bytes())
                    .collect::<Vec<_>>()
                    .join(&0)
                    .into(),
                present,
            });
        }
    }
}

/// `read` are the sources and headers that clang reported. With `may_assemble`, no check of the IR
/// has ruled out assembly that includes a file.
pub(crate) fn gather(
    folder: &Path,
    inputs: &Inputs,
    read: &BTreeSet<PathBuf>,
    start: Start,
    may_assemble: bool,
) -> Facts {
    let mut gathering = Gathering {
        folder,
        start,
        facts: Facts::default(),
    };
    inputs
        .opaque
        .iter()
        .for_each(|flag| gathering.spoil(format!("kfarm cannot tell which files {flag} leads to")));
    inputs
        .data
        .iter()
        .for_each(|file| drop(gathering.read(file)));
    let mut scan = |name: &Path, text: Option<&[u8]>| {
        let text = text.map_or_else(|| gathering.read(name), <[u8]>::to_vec);
        let found = Directives::of(&text);
        let assembles =
            (may_assemble && kfarm_ir::may_include_a_file(&text)).then_some(".incbin or .include");
        let reads_more = found.embeds().then_some("#embed").or(assembles);
        gathering.facts.is_doubtful |= reads_more.is_some();
        if let Some(word) = reads_more.or(directives::unrepeatable(&text)) {
            gathering.spoil(format!("{} uses {word}", name.display()));
        }
        found
    };
    let sources = read.iter().filter(|file| !inputs.data.contains(*file));
    let mut files: Vec<(&Path, Directives)> = sources
        .map(|file| (file.parent().unwrap_or(file), scan(file, None)))
        .collect();
    files.push((
        Path::new(""),
        scan(Path::new("the command line"), Some(&inputs.prelude)),
    ));

    let asked = directives::asked_about(&files.iter().map(|(_, found)| found).collect::<Vec<_>>());
    let asked = asked.inspect_err(|line| {
        gathering.spoil(format!(
            "kfarm cannot tell which header this asks about: {line}"
        ))
    });
    gathering.facts.is_doubtful |= asked.is_err();
    let asked = asked.unwrap_or_default();
    let included: Vec<(&Path, (Vec<Header>, bool))> = files
        .iter()
        .map(|(beside, found)| (*beside, found.included()))
        .collect();
    // A header that was included through a macro had one of these names.
    let under = |place: &'_ Path| {
        read.iter()
            .filter_map(|file| file.strip_prefix(place).ok())
            .collect::<Vec<_>>()
    };
    let mut names: BTreeSet<&Path> = inputs
        .folders
        .iter()
        .flat_map(|place| under(place))
        .collect();
    let mut wanted = BTreeSet::new();
    for (beside, (headers, has_computed)) in &included {
        let quoted = headers
            .iter()
            .chain(&asked)
            .filter(|header| header.is_quoted)
            .map(|header| path_of(&header.name));
        wanted.extend(
            quoted
                .chain(names.iter().copied().filter(|_| *has_computed))
                .map(|name| (*beside, name)),
        );
    }
    names.extend(
        included
            .iter()
            .flat_map(|(_, (headers, _))| headers)
            .chain(&asked)
            .map(|header| path_of(&header.name)),
    );
    wanted.extend(
        inputs
            .folders
            .iter()
            .flat_map(|place| names.iter().map(move |name| (place.as_path(), *name))),
    );
    gathering.check_folders(read);
    gathering.look_for(&wanted, read);
    gathering.facts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn facts_stop_holding_exactly_where_the_compile_could_differ() {
        let holds_after = |file: &str| {
            let folder = tempfile::tempdir().unwrap();
            let write = |name: &str, text: &str| {
                let path = folder.path().join(name);
                std::fs::create_dir_all(path.parent().unwrap())
                    .and_then(|()| std::fs::write(path, text))
                    .unwrap();
            };
            write(
                "src/a.c",
                "#if __has_include(<sub/maybe.h>)\n#include \"b.h\"\n#include <c.h>\n",
            );
            ["late/b.h", "late/c.h", "early/other.h"]
                .iter()
                .for_each(|name| write(name, ""));
            // Enough names that a folder is read, and not asked about each.
            write(
                "late/c.h",
                &(0..100)
                    .map(|number| format!("#include <{number}.h>\n"))
                    .collect::<String>(),
            );
            let inputs = Inputs {
                folders: ["unborn", "early", "late"].map(Into::into).into(),
                ..Inputs::default()
            };
            let read = ["src/a.c", "late/b.h", "late/c.h"].map(Into::into).into();
            std::thread::sleep(std::time::Duration::from_millis(15));
            let facts = gather(
                folder.path(),
                &inputs,
                &read,
                Start::now(folder.path()),
                true,
            );
            write(file, "new");
            crate::facts::check::changes(&facts, folder.path())
                .next()
                .is_none()
        };
        assert!(
            ["early/unrelated.h", "src/c.h", "b.h"]
                .into_iter()
                .all(holds_after)
        );
        for file in [
            "late/b.h",
            "early/b.h",
            "src/b.h",
            "late/sub/maybe.h",
            "unborn/c.h",
            "early/77.h",
        ] {
            assert!(!holds_after(file), "{file}");
        }
    }
}
