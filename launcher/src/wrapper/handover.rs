//! Chooses the programs of a wrapper whose place a launcher takes, and tells that launcher what this one
//! knows.

use crate::error::CompileError;
use crate::session::Session;
use crate::spans;
use kfarm_compiler::{CommandLine, clang, program, response_files};
use kfarm_process::{IN_PLACE_OF, Invocation};
use kfarm_settings::Purpose;
use kfarm_watch::{Successor, Watch};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Names the file to which a launcher in a batch adds its `StepReport`, as JSON.
pub(crate) const BATCH_REPORT: &str = "KFARM_BATCH_REPORT";

pub(super) struct Handover {
    own_program: PathBuf,
    /// A wrapper gets none of these, and may clear its environment.
    variables: Vec<(OsString, OsString)>,
    wants_links: bool,
    /// The program is a driver, and only its device linkers are wanted.
    wants_lld: bool,
    has_started: AtomicBool,
    has_happened: AtomicBool,
}

impl Handover {
    pub fn new(
        session: &Session<'_>,
        command: &CommandLine,
        wants_lld: bool,
    ) -> Result<Arc<Self>, CompileError> {
        let mut variables = session.settings.for_another_launcher();
        if session.settings.purpose != Purpose::Interactive {
            variables.push((
                BATCH_REPORT.into(),
                session.scratch()?.join(BATCH_REPORT).into(),
            ));
        }
        if wants_lld {
            let program = spans::output(command).unwrap_or("a.out".into());
            variables.push((spans::LINKED_PROGRAM.into(), program.into()));
        }
        Ok(Arc::new(Self {
            // This path holds even while kfarm is being replaced by a new release.
            own_program: format!("/proc/{}/exe", std::process::id()).into(),
            variables,
            wants_links: !command.is_compile(),
            wants_lld,
            has_started: AtomicBool::new(false),
            has_happened: AtomicBool::new(false),
        }))
    }

    pub fn attach(self: &Arc<Self>, watch: &Watch) -> Watch {
        let handover = self.clone();
        watch
            .clone()
            .handing_over(move |real, words| handover.successor(real, words))
    }

    pub fn has_happened(&self) -> bool {
        self.has_happened.load(Ordering::Relaxed)
    }

    /// A compiler that is only asked a question, or only preprocesses, stays under the watch. An unknown
    /// compiler may depend on its answer.
    fn is_work(&self, real: &Path, words: &[OsString]) -> bool {
        let args = words.get(1..).unwrap_or_default().to_vec();
        if self.wants_lld {
            return clang::gpu_of_lld(&Invocation {
                program: real.to_owned(),
                args: response_files::expand(&args),
            })
            .is_some();
        }
        if program::family_by_name(real).is_none()
            || args
                .first()
                .is_some_and(|arg| arg == "-cc1" || arg == "-fc1")
        {
            return false;
        }
        let names_a_file = args
            .iter()
            .any(|arg| !arg.as_encoded_bytes().starts_with(b"-"));
        let command = CommandLine::new(Invocation {
            program: real.to_owned(),
            args,
        });
        command.is_compile()
            || command.has_unread_words()
            || self.wants_links && names_a_file && command.may_link()
    }

    fn successor(&self, real: &Path, words: &[OsString]) -> Option<Successor> {
        let is_the_wrapper = !self.has_started.swap(true, Ordering::Relaxed);
        let mut successor = Successor {
            program: real.to_owned(),
            variables: self.variables.clone(),
        };
        if !program::is_kfarm(real) {
            if is_the_wrapper || !self.is_work(real, words) {
                return None;
            }
            successor.program.clone_from(&self.own_program);
            successor.variables.push((IN_PLACE_OF.into(), real.into()));
        }
        self.has_happened.store(true, Ordering::Relaxed);
        Some(successor)
    }
}
