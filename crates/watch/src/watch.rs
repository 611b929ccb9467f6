//! Puts a watcher on a command.

use crate::event::{Answer, Call, Event};
use crate::filter::{ARCHITECTURE, Filter};
use crate::guide::Guide;
use crate::handover::{Started, Successor};
use crate::library::Library;
use crate::log::Log;
use crate::method::{Method, Stops};
use crate::ptrace::Tracer;
use crate::tracees::{Reactions, Tracees};
use crate::{notify, ptrace};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use tracing::debug;

/// A path that no program can have.
const NO_PROGRAM: &str = "/dev/null/kfarm";

/// A way to watch, and where the events go. One `Watch` can serve many commands.
#[derive(Clone)]
pub struct Watch {
    stops: Stops,
    reactions: Reactions,
    /// With a log, the second before which a file must have changed to count as old.
    old_before: Option<i64>,
}

/// The watcher of one command. Dropping it waits until the command has ended or was let go.
pub struct Watching {
    /// The child's end of a socket to the watcher.
    socket: Arc<UnixStream>,
    thread: Option<JoinHandle<()>>,
    child: Arc<OnceLock<Pid>>,
    tracees: Arc<Mutex<Tracees>>,
}

/// Runs on the watcher's thread.
fn serve(socket: &UnixStream, stops: Stops, tracees: &Mutex<Tracees>, child: &OnceLock<Pid>) {
    let note_end = |served: io::Result<()>| {
        if let Err(error) = served {
            let tracees = tracees.lock();
            tracees.report_unseen("lost its watcher", &error);
        }
    };
    let mut tracer = match Tracer::attach(socket, stops, child) {
        Ok(tracer) => tracer,
        Err(error) => return note_end(Err(error)),
    };
    thread::scope(|scope| {
        if stops == Stops::Filtered(Method::Notify) {
            scope.spawn(|| note_end(notify::serve(socket, tracees)));
        }
        note_end(tracer.serve(tracees));
        note_end(socket.shutdown(Shutdown::Read));
    });
    tracees.lock().report_log();
}

impl Watch {
    pub fn new(
        stops: Stops,
        handler: impl Fn(Event<'_>) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let reactions = Reactions {
            handler: Arc::new(handler),
            guide: None,
            skipped: None,
            chooser: None,
        };
        Self {
            stops,
            reactions,
            old_before: None,
        }
    }

    /// Lets programs look at missing files, and at those that last changed before this second, without a stop.
    /// The handler hears of such a call later, and cannot prevent it.
    pub fn with_log(mut self, old_before: i64) -> Self {
        self.old_before = Some(old_before);
        self
    }

    /// Makes calls use the paths that the guide gives. Events still have the tool's own paths. Only ptrace can do this.
    pub fn redirected(mut self, guide: impl Guide + 'static) -> Self {
        self.stops = Stops::Filtered(Method::Ptrace);
        self.old_before = None;
        self.reactions.guide = Some(Arc::new(guide));
        self
    }

    /// Fails each call that `refuses` is true of. The watch must be redirected.
    pub fn refusing(
        mut self,
        refuses: impl Fn(&Event<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        let handler = self.reactions.handler;
        self.reactions.handler = Arc::new(move |event| {
            if refuses(&event) {
                Answer::Refuse
            } else {
                handler(event)
            }
        });
        self
    }

    /// No program that the command's children start runs. Each seems to succeed, and comes out of the receiver.
    pub fn skipping_children(mut self) -> (Self, mpsc::Receiver<Started>) {
        let (sender, started) = mpsc::channel();
        self.reactions.skipped = Some(sender);
        (self, started)
    }

    /// Shows `choose` the real path and the words of each program that starts. If it names a
    /// successor, the process runs that instead, unwatched. The watch must have no filter.
    pub fn handing_over(
        mut self,
        choose: impl Fn(&Path, &[OsString]) -> Option<Successor> + Send + Sync + 'static,
    ) -> Self {
        self.reactions.chooser = Some(Arc::new(choose));
        self
    }

    pub fn hands_over(&self) -> bool {
        self.reactions.chooser.is_some()
    }

    /// The first of the methods that works here. Kernels, containers and site rules can each forbid
    /// one, so each is tried on a real process.
    pub fn first_working(methods: &[Method]) -> Option<Method> {
        methods
            .iter()
            .copied()
            .find(|&method| match Self::try_out(method) {
                Ok(()) => true,
                Err(error) => {
                    debug!("cannot watch tools through {method}: {error}");
                    false
                }
            })
    }

    fn try_out(method: Method) -> io::Result<()> {
        // See `Registers::repeat_interrupted_call`.
        if ARCHITECTURE == 0 || method == Method::Notify && !cfg!(target_arch = "x86_64") {
            return Err(ErrorKind::Unsupported.into());
        }
        let (sender, calls) = mpsc::channel();
        let watch = Self::new(Stops::Filtered(method), move |event| {
            drop(sender.send(event.call));
            Answer::GoOn
        });
        let mut command = Command::new(NO_PROGRAM);
        let watching = watch.attach(&mut command, false, || ())?;
        let started = command.status();
        watching.end_after_failed_start();
        match (started, calls.try_recv()) {
            (Err(error), _) if error.kind() != ErrorKind::NotADirectory => Err(error),
            (_, Ok(Call::Execute(..))) => Ok(()),
            _ => Err(io::Error::other("a child's memory cannot be read")),
        }
    }

    /// Makes the command watched. It must be started once, and get no `pre_exec` after this.
    /// `is_confined` says that it cannot reach this process's open files.
    ///
    /// `on_end` runs when the watcher has ended. Only then may the owner wait for the child, since any
    /// wait in this process could take the stops that ptrace reports.
    #[expect(
        unsafe_code,
        reason = "a filter can be installed only between fork and exec"
    )]
    pub fn attach(
        &self,
        command: &mut Command,
        is_confined: bool,
        on_end: impl FnOnce() + Send + 'static,
    ) -> io::Result<Watching> {
        let stops = self.stops;
        let (own_end, socket) = UnixStream::pair()?;
        let socket = Arc::new(socket);
        let library = matches!(stops, Stops::Filtered(_))
            .then(Library::new)
            .and_then(|made| {
                made.inspect_err(|error| debug!("cannot see which variables tools read: {error}"))
                    .ok()
            });
        let library = library.map(Arc::new);
        let log = library
            .clone()
            .zip(self.old_before)
            .and_then(|(library, old_before)| {
                Log::new(library, old_before)
                    .inspect_err(|error| debug!("every look will stop: {error}"))
                    .ok()
            });
        let filter = match stops {
            Stops::Filtered(method) => Some((
                method,
                Filter::new(method, log.is_some(), self.reactions.guide.is_some()),
            )),
            _ => None,
        };
        let tracees = Arc::new(Mutex::new(Tracees::new(
            self.reactions.clone(),
            library.clone(),
            log,
        )));
        let child = Arc::new(OnceLock::new());
        let for_watcher = (tracees.clone(), child.clone());
        let thread = thread::Builder::new().spawn(move || {
            serve(&own_end, stops, &for_watcher.0, &for_watcher.1);
            on_end();
        })?;

        if let Some(library) = &library {
            library.preload(command, is_confined);
        }
        let childs_end = socket.clone();
        let enter = move || {
            if let Some(library) = library.as_ref().filter(|_| is_confined) {
                library.pass_on()?;
            }
            ptrace::enter(&childs_end)?;
            match &filter {
                Some((Method::Notify, filter)) => notify::enter(filter, &childs_end),
                Some((Method::Ptrace, filter)) => filter.install(0).map(drop),
                None => Ok(()),
            }
        };
        // SAFETY: `enter` only makes system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(enter) };
        Ok(Watching {
            socket,
            thread: Some(thread),
            child,
            tracees,
        })
    }
}

impl Watching {
    /// Whether `SIGKILL` has ended one of the command's processes.
    pub fn has_seen_a_kill(&self) -> bool {
        self.tracees.lock().has_seen_a_kill
    }

    /// The standard library has then waited for the child. If it got one of ptrace's stops in place of the child's
    /// end, the tracer will never hear of that stop.
    pub fn end_after_failed_start(self) {
        let is_unreaped = |&child: &Pid| {
            let only_looks = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(child), only_looks).is_ok()
        };
        if let Some(child) = self.child.get().copied().filter(is_unreaped) {
            _ = kill_process(child, Signal::KILL);
            drop(self);
            _ = waitid(WaitId::Pid(child), WaitIdOptions::EXITED);
        }
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        if let Err(error) = self.socket.shutdown(Shutdown::Both) {
            debug!("the watcher has already ended: {error}");
        }
        if let Some(Err(panic)) = self.thread.take().map(JoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
    }
}
