//! Turns the record of a run that has ended into facts that any machine can check.

use crate::file_digests::{LARGE_FILE_BYTES, file_digest};
use crate::files::{bytes_of, contents, is_absent, open, presence, proof};
use crate::look::{Look, Who};
use crate::record::Record;
use crate::routes::Routes;
use crate::scope::Subject;
use crate::twins::Twins;
use crate::uncached::Cause;
use crate::{machine, places, searches, text_signs, variables};
use kfarm_cache::DiskCache;
use kfarm_compiler::{comments, families, gcc, program};
use kfarm_proto::{Digest, Facts, FileFact, FolderFact, Presence, Probe};
use kfarm_telemetry::OrLog;
use prost::bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// A larger file is data or a precompiled header, and is not searched for text.
const MAX_TEXT_BYTES: u64 = 16 << 20;

#[derive(Default)]
struct Entries {
    absent: BTreeSet<Vec<u8>>,
    present: Vec<Probe>,
    listing: Option<Digest>,
}

struct Gathering<'a> {
    record: &'a mut Record,
    cache: Option<&'a DiskCache>,
    files: Vec<(FileFact, Metadata)>,
    probes: BTreeMap<PathBuf, (Probe, Option<Metadata>)>,
    folders: BTreeMap<PathBuf, Entries>,
    is_folder: HashMap<PathBuf, bool>,
    routes: Routes,
    /// The folders that variables name, each of which answers for itself.
    named_folders: &'a [PathBuf],
    /// Nothing so far speaks against `FileFact::code`.
    overlooks_comments: bool,
    /// How often each device and inode was opened, by any path.
    opens: HashMap<(u64, u64), u32>,
}

pub(crate) async fn gather(record: &mut Record, cache: Option<&DiskCache>) -> Facts {
    let mut looks = looks_by_portable_path(record);
    let mut of_variables = Facts::default();
    variables::add(&mut of_variables, record, &looks);
    let values = Vec::from_iter(variables::values(&of_variables, &record.scope.variables));
    let words = record
        .started
        .iter()
        .flat_map(|(_, words)| words.iter().skip(1));
    let texts = Vec::from_iter(words.chain(&values).map(AsRef::as_ref));
    for (path, _) in searches::take_covered(&mut looks, &of_variables.searches, &texts) {
        if path.is_file() {
            record.spoil(
                Cause::Changed,
                format!("{} appeared during the compile", path.display()),
            );
        }
    }

    let has_locale = record.scope.subject.is_whole_compile() && of_variables.environment.is_none();
    let of_locale = Vec::from_iter(
        looks.extract_if(.., |(path, _)| has_locale && places::is_of_a_locale(path)),
    );
    let named_folders = variables::folders(&of_variables, &record.scope.variables);
    let of_files = Gathering::run(record, cache, &named_folders, &looks).await;
    let mut facts = Facts {
        files: of_files.files,
        folders: of_files.folders,
        probes: of_files.probes,
        twins: of_files.twins,
        ..of_variables
    };
    if has_locale {
        facts.parts.push(Facts {
            locale: Some(record.scope.variables.locale()),
            ..Gathering::run(record, cache, &[], &of_locale).await
        });
    }
    if record.reads_cpu && record.scope.subject != Subject::Frontends {
        facts.cpu = machine::cpu();
    }
    if let Some((cause, message)) = record.flaw.take() {
        let uncached = cause.because(message);
        facts.unrepeatable = uncached.message;
        facts.unrepeatable_code = uncached.code;
        facts.is_doubtful = cause.casts_doubt();
    }
    facts
}

/// The looks, sorted, under the paths that mean the same in another copy of the base folder.
fn looks_by_portable_path(record: &mut Record) -> Vec<(PathBuf, Box<Look>)> {
    let scope = &record.scope;
    // Tools look at each folder above their own to make paths absolute, and such a folder can only
    // exist.
    let mut own_folders = Vec::from_iter(scope.scratch.clone());
    own_folders.extend(
        fs_err::canonicalize(scope.reach(Path::new(""))).or_log("cannot find the working folder"),
    );
    own_folders.extend(scope.variables.get("PWD").map(PathBuf::from));
    own_folders.push(scope.folder.clone());

    let working_folder = std::path::absolute(&scope.folder).unwrap_or_default();
    let has_relative_input = record.looks.iter().any(|(path, look)| {
        look.opens > 0 && look.found.is_some() && Path::new(path).is_relative()
    });

    let installation = record
        .started
        .first()
        .and_then(|(compiler, _)| program::installation_of(compiler));
    let installation = installation.filter(|prefix| !working_folder.starts_with(prefix));

    let mut looks = Vec::with_capacity(record.looks.len());
    for (path, look) in record.looks.drain() {
        let mut path = PathBuf::from(path);
        // GCC makes the paths of its source and its output absolute, only to tell whether they are one.
        let is_only_resolved =
            scope.subject.is_whole_compile() && !look.needs_identity && look.listing.is_none();
        if is_only_resolved
            && has_relative_input
            && scope.base.is_none()
            && let Ok(relative) = path.strip_prefix(&working_folder)
            && installation.is_none_or(|prefix| !path.starts_with(prefix))
        {
            path = Path::new(".").join(relative);
        }
        let is_above = path.is_absolute()
            && look.found.is_some()
            && own_folders.iter().any(|own| own.starts_with(&path));
        if is_above && look.listing.is_none() {
            continue;
        }
        // An agent's result is for all clients, so one client's word on its base folder must not hide a look.
        let base = scope
            .base
            .as_ref()
            .filter(|_| scope.subject != Subject::Parts || is_only_resolved);
        match base.and_then(|base| base.relative(&path)) {
            None => looks.push((path, look)),
            // The absolute path may come from a source's text, and be read in every copy.
            Some(relative) if look.first_read.is_some() => {
                looks.extend([(relative, look.clone()), (path, look)])
            }
            Some(relative) => looks.push((relative, look)),
        }
    }
    looks.sort_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
    looks
}

/// The folder that has an entry for the path, with the entry's name.
fn split(path: &Path) -> Option<(&Path, &[u8])> {
    // Such an end means "if this is a folder", which the entry alone does not settle.
    let bytes = path.as_os_str().as_bytes();
    if bytes.ends_with(b"/") || bytes.ends_with(b"/.") {
        return None;
    }
    let Component::Normal(name) = path.components().next_back()? else {
        return None;
    };
    Some((path.parent()?, name.as_bytes()))
}

/// Whether all that ran is known, and took no checksum of a text from a precompiled header.
fn overlooks_comments(record: &Record, looks: &[(PathBuf, Box<Look>)]) -> bool {
    let mut compilers = record
        .started
        .iter()
        .filter(|(program, _)| families::is_cc1(program));
    let is_precompiled = |(path, look): &(PathBuf, Box<Look>)| {
        look.found.is_some() && path.extension().is_some_and(|end| end == "gch")
    };
    record.scope.opens_as_source > 0
        && families::first_unknown(&record.started).is_none()
        && compilers.all(|(_, words)| gcc::overlooks_comments(words))
        && !looks.iter().any(is_precompiled)
}

impl<'a> Gathering<'a> {
    async fn run(
        record: &'a mut Record,
        cache: Option<&'a DiskCache>,
        named_folders: &'a [PathBuf],
        looks: &[(PathBuf, Box<Look>)],
    ) -> Facts {
        let mut gathering = Self {
            routes: Routes::new(record.start),
            overlooks_comments: overlooks_comments(record, looks),
            record,
            cache,
            named_folders,
            files: Vec::new(),
            probes: BTreeMap::new(),
            folders: BTreeMap::new(),
            is_folder: HashMap::new(),
            opens: HashMap::new(),
        };
        for (_, look) in looks {
            if let Some(found) = look.found.as_ref().filter(|_| look.opens > 0) {
                *gathering
                    .opens
                    .entry((found.dev(), found.ino()))
                    .or_default() += look.opens;
            }
        }
        for (path, look) in looks {
            gathering.add(path, look).await;
        }
        gathering.into_facts()
    }

    fn note_change(&mut self, path: &Path) {
        self.record.spoil(
            Cause::Changed,
            format!("{} changed during the compile", path.display()),
        );
    }

    async fn add(&mut self, path: &Path, look: &Look) {
        // The driver's other libraries are large, and no part of any key. One that would hide them still counts.
        if look.is_library
            && look.found.is_some()
            && !look.is_added
            && self.record.scope.subject == Subject::Driver
        {
            return;
        }
        // What is missing has no entry that could have been swapped, unless that is a link which leads nowhere.
        let route = path
            .parent()
            .filter(|_| look.found.is_none())
            .unwrap_or(path);
        if look.has_changed || self.routes.has_changed(&self.record.scope.reach(route)) {
            self.note_change(path);
        }
        let is_read = look.first_read.is_some();
        match &look.found {
            None => return self.add_missing(path, look),
            Some(found) if found.is_file() && look.needs_contents => {
                match self.read(path, look).await {
                    Some(fact) => self.files.push(fact),
                    None if is_read => self.note_change(path),
                    None => self.add_probe(path, look),
                }
            }
            Some(found) if is_read && !found.is_dir() => {
                self.record.spoil(
                    Cause::Stream,
                    format!("{} is no regular file", path.display()),
                );
            }
            Some(found) if look.needs_identity && found.is_dir() => self.add_probe(path, look),
            Some(_) => return self.add_entry(path, look),
        }
        if look.link.is_some() || look.listing.is_some() {
            self.add_entry(path, look);
        }
    }

    /// Returns `None` if the file cannot be read.
    async fn read(&mut self, path: &Path, look: &Look) -> Option<(FileFact, Metadata)> {
        let reached = self.record.scope.reach(path);
        let (file, metadata) = open(&reached)?;
        let is_large = metadata.len()
            >= if look.is_code {
                LARGE_FILE_BYTES
            } else {
                MAX_TEXT_BYTES
            };
        self.overlooks_comments &= !is_large || look.opened_by != Who::Preprocessor;
        let mut fact = FileFact {
            path: bytes_of(path),
            ..FileFact::default()
        };
        fact.digest = Some(
            if is_large || (look.first_read.is_none() && metadata.len() >= LARGE_FILE_BYTES) {
                file_digest(self.cache, &reached)
                    .await
                    .or_log("cannot read an input")?
            } else {
                let text = contents(&file, &metadata)?;
                if !look.is_code {
                    self.search_text(path, &text, &mut fact);
                    fact.code = self.code_of(path, look, &text);
                }
                Digest::of(&text)
            },
        );

        // The times are taken again, since the file may have changed while it was hashed.
        let after = file.metadata().or_log("cannot examine an input")?;
        if !look.is_unchanged(&after)
            || look.fresh_digest.is_some() && look.fresh_digest != fact.digest
        {
            self.note_change(path);
        }
        if self.record.start.is_after(&metadata) {
            fact.stamp = proof(&metadata).unwrap_or(0);
        }
        Some((fact, metadata))
    }

    /// The system's headers seldom change, and are most of the text.
    fn code_of(&mut self, path: &Path, look: &Look, text: &[u8]) -> Option<Digest> {
        self.overlooks_comments = self.overlooks_comments && !comments::are_heeded_after(text);
        let opens = self.opens.get(
            &look
                .found
                .as_ref()
                .map(|found| (found.dev(), found.ino()))?,
        )?;
        let is_source =
            look.opened_by == Who::Preprocessor && *opens <= self.record.scope.opens_as_source;
        (self.overlooks_comments && is_source && !path.starts_with("/usr"))
            .then(|| comments::code_digest(text))?
    }

    fn search_text(&mut self, path: &Path, text: &[u8], fact: &mut FileFact) {
        if self.record.scope.subject.is_whole_compile() {
            self.record.reads_cpu |= families::names_this_cpu(text);
            fact.is_compared_by_time = true;
        }
        if families::compares_times(text) {
            self.record.spoil(
                Cause::FileTimes,
                format!("{} uses #pragma GCC dependency", path.display()),
            );
        }
        if self.record.may_use_clock && text_signs::names_the_clock(text) {
            self.record.spoil(
                Cause::Clock,
                format!("{} names __DATE__ or __TIME__", path.display()),
            );
        }
    }

    fn is_folder(&mut self, path: &Path) -> bool {
        if let Some(&known) = self.is_folder.get(path) {
            return known;
        }
        let is_folder = self.record.scope.reach(path).is_dir();
        self.is_folder.insert(path.to_owned(), is_folder);
        is_folder
    }

    /// One missing folder answers for every path in it.
    fn add_missing(&mut self, path: &Path, look: &Look) {
        let mut missing = path;
        while let Some((folder, name)) = split(missing) {
            if self
                .named_folders
                .iter()
                .any(|named| named == missing || named.parent() == Some(missing))
                && is_absent(&self.record.scope.reach(missing))
            {
                let link = Some(Bytes::new());
                return self.add_probe(
                    missing,
                    &Look {
                        link,
                        ..Look::default()
                    },
                );
            } else if !self.is_folder(folder) {
                missing = folder;
            } else if look.error == 0 && is_absent(&self.record.scope.reach(missing)) {
                self.folders
                    .entry(folder.to_owned())
                    .or_default()
                    .absent
                    .insert(name.to_vec());
                return;
            } else {
                break;
            }
        }
        // A link that leads nowhere, a file in a folder's place, or something that has appeared.
        if self.routes.has_changed(&self.record.scope.reach(path)) {
            self.note_change(path);
        }
        self.add_probe(path, look);
    }

    /// The fact for a path, if what the tools found is still there.
    fn probe(&mut self, path: &Path, look: &Look) -> (Probe, Option<Metadata>) {
        let now = self.record.scope.reach(path).metadata().ok();
        let then = presence(look.found.as_deref());
        if presence(now.as_ref()) != then {
            self.note_change(path);
        }
        (
            Probe {
                path: bytes_of(path),
                presence: then.into(),
                link: look.link.clone(),
                error: look.error,
            },
            now,
        )
    }

    fn add_probe(&mut self, path: &Path, look: &Look) {
        let probe = self.probe(path, look);
        self.probes.insert(path.to_owned(), probe);
    }

    /// An entry that is no link cannot change unless its folder does.
    fn add_entry(&mut self, path: &Path, look: &Look) {
        if look.listing.is_some() {
            self.folders.entry(path.to_owned()).or_default().listing = look.listing.clone();
        }
        match split(path) {
            Some((folder, _)) if !self.record.scope.reach(path).is_symlink() => {
                let (probe, _) = self.probe(path, look);
                if probe.link.as_ref().is_some_and(|link| !link.is_empty()) {
                    self.note_change(path);
                }
                self.folders
                    .entry(folder.to_owned())
                    .or_default()
                    .present
                    .push(probe);
            }
            _ => self.add_probe(path, look),
        }
    }

    fn into_facts(self) -> Facts {
        let mut facts = Facts::default();
        let mut twins = Twins::default();
        for (mut fact, metadata) in self.files {
            fact.code.take_if(|_| !self.overlooks_comments);
            twins.add_file(&fact, fact.digest.clone(), &metadata);
            facts.files.push(fact);
        }
        for (probe, found) in self.probes.into_values() {
            if let (Presence::Folder, Some(found)) = (probe.presence(), found) {
                twins.add(&found);
            }
            facts.probes.push(probe);
        }
        facts.twins = twins.pattern().into();

        for (folder, entries) in self.folders {
            // This comes after the looks, so it is of the folder that they saw only if that folder
            // has not changed since the start.
            let now = self.record.scope.reach(&folder).metadata().ok();
            let settled =
                now.filter(|now| self.record.start.is_after(now) && !places::is_kernels(now));
            facts.folders.push(FolderFact {
                folder: bytes_of(folder),
                absent: Vec::from_iter(entries.absent).join(&0).into(),
                present: entries.present,
                stamp: settled.as_ref().and_then(proof).unwrap_or(0),
                listing: entries.listing,
            });
        }
        facts
    }
}
