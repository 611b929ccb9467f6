//! Puts a watcher on a command.

use crate::event::{Call, Event};
use crate::filter::{ARCHITECTURE, Filter};
use crate::method::Method;
use crate::tracees::{Handler, Redirect, Tracees};
use crate::{notify, ptrace};
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use tracing::debug;

/// A path that no program can have.
const NO_PROGRAM: &str = "/dev/null/kfarm";

/// A way to watch, and where the events go. One `Watch` can serve many commands.
#[derive(Clone)]
pub struct Watch {
    method: Method,
    handler: Handler,
    redirect: Option<Redirect>,
}

/// The watcher of one command. Dropping it ends the watch, so it must outlive the command.
pub struct Watching {
    method: Method,
    /// The child's end of a socket to the watcher.
    socket: Arc<UnixStream>,
    thread: Option<JoinHandle<()>>,
}

impl Watch {
    pub fn new(method: Method, handler: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self {
            method,
            handler: Arc::new(handler),
            redirect: None,
        }
    }

    /// Makes each call that opens or examines a path use the one that `redirect` gives for it, if
    /// any. Events still have the tool's own paths. Only ptrace can do this.
    pub fn redirected(
        self,
        redirect: impl Fn(&Path) -> Option<PathBuf> + Send + Sync + 'static,
    ) -> Self {
        Self {
            method: Method::Ptrace,
            redirect: Some(Arc::new(redirect)),
            ..self
        }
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
        if ARCHITECTURE == 0 {
            return Err(ErrorKind::Unsupported.into());
        }
        let (sender, calls) = mpsc::channel();
        let watch = Self::new(method, move |event| drop(sender.send(event.call)));
        let mut command = Command::new(NO_PROGRAM);
        let watching = watch.attach(&mut command, || ())?;
        let started = command.status();
        drop(watching);
        match (started, calls.try_recv()) {
            (Err(error), _) if error.kind() != ErrorKind::NotADirectory => Err(error),
            (_, Ok(Call::Execute(..))) => Ok(()),
            _ => Err(io::Error::other("a child's memory cannot be read")),
        }
    }

    /// Makes the command watched. It must be started once, and get no `pre_exec` after this.
    /// `on_end` runs when the watcher has ended.
    #[expect(
        unsafe_code,
        reason = "a filter can be installed only between fork and exec"
    )]
    pub fn attach(
        &self,
        command: &mut Command,
        on_end: impl FnOnce() + Send + 'static,
    ) -> io::Result<Watching> {
        let method = self.method;
        let (own_end, socket) = UnixStream::pair()?;
        let socket = Arc::new(socket);
        let mut tracees = Tracees::new(self.handler.clone(), self.redirect.clone());
        let thread = thread::Builder::new().spawn(move || {
            let served = match method {
                Method::Notify => notify::serve(&own_end, &mut tracees),
                Method::Ptrace => ptrace::serve(&own_end, &mut tracees),
            };
            if let Err(error) = served {
                tracees.report_unseen("lost its watcher", &error);
            }
            on_end();
        })?;

        let childs_end = socket.clone();
        let filter = Filter::new(match method {
            Method::Notify => libc::SECCOMP_RET_USER_NOTIF,
            Method::Ptrace => libc::SECCOMP_RET_TRACE,
        });
        // SAFETY: each `enter` only makes system calls, and neither allocates nor locks.
        unsafe {
            command.pre_exec(move || match method {
                Method::Notify => notify::enter(&filter, &childs_end),
                Method::Ptrace => ptrace::enter(&filter, &childs_end),
            })
        };
        Ok(Watching {
            method,
            socket,
            thread: Some(thread),
        })
    }
}

impl Watching {
    /// Whether the owner must let the watcher end before it waits for the child. Any wait in this
    /// process could take the stops that ptrace reports.
    pub fn ends_before_wait(&self) -> bool {
        self.method == Method::Ptrace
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
