//! Checks the facts of a run against the files as they are now.

use crate::file_digests::{LARGE_FILE_BYTES, file_digest};
use crate::files::{contents, examine, link_at, open, path_of, presence, proof};
use crate::machine::Variables;
use crate::twins::Twins;
use crate::{folders, machine, searches};
use kfarm_cache::DiskCache;
use kfarm_compiler::comments;
use kfarm_proto::{Digest, Facts, FileFact, FolderFact, Presence, Probe};
use kfarm_telemetry::OrLog;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The device and the inode, each cut to 32 bits as in a kernel's name.
pub(crate) fn inode(file: &Metadata) -> u64 {
    file.dev() << 32 | u64::from(file.ino() as u32)
}

struct Checking<'a> {
    cache: Option<&'a DiskCache>,
    twins: Twins,
    changes: Vec<String>,
}

/// Describes up to about `limit` facts that no longer hold.
pub(crate) async fn changes(facts: &Facts, cache: Option<&DiskCache>, limit: usize) -> Vec<String> {
    let mut checking = Checking {
        cache,
        twins: Twins::default(),
        changes: changes_of_machine(facts),
    };
    for fact in &facts.files {
        if checking.changes.len() >= limit {
            return checking.changes;
        }
        checking.check_file(fact).await;
    }
    for probe in &facts.probes {
        if let Some(found) = checking.check_probe(probe).filter(Metadata::is_dir) {
            checking.twins.add(&found);
        }
    }
    for fact in &facts.folders {
        checking.check_folder(fact);
    }
    let Checking {
        twins, mut changes, ..
    } = checking;
    if changes.is_empty() && twins.pattern() != facts.twins {
        changes.push(
            "two paths that led to one file now lead to two, or the other way round".to_owned(),
        );
    }
    changes.dedup();
    changes.truncate(limit);
    changes
}

fn changes_of_machine(facts: &Facts) -> Vec<String> {
    let mut changes = Vec::from_iter(facts.searches.iter().filter_map(searches::change));
    for fact in &facts.variables {
        let name = path_of(&fact.name);
        if Variables::Own.digest(name.as_os_str()) != fact.value {
            changes.push(format!("the variable {} changed", name.display()));
        }
    }
    if facts
        .environment
        .as_ref()
        .is_some_and(|then| *then != machine::environment())
    {
        changes.push(format!(
            "the environment changed, and {} may read any variable",
            facts.environment_reader
        ));
    }
    if facts.cpu.is_some() && facts.cpu != machine::cpu() {
        changes.push("the code is for another CPU than this one".to_owned());
    }
    if facts
        .terminal
        .as_ref()
        .is_some_and(|then| *then != machine::terminal())
    {
        changes.push("the messages are for another terminal".to_owned());
    }
    if facts
        .locale
        .as_ref()
        .is_some_and(|then| *then != Variables::Own.locale())
    {
        changes.push("the messages are for another locale".to_owned());
    }
    let then = path_of(&facts.working_folder);
    if !facts.working_folder.is_empty() && !std::env::current_dir().is_ok_and(|now| now == then) {
        changes.push(format!("the outputs name the folder {}", then.display()));
    }
    changes
}

impl Checking<'_> {
    fn note(&mut self, path: &Path, change: &str) {
        let path = path
            .strip_prefix(".")
            .ok()
            .filter(|rest| !rest.as_os_str().is_empty())
            .unwrap_or(path);
        self.changes.push(format!("{} {change}", path.display()));
    }

    async fn check_file(&mut self, fact: &FileFact) {
        let name = path_of(&fact.path);
        let path = Path::new(".").join(name);
        let Some((file, metadata)) = open(&path) else {
            return self.note(name, "is gone");
        };

        let now = match proof(&metadata) {
            Some(stamp) if stamp == fact.stamp => fact.digest.clone(),
            _ => self.fitting_contents(fact, &file, &metadata).await,
        };
        if now.is_none() {
            self.note(name, "changed");
        } else if ![0, inode(&metadata)].contains(&fact.inode) {
            return self.note(
                name,
                "has another inode, which the names of its kernels hold",
            );
        }
        self.twins.add_file(fact, now, &metadata);
    }

    /// The digest of the file, if the fact holds for it.
    async fn fitting_contents(
        &self,
        fact: &FileFact,
        file: &File,
        metadata: &Metadata,
    ) -> Option<Digest> {
        if fact.code.is_none() && fact.digest.as_ref()?.size != metadata.len() {
            return None;
        }
        if fact.code.is_none() && metadata.len() >= LARGE_FILE_BYTES {
            let now = file_digest(self.cache, path_of(&fact.path)).await;
            return now
                .or_log("cannot read an input")
                .filter(|now| fact.digest.as_ref() == Some(now));
        }
        let text = contents(file, metadata)?;
        let now = Some(Digest::of(&text));
        let is_reworded = || fact.code.is_some() && comments::code_digest(&text) == fact.code;
        if now == fact.digest || is_reworded() {
            now
        } else {
            None
        }
    }

    /// Returns what is at the probe's path.
    fn check_probe(&mut self, probe: &Probe) -> Option<Metadata> {
        let name = path_of(&probe.path);
        let path = Path::new(".").join(name);
        let (found, error) = examine(&path);
        match (probe.presence(), presence(found.as_ref())) {
            (then, now) if then == now => {
                if error != probe.error {
                    self.note(name, "is out of reach in another way than before");
                } else if probe
                    .link
                    .as_ref()
                    .is_some_and(|then| *then != link_at(&path))
                {
                    self.note(name, "is another link than before, or no link");
                }
            }
            (Presence::Missing, _) | (_, Presence::File) => self.note(name, APPEARED),
            _ => self.note(name, "is gone from where the compiler looks"),
        }
        found
    }

    fn check_folder(&mut self, fact: &FolderFact) {
        let name = path_of(&fact.folder);
        let path = Path::new(".").join(name);
        // On NFS this may come from a cache, but so would the compiler's own look for a missing name.
        if path
            .metadata()
            .is_ok_and(|now| proof(&now) == Some(fact.stamp))
        {
            return;
        }
        if fact.listing.is_some() && fact.listing != folders::listing(&path) {
            self.note(name, "has other entries than when the compiler listed it");
        }
        let absent = fact
            .absent
            .split(|&byte| byte == 0)
            .filter(|entry| !entry.is_empty());
        for entry in folders::present(&path, absent.collect()) {
            self.note(&name.join(path_of(entry)), APPEARED);
        }
        for probe in &fact.present {
            self.check_probe(probe);
        }
    }
}

const APPEARED: &str = "has appeared where the compiler looks";
