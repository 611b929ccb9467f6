//! Notes each path that the tools use, and what was there at that moment.

use crate::clock::{self, TimeZones};
use crate::copies::{Copies, is_in_file};
use crate::files::examine;
use crate::folders;
use crate::look::{Look, Who, want_contents};
use crate::places::{self, Place};
use crate::scope::{Scope, Subject};
use crate::start::Start;
use crate::uncached::Cause;
use bstr::ByteSlice;
use kfarm_compiler::families::{self, Clock};
use kfarm_compiler::gcc::modules;
use kfarm_process::Spool;
use kfarm_watch::{Answer, Call, Event, Found, Guide, Program};
use prost::bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::Metadata;

use std::path::{Path, PathBuf};

const READ_THE_CLOCK: &str = "read the clock, as it does for __DATE__ and __TIME__";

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
    pub looks: HashMap<OsString, Box<Look>>,
    pub changes: Vec<Change>,
    pub copies: Copies,
    /// The real path and the words of each program that was started.
    pub started: Vec<(PathBuf, Vec<OsString>)>,
    /// The real path of each program that made a call, and whether it shows the variables that it reads.
    pub programs: BTreeMap<PathBuf, bool>,
    pub variables: BTreeSet<OsString>,
    pub flaw: Option<(Cause, String)>,
    pub reads_cpu: bool,
    /// A program read the clock, and only text can show whether it used it.
    pub may_use_clock: bool,
    pub lacked_privileges: bool,
    /// The tools are known to see the same files as this process, and run under a filter.
    sees_the_same: bool,
    /// The program that made the latest call.
    last_program: PathBuf,
    /// The kind of that program, and what its call has found if that is over.
    who: Who,
    kind_of_program: Who,
    found: Found,
    /// These three are of the programs whose clock is `Clock::UsedUnlessFixed`.
    has_fixed_date: bool,
    has_read_zone: bool,
    local_times: usize,
    events: usize,
    time_zones: TimeZones,
}

impl Record {
    pub fn new(scope: Scope, has_filter: bool) -> Self {
        Self {
            start: Start::now(&scope.reach(Path::new(""))),
            has_fixed_date: scope.variables.get("SOURCE_DATE_EPOCH").is_some(),
            scope,
            looks: HashMap::new(),
            changes: Vec::new(),
            copies: Copies::default(),
            started: Vec::new(),
            programs: BTreeMap::new(),
            variables: BTreeSet::new(),
            flaw: None,
            reads_cpu: false,
            may_use_clock: false,
            lacked_privileges: false,
            sees_the_same: has_filter,
            last_program: PathBuf::new(),
            who: Who::Nobody,
            kind_of_program: Who::Nobody,
            found: Found::NotYet,

            has_read_zone: false,
            local_times: 0,
            events: 0,
            time_zones: TimeZones::new(),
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

    pub fn note(&mut self, event: Event<'_>) -> Answer {
        self.events += 1;
        if let Some(program) = event.program {
            self.note_program(program);
        }
        self.found = event.found;
        self.who = match &event.call {
            _ if event.by_loader => Who::Loader,
            Call::Execute(_, words) => {
                self.has_fixed_date |= words.iter().any(|word| word == "-source-date-epoch");
                Who::Driver
            }
            _ => self.kind_of_program,
        };
        if event.by_loader && self.scope.subject.has_tools_in_key() {
            return Answer::GoOn;
        }
        match event.call {
            Call::Read(path) => return self.open(&path, event.by_loader),
            Call::Overwrite(path) => return self.open_output(path, Way::Overwrite),
            Call::Create(path) => return self.open_output(path, Way::Replace),
            Call::Update(path) => return self.open_output(path, Way::Modify),
            Call::Stat(path) => self.stat(&path),
            Call::Test(path) => {
                if let Some(look) = self.look(&path) {
                    look.needs_identity = true;
                }
            }
            Call::ReadLink(path) => self.read_link(&path),
            Call::List(path) => self.list(&path),
            Call::Execute(path, words) => self.execute(&path, words),
            Call::Modify(path) => self.change(path, Way::Modify),
            Call::Rename { old, new } => self.rename(old, new),
            Call::Remove(path) => self.remove(path),
            Call::Opened(path) => _ = self.copies.of(&path),
            Call::Write {
                path,
                offset,
                bytes,
            } => self.copies.of(&path).write(offset, &bytes),
            Call::Resize(path, length) => self.copies.of(&path).resize(length),
            Call::ShowsVariables => {
                self.programs.insert(self.last_program.clone(), true);
                if families::is_known(&self.last_program) {
                    return Answer::Missing;
                }
            }
            Call::LocalTime if families::of(&self.last_program).clock == Clock::UsedUnlessFixed => {
                self.local_times += 1
            }
            Call::LocalTime => {}
            Call::Variable(name) => _ = self.variables.insert(name),
            Call::ChangeFolder => self.sees_the_same = false,
            Call::Connect(Some(socket)) if places::is_name_service(&socket) => {}
            Call::Connect(_) => self.spoil_by_program(Cause::Unseen, "talked to another program"),
            Call::LacksPrivileges => {
                self.lacked_privileges = true;
                self.spoil_by_program(Cause::Unseen, "needed rights that a watched program lacks");
            }
            Call::Unseen(what) => {
                self.sees_the_same = false;
                self.spoil_by_program(Cause::Unseen, what)
            }
        }
        Answer::GoOn
    }

    fn note_program(&mut self, program: &Program) {
        if program.path.as_os_str() == self.last_program.as_os_str() {
            return;
        }
        self.last_program.clone_from(&program.path);
        self.programs.entry(program.path.clone()).or_default();
        self.kind_of_program = match &program.path {
            path if self.scope.subject == Subject::Frontends || families::is_cc1(path) => {
                Who::Preprocessor
            }
            path if families::is_driver(path) || families::is_shell(path) => Who::Driver,
            _ => Who::Other,
        };
        if !self.scope.subject.has_tools_in_key() {
            self.add_code(&program.path);
        }
        if self.time_zones.are_hidden_by(program)
            && families::of(&program.path).clock != Clock::Unused
        {
            self.spoil_by_program(Cause::Clock, "may have read the clock, which this TZ hides");
        }
    }

    fn spoil_by_program(&mut self, cause: Cause, what: &str) {
        let name = self.last_program.file_name().unwrap_or("a tool".as_ref());
        self.spoil(cause, format!("{} {what}", name.display()));
    }

    fn is_in_key(&self, path: &Path) -> bool {
        self.scope.in_key.contains(path.as_os_str())
            && self
                .started
                .first()
                .is_some_and(|(first, _)| *first == self.last_program)
    }

    /// Returns `None` for a path that is no input.
    fn look(&mut self, path: &Path) -> Option<&mut Look> {
        let key = path.as_os_str();
        if self.scope.is_behind_view(path) {
            self.spoil_by_program(Cause::Unseen, "used a path of the agent's own");
        }
        if !self.looks.contains_key(key) {
            if key.is_empty()
                || self.is_in_key(path)
                || self.scope.is_temporary(path)
                || self.place_of(path) != Place::Ordinary
                || self.time_zones.has(path) && clock::is_time_zone(&self.scope.reach(path))
            {
                return None;
            }
            // The end of the run shows whether a file that was missing still is.
            let (found, error) = match self.found {
                Found::Nothing => (None, 0),
                _ => examine(&self.scope.reach(path)),
            };
            if found
                .as_ref()
                .is_some_and(|found| found.is_file() && places::is_kernels(found))
            {
                self.spoil_by_program(Cause::Unseen, &format!("read {}", path.display()));
                return None;
            }
            self.looks.insert(
                key.to_owned(),
                Box::new(Look {
                    found: found.map(Box::new),
                    error,
                    ..Look::default()
                }),
            );
        }
        let look = self.looks.get_mut(key)?;
        look.looked_by.add(self.who);
        look.has_changed |= match (self.found, &look.found) {
            (Found::NotYet, _) | (Found::Nothing, None) | (Found::NoLink, Some(_)) => false,
            (Found::Old, Some(found)) => !self.start.is_after(found),
            _ => true,
        };
        Some(look)
    }

    /// A file that is missing now stays so for this call, even if another job makes it meanwhile.
    fn open(&mut self, path: &Path, by_loader: bool) -> Answer {
        let reached = self.scope.reach(path);
        if let Some(copy) = self.copies.get(&reached) {
            if !is_in_file(copy, &reached) {
                self.spoil_output(path);
            }
            return Answer::GoOn;
        }
        let is_first = !self.looks.contains_key(path.as_os_str());
        let (may_answer, who, is_over) =
            (self.sees_the_same, self.who, self.found != Found::NotYet);
        let Some(look) = self.read(path) else {
            return Answer::GoOn;
        };
        look.is_code |= by_loader;
        look.is_library |= by_loader;
        look.opened_by.add(who);
        look.opens += 1;
        if !is_first && !is_over {
            let (now, _) = examine(&reached);
            look.has_changed |= match &now {
                Some(now) if now.is_dir() => !look.found.as_deref().is_some_and(Metadata::is_dir),
                Some(now) => !look.is_unchanged(now),
                None => look.found.is_some(),
            };
        }
        if may_answer && look.found.is_none() && look.error == 0 && !look.has_changed {
            Answer::Missing
        } else {
            Answer::GoOn
        }
    }

    pub fn spoil_output(&mut self, path: &Path) {
        let message = format!("{} is not as the compiler wrote it", path.display());
        self.spoil(Cause::OutputChanged, message);
    }

    fn read(&mut self, path: &Path) -> Option<&mut Look> {
        if self.scope.subject.is_whole_compile() && path == Path::new("/proc/self/environ") {
            self.programs.insert(self.last_program.clone(), false);
            return None;
        }
        let event = self.events;
        let reached = self.scope.reach(path);
        match self.place_of(path) {
            Place::Ordinary if self.time_zones.has(path) => self.read_clock(),
            Place::Ordinary | Place::Harmless => {}
            Place::Cpu => self.reads_cpu = true,
            Place::Descriptor => self.read_stream(path),
        }
        let start = self.start;
        let look = self.look(path)?;
        look.first_read.get_or_insert(event);

        want_contents(look, &reached, start);
        Some(look)
    }

    /// A view has no descriptors, no CPU and few devices.
    fn place_of(&self, path: &Path) -> Place {
        match Place::of(path) {
            Place::Descriptor | Place::Cpu if self.scope.view.is_some() => Place::Ordinary,
            Place::Harmless if path.starts_with("/dev") && !self.scope.lets_through(path) => {
                Place::Ordinary
            }
            place => place,
        }
    }

    fn read_stream(&mut self, path: &Path) {
        self.spoil_by_program(Cause::Stream, &format!("read {}", path.display()));
    }

    fn read_clock(&mut self) {
        match families::of(&self.last_program).clock {
            Clock::Unused => {}
            Clock::ShownByText => self.may_use_clock = true,
            Clock::UsedUnlessFixed if self.programs[&self.last_program] => {
                self.has_read_zone = true
            }
            Clock::Used | Clock::UsedUnlessFixed => {
                self.spoil_by_program(Cause::Clock, READ_THE_CLOCK)
            }
        }
    }

    /// Call this at the end, with the number of notes for people in which the outputs have the time.
    pub fn judge_clock(&mut self, notes: usize) {
        if self.local_times > notes || self.has_read_zone && !self.has_fixed_date && notes == 0 {
            self.spoil(Cause::Clock, format!("the compiler {READ_THE_CLOCK}"));
        }
    }

    /// A compiler checks a precompiled header against the size and the time of each file in it, and
    /// never reads those files.
    fn stat(&mut self, path: &Path) {
        if self.place_of(path) == Place::Descriptor {
            self.read_stream(path);
        }
        let is_driver = self.scope.subject == Subject::Driver;
        let reached = self.scope.reach(path);
        let start = self.start;
        let Some(look) = self.look(path) else { return };
        look.needs_identity = true;
        if !is_driver {
            want_contents(look, &reached, start);
        }
    }

    /// Clang asks for an open file's real path by its descriptor, also in a view.
    fn read_link(&mut self, path: &Path) {
        if Place::of(path) != Place::Descriptor
            && self.look(path).is_some_and(|look| look.link.is_none())
        {
            let link = match self.found {
                Found::NotYet => self.scope.link_at(path),
                _ => Bytes::new(),
            };
            if let Some(look) = self.look(path) {
                look.link = Some(link);
            }
        }
    }

    fn list(&mut self, path: &Path) {
        let reached = self.scope.reach(path);
        if let Some(look) = self.look(path)
            && look.listing.is_none()
            && look.found.as_deref().is_some_and(Metadata::is_dir)
        {
            look.listing = folders::listing(&reached);
        }
    }

    /// Makes a file count that holds no source text. Returns whether it exists.
    pub fn add_code(&mut self, path: &Path) -> bool {
        self.found = Found::NotYet;
        self.read(path).is_some_and(|look| {
            look.is_code = true;
            look.found.is_some()
        })
    }

    fn execute(&mut self, path: &Path, words: Vec<OsString>) {
        match self.scope.subject {
            Subject::Frontends => return,
            // The client's driver has asked its own CPU, and has put the answers into the words.
            Subject::Parts => {
                self.reads_cpu |= words.iter().any(|word| {
                    word == "native" || word.as_encoded_bytes().contains_str("=native")
                });
                let helper = self.scope.program_for(path).filter(|_| self.add_code(path));
                return self
                    .started
                    .push((helper.unwrap_or_else(|| path.to_owned()), words));
            }
            Subject::Driver | Subject::Command => {}
        }
        let reached = self.scope.reach(path);
        let exists = if self.started.is_empty() && self.scope.in_key.contains(path.as_os_str()) {
            reached.is_file()
        } else {
            self.add_code(path)
        };
        if !exists {
            return;
        }
        self.reads_cpu |= words
            .iter()
            .any(|word| families::names_this_cpu(word.as_encoded_bytes()));
        self.started
            .push((reached.canonicalize().unwrap_or(reached), words));
    }

    fn is_output(&self, path: &Path) -> bool {
        !self.scope.is_temporary(path) && Place::of(path) != Place::Harmless
    }

    fn open_output(&mut self, path: PathBuf, way: Way) -> Answer {
        if !self.is_output(&path) {
            return Answer::GoOn;
        }
        let reached = self.scope.reach(&path);
        if way != Way::Modify {
            self.copies.take(&reached);
        }
        self.change(path, way);
        // No other job can touch a file in a view.
        if self.scope.view.is_some() {
            Answer::GoOn
        } else {
            Answer::Follow(reached)
        }
    }

    fn rename(&mut self, old: PathBuf, new: PathBuf) {
        let [from, to] = [&old, &new].map(|path| self.scope.reach(path));
        let mut contents = self.copies.take(&from);
        // Writes through a mapping cannot be followed. Another compile that had opened the draft would still hold it.
        if contents.is_some() && modules::is_draft(&from) && kfarm_watch::has_no_writer(&from) {
            contents = Spool::of_file(&from).ok();
        }
        if contents.is_none()
            && self.is_output(&new)
            && !self
                .changes
                .iter()
                .any(|change| self.scope.view.is_some() && change.path == old)
        {
            self.read(&old);
            contents = from.is_file().then(|| Spool::of_file(&from).ok()).flatten();
        }
        if let Some(contents) = contents.filter(|_| self.is_output(&new)) {
            *self.copies.of(&to) = contents;
        }
        self.change(old, Way::Remove);
        self.change(new, Way::Replace);
    }

    fn remove(&mut self, path: PathBuf) {
        if !self.is_output(&path) {
            return;
        }
        let reached = self.scope.reach(&path);
        if let Some(contents) = self.copies.take(&reached)
            && let Some(module) = families::output_of_draft(&reached)
        {
            *self.copies.of(&module) = contents;
        }
        self.change(path, Way::Remove);
    }

    fn change(&mut self, path: PathBuf, way: Way) {
        if !self.is_output(&path) {
            return;
        }
        if Place::of(&path) != Place::Ordinary {
            return self
                .spoil_by_program(Cause::SideEffect, &format!("wrote to {}", path.display()));
        }
        let existed = self.scope.reach(&path).symlink_metadata().is_ok();

        let was_sought = self
            .looks
            .get(path.as_os_str())
            .is_some_and(|look| look.link.is_some());
        let is_new = way == Way::Modify
            && !existed
            && was_sought
            && families::of(&self.last_program).appends_to_new_files;
        let way = if is_new { Way::Replace } else { way };
        let event = self.events;
        if let Some(module) = families::output_of_draft(&path) {
            self.changes.push(Change {
                path: module,
                way: Way::Replace,
                event,
                existed,
            });
        }
        self.changes.push(Change {
            path,
            way,
            event,
            existed,
        });
    }
}
