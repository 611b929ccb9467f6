//! Keeps a tool to its own files by watching it, where Landlock cannot: the kernel lacks that, or the tool
//! is a script, whose needs are not known.
//!
//! A job can make a program open a file only through what the program has read of the job, as by
//! `.incbin`. So a program that has read one of the job's files finds nothing outside the allowed folders.

use kfarm_process::confinement::SYSTEM;
use kfarm_watch::{Answer, Call, Event, Method, Stops, Watch};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// These tell a tool of the machine's size, and nothing of its files.
const OF_THE_MACHINE: [&str; 7] = [
    "/dev/null",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/self/exe",
    "/proc/self/maps",
    "/sys/devices/system/cpu/online",
    "/sys/kernel/mm/transparent_hugepage/enabled",
];

struct Guard {
    folder: PathBuf,
    allowed: Vec<PathBuf>,
    /// The programs that have read one of the job's files.
    exposed: HashSet<PathBuf>,
}

impl Guard {
    fn judge(&mut self, event: Event<'_>) -> Answer {
        let (Call::Read(path) | Call::Stat(path) | Call::Test(path), Some(program), false) =
            (&event.call, event.program, event.by_loader)
        else {
            return Answer::GoOn;
        };
        let real = self.folder.join(path).canonicalize();
        if real
            .as_ref()
            .is_ok_and(|real| real.starts_with(&self.folder))
        {
            if matches!(event.call, Call::Read(_)) {
                self.exposed.insert(program.path.clone());
            }
            return Answer::GoOn;
        }
        let is_allowed = OF_THE_MACHINE.iter().any(|own| path == Path::new(own))
            || real.is_ok_and(|real| {
                real.is_dir() || self.allowed.iter().any(|folder| real.starts_with(folder))
            });
        if is_allowed || !self.exposed.contains(&program.path) {
            Answer::GoOn
        } else {
            Answer::Missing
        }
    }
}

/// The watch for a tool that runs in the job's `folder`, and needs `files`.
pub(crate) fn watch(method: Method, folder: &Path, files: &[PathBuf]) -> Watch {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let allowed = files
        .iter()
        .map(PathBuf::as_path)
        .chain(SYSTEM.map(Path::new));
    let guard = Mutex::new(Guard {
        folder: real(folder),
        allowed: allowed.map(real).collect(),
        exposed: HashSet::new(),
    });
    Watch::new(Stops::Filtered(method), move |event| {
        guard.lock().judge(event)
    })
}
