//! Notes each path that the tools use, and what was there at that moment.

use crate::files::{digest_of, examine, link_at};
use crate::places::{self, Place};
use crate::scope::{Scope, Subject};
use crate::stamp::FileStamp;
use crate::start::Start;
use crate::uncached::Cause;
use crate::{folders, programs};
use kfarm_proto::Digest;
use kfarm_watch::{Call, Event};
use prost::bytes::Bytes;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

const SET_ID_BITS: u32 = 0o6000;

/// What the tools asked about one path.
#[derive(Clone, Default)]
pub(crate) struct Look {
    /// What was there at the first look, with links followed.
    pub found: Option<Metadata>,
    pub error: i32,
    /// The number of the first event that read the contents.
    pub first_read: Option<usize>,
    pub first_read_at: Option<Instant>,
    /// The contents count, since the tools read them or asked for their size and time.
    pub needs_contents: bool,
    /// The tools asked which file or folder it is, and not only whether it is a link.
    pub needs_identity: bool,
    /// The contents, for a file so fresh that its times would not show another change.
    pub fresh_digest: Option<Digest>,
    /// Where the link led, if the tools asked. It is empty if there was no link.
    pub link: Option<Bytes>,
    pub listing: Option<Digest>,
    /// The file is a program or one of its libraries.
    pub is_code: bool,
    pub is_library: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Overwrite,
    Modify,
    Replace,
    Remove,
}

/// The tools' first change to one path.
pub(crate) struct Change {
    pub path: PathBuf,
    pub way: Way,
    pub event: usize,
    pub existed: bool,
}

pub(crate) struct Record {
    pub scope: Scope,
    pub start: Start,
    /// The keys are strings, since those hash far quicker than paths.
    pub looks: HashMap<OsString, Look>,
    pub changes: Vec<Change>,
    /// The real path and the words of each program that was started.
    pub started: Vec<(PathBuf, Vec<OsString>)>,
    pub flaw: Option<(Cause, String)>,
    pub reads_cpu: bool,
    /// flang reads the clock whenever it preprocesses, so only text can show whether it used it.
    pub flang_read_clock: bool,
    pub has_moved: bool,
    pub has_set_id_program: bool,
    /// The program that made the latest call.
    pub last_program: PathBuf,
    events: usize,
    time_zones: Vec<String>,
}

impl Record {
    pub fn new(scope: Scope) -> Self {
        Self {
            start: Start::now(&scope.reach(Path::new(""))),
            scope,
            looks: HashMap::new(),
            changes: Vec::new(),
            started: Vec::new(),
            flaw: None,
            reads_cpu: false,
            flang_read_clock: false,
            has_moved: false,
            has_set_id_program: false,
            last_program: PathBuf::new(),
            events: 0,
            time_zones: places::time_zone_places(),
        }
    }

    /// Keeps the first flaw, unless a later one is worse.
    pub fn spoil(&mut self, cause: Cause, message: String) {
        if self
            .flaw
            .as_ref()
            .is_none_or(|(first, _)| !first.casts_doubt() && cause.casts_doubt())
        {
            self.flaw = Some((cause, message));
        }
    }

    pub fn note(&mut self, event: Event<'_>) {
        self.events += 1;
        let has_own_key = self.scope.subject == Subject::Frontends;
        if let Some(program) = event
            .program
            .filter(|program| program.as_os_str() != self.last_program.as_os_str())
        {
            self.last_program = program.to_owned();
            if !has_own_key && let Some(look) = self.read(program) {
                look.is_code = true;
            }
        }
        if has_own_key && (event.by_loader || matches!(event.call, Call::Execute(..))) {
            return;
        }
        match event.call {
            Call::Read(path) => {
                if let Some(look) = self.read(&path) {
                    look.is_code |= event.by_loader;
                    look.is_library |= event.by_loader;
                }
            }
            Call::Stat(path) => self.stat(&path),
            Call::Test(path) => {
                if let Some(look) = self.look(&path) {
                    look.needs_identity = true;
                }
            }
            Call::ReadLink(path) => self.read_link(&path),
            Call::List(path) => self.list(&path),
            Call::Execute(path, words) => self.execute(&path, words),
            Call::Overwrite(path) => self.change(path, Way::Overwrite),
            Call::Modify(path) => self.change(path, Way::Modify),
            Call::Replace(path) => self.change(path, Way::Replace),
            Call::Remove(path) => self.change(path, Way::Remove),
            Call::ChangeFolder => self.has_moved = true,
            Call::Connect(Some(socket)) if places::is_name_service(&socket) => {}
            Call::Connect(_) => self.spoil_by_program(Cause::Unseen, "talked to another program"),
            Call::Unseen(what) => self.spoil_by_program(Cause::Unseen, what),
        }
    }

    fn spoil_by_program(&mut self, cause: Cause, what: &str) {
        let name = self.last_program.file_name().unwrap_or("a tool".as_ref());
        self.spoil(cause, format!("{} {what}", name.display()));
    }

    /// Returns `None` for a path that is no input.
    fn look(&mut self, path: &Path) -> Option<&mut Look> {
        let key = path.as_os_str();
        if self.scope.is_behind_view(path) {
            self.spoil_by_program(Cause::Unseen, "used a path of the agent's own");
        }
        if !self.looks.contains_key(key) {
            if key.is_empty()
                || self.scope.in_key.contains(key)
                || self.scope.is_temporary(path)
                || Place::of(path, &self.time_zones) != Place::Ordinary
            {
                return None;
            }
            let (found, error) = examine(&self.scope.reach(path));
            self.looks.insert(
                key.to_owned(),
                Look {
                    found,
                    error,
                    ..Look::default()
                },
            );
        }
        self.looks.get_mut(key)
    }

    fn read(&mut self, path: &Path) -> Option<&mut Look> {
        let event = self.events;
        let reached = self.scope.reach(path);
        match Place::of(path, &self.time_zones) {
            Place::Ordinary | Place::Harmless => {}
            Place::Cpu => self.reads_cpu = true,
            Place::TimeZone => self.read_clock(),
            Place::Descriptor => {
                self.spoil_by_program(Cause::Stream, &format!("read {}", path.display()))
            }
            Place::Kernel if !reached.exists() => {}
            Place::Kernel => {
                self.spoil_by_program(Cause::Unseen, &format!("read {}", path.display()))
            }
        }
        let start = self.start;
        let look = self.look(path)?;
        look.first_read.get_or_insert(event);
        look.first_read_at.get_or_insert_with(Instant::now);
        want_contents(look, &reached, start);
        Some(look)
    }

    fn read_clock(&mut self) {
        if programs::is_flang(&self.last_program) {
            self.flang_read_clock = true;
        } else if !programs::is_cuda_part(&self.last_program) {
            self.spoil_by_program(
                Cause::Clock,
                "read the clock, as it does for __DATE__ and __TIME__",
            );
        }
    }

    /// A compiler checks a precompiled header against the size and the time of each file in it, and
    /// never reads those files.
    fn stat(&mut self, path: &Path) {
        let is_driver = self.scope.subject == Subject::Driver;
        let reached = self.scope.reach(path);
        let start = self.start;
        let Some(look) = self.look(path) else { return };
        look.needs_identity = true;
        if !is_driver {
            want_contents(look, &reached, start);
        }
    }

    fn read_link(&mut self, path: &Path) {
        if self.look(path).is_some_and(|look| look.link.is_none()) {
            let link = link_at(&self.scope.reach(path));
            if let Some(look) = self.look(path) {
                look.link = Some(link);
            }
        }
    }

    fn list(&mut self, path: &Path) {
        let reached = self.scope.reach(path);
        if let Some(look) = self.look(path)
            && look.listing.is_none()
            && look.found.as_ref().is_some_and(Metadata::is_dir)
        {
            look.listing = folders::listing(&reached);
        }
    }

    fn execute(&mut self, path: &Path, words: Vec<OsString>) {
        let reached = self.scope.reach(path);
        let Some(look) = self.read(path) else { return };
        look.is_code = true;
        let Some(mode) = look.found.as_ref().map(Metadata::mode) else {
            return;
        };
        self.has_set_id_program |= mode & SET_ID_BITS != 0;
        self.reads_cpu |= words
            .iter()
            .any(|word| crate::text_signs::names_this_cpu(word.as_encoded_bytes()));
        self.started
            .push((reached.canonicalize().unwrap_or(reached), words));
    }

    fn change(&mut self, path: PathBuf, way: Way) {
        if self.scope.is_temporary(&path) {
            return;
        }
        match Place::of(&path, &self.time_zones) {
            Place::Harmless => {}
            Place::Ordinary => {
                let existed = self.scope.reach(&path).symlink_metadata().is_ok();
                // For `-MJ`, clang removes the file if it finds one, and then opens it for
                // appending.
                let was_sought = self
                    .looks
                    .get(path.as_os_str())
                    .is_some_and(|look| look.link.is_some());
                let is_new = way == Way::Modify
                    && !existed
                    && was_sought
                    && programs::is_clang(&self.last_program);
                let way = if is_new { Way::Replace } else { way };
                self.changes.push(Change {
                    path,
                    way,
                    event: self.events,
                    existed,
                });
            }
            _ => self.spoil_by_program(Cause::SideEffect, &format!("wrote to {}", path.display())),
        }
    }
}

fn want_contents(look: &mut Look, path: &Path, start: Start) {
    look.needs_identity = true;
    if std::mem::replace(&mut look.needs_contents, true) {
        return;
    }
    if look
        .found
        .as_ref()
        .is_some_and(|found| found.is_file() && !start.is_after(found))
    {
        look.fresh_digest = digest_of(path);
    }
}

impl Look {
    /// Whether `now` is what the tools found.
    pub fn is_unchanged(&self, now: &Metadata) -> bool {
        self.found.as_ref().map(FileStamp::of) == Some(FileStamp::of(now))
    }
}
