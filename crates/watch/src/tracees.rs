//! Turns the stops of one command's processes into events.

use crate::calls;
use crate::event::{Answer, Call, Event, Found};
use crate::guide::Guide;
use crate::handover::{self, Chooser, Started};
use crate::library::Library;
use crate::log::Log;
use crate::tracee::{Program, Stop, Tracee};
use crate::writes::Followed;
use libc::pid_t;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use tracing::debug;

pub(crate) type Handler = Arc<dyn Fn(Event<'_>) -> Answer + Send + Sync>;

/// What a watch does with the stops.
#[derive(Clone)]
pub(crate) struct Reactions {
    pub handler: Handler,
    pub guide: Option<Arc<dyn Guide>>,
    pub skipped: Option<Sender<Started>>,
    pub chooser: Option<Chooser>,
}

pub(crate) struct Tracees {
    reactions: Reactions,
    programs: HashMap<pid_t, Program>,
    any_has_moved: bool,
    pub has_seen_a_kill: bool,
    followed: Option<Followed>,
    library: Option<Arc<Library>>,
    log: Option<Log>,
}

impl Tracees {
    pub fn new(reactions: Reactions, library: Option<Arc<Library>>, log: Option<Log>) -> Self {
        Self {
            reactions,
            programs: HashMap::new(),
            any_has_moved: false,
            has_seen_a_kill: false,
            followed: None,
            library,
            log,
        }
    }

    pub fn tracee(&self, pid: pid_t) -> Tracee {
        Tracee {
            pid,
            may_have_moved: self.any_has_moved,
        }
    }

    /// Reports a call that may name a path.
    pub fn report(&mut self, stop: &Stop) -> Answer {
        self.report_log();
        let answer = self.try_report(stop);
        let in_doubt = if self.reactions.guide.is_some() {
            Answer::Refuse
        } else {
            Answer::GoOn
        };
        self.or_unseen(answer).unwrap_or(in_doubt)
    }

    /// Reports the calls that were made without a stop.
    pub fn report_log(&mut self) {
        match self.log.as_mut().map_or(Ok(Vec::new()), Log::take) {
            Ok(notes) => {
                for note in notes {
                    (self.reactions.handler)(Event {
                        call: note.call,
                        program: self.programs.get(&note.pid),
                        by_loader: false,
                        found: note.found,
                    });
                }
            }
            Err(error) => {
                self.log = None;
                self.report_unseen("left its log unfinished", &error);
            }
        }
    }

    /// Reports a call that may write a followed file.
    pub fn report_write(&self, stop: &Stop) {
        if let Some(followed) = &self.followed {
            self.or_unseen(followed.decode(self.tracee(stop.pid), stop, |call| self.tell(call)));
        }
    }

    /// Reports a call that may read the terminal, or this process's own input.
    pub fn report_input(&self, stop: &Stop) {
        if stop.number == libc::SYS_read
            && let Ok(file) = self.tracee(stop.pid).descriptor(stop.args[0])
            && file != Path::new("/dev/null")
            && (file == Path::new("/dev/tty")
                || fs::read_link("/proc/self/fd/0").is_ok_and(|own| own == file))
        {
            self.tell(Call::Read("/dev/stdin".into()));
        }
    }

    fn or_unseen<T>(&self, result: io::Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        // The call will not happen if its process has died, and will fail if its address is bad.
        if !matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EFAULT)) {
            self.report_unseen("made a call that kfarm could not read", &error);
        }
        None
    }

    pub fn report_unseen(&self, what: &'static str, cause: &io::Error) {
        debug!("a watched tool {what}: {cause}");
        self.tell(Call::Unseen(what));
    }

    /// Reports something whose program is of no interest.
    pub fn tell(&self, call: Call) {
        (self.reactions.handler)(Event {
            call,
            program: None,
            by_loader: false,
            found: Found::NotYet,
        });
    }

    /// Follows the writes to a file that the process has just opened.
    pub fn follow(&mut self, pid: pid_t, descriptor: u64, path: PathBuf) {
        let tracee = self.tracee(pid);
        let followed = self.followed.get_or_insert_default();
        if let Some(call) = followed.add(tracee, descriptor, path) {
            self.tell(call);
        }
    }

    pub fn is_writer(&self, pid: pid_t) -> bool {
        let followed = self.followed.as_ref();
        followed.is_some_and(|followed| followed.has_one_open(self.tracee(pid)))
    }

    /// Call this when a process has started a program. Returns whether the process must be let go.
    pub fn hand_over(&mut self, pid: pid_t) -> bool {
        self.programs.remove(&pid);
        let tracee = self.tracee(pid);
        let prepared = match &self.reactions.chooser {
            Some(choose) => handover::prepare(tracee, choose),
            None => tracee.is_set_id().map(|is_set_id| {
                if is_set_id {
                    self.tell(Call::LacksPrivileges);
                }
                false
            }),
        };
        match prepared {
            Ok(true) => self.tell(Call::Unseen("started a program that is not watched")),
            // A program that its user may not read is closed to a tracer, and most often is set-id.
            Err(ref error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.tell(Call::LacksPrivileges)
            }
            _ => {}
        }
        self.or_unseen(prepared) == Some(true)
    }

    /// Call this when one of the command's children has started a program. Returns whether that is not to run.
    pub fn skip(&mut self, pid: pid_t) -> bool {
        let Some(skipped) = &self.reactions.skipped else {
            return false;
        };
        if let Some(started) = self.or_unseen(handover::skip(self.tracee(pid))) {
            drop(skipped.send(started));
        }
        true
    }

    /// The dynamic loader's calls stay as they are, since the tool's libraries are this machine's.
    pub fn guide_for(&mut self, stop: &Stop) -> io::Result<Option<Arc<dyn Guide>>> {
        let tracee = self.tracee(stop.pid);
        if self.reactions.guide.is_none()
            || program_of(&mut self.programs, tracee)?.is_loader(stop.caller)
        {
            return Ok(None);
        }
        Ok(self.reactions.guide.clone())
    }

    fn try_report(&mut self, stop: &Stop) -> io::Result<Answer> {
        let tracee = self.tracee(stop.pid);
        let mut answer = Answer::GoOn;
        for call in calls::decode(tracee, stop)? {
            if call == Call::ChangeFolder {
                self.any_has_moved = true;
                self.log.iter().for_each(Log::note_change_of_folder);
            }

            let is_greeting = call == Call::ShowsVariables;
            let program = match &call {
                Call::Execute(..) => None,
                Call::Read(path) | Call::Update(path)
                    if self.library.iter().any(|own| own.is_at(path)) =>
                {
                    continue;
                }
                _ => Some(program_of(&mut self.programs, tracee)?),
            };
            answer = (self.reactions.handler)(Event {
                call,
                program,
                by_loader: program.is_some_and(|program| program.is_loader(stop.caller)),
                found: Found::NotYet,
            });
            if is_greeting && self.log.is_none() {
                answer = Answer::GoOn;
            } else if answer == Answer::Refuse {
                break;
            }
        }
        Ok(answer)
    }
}

fn program_of(known: &mut HashMap<pid_t, Program>, tracee: Tracee) -> io::Result<&Program> {
    Ok(match known.entry(tracee.pid) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(unknown) => unknown.insert(tracee.program()?),
    })
}
