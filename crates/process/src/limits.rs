//! The memory and the time that a tool may use.

use kfarm_proto::{Failure, FailureKind};
use rustix::process::{self as sys, Resource, Rlimit};
use std::process::ExitStatus;
use std::time::Duration;
use tokio::process::Command;

/// What LLVM, the C++ library, ptxas and the dynamic loader say when an allocation fails.
const OUT_OF_MEMORY: &[&str] = &[
    "LLVM ERROR: out of memory",
    "std::bad_alloc",
    "Memory allocation failure",
    "Cannot allocate memory",
    "failed to map segment",
    "cannot map zero-fill pages",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes of address space for each process.
    pub memory: u64,
    /// Wall-clock time for each run, less the time in which it is stopped.
    pub time: Duration,
}

impl Limits {
    pub const NONE: Self = Self {
        memory: u64::MAX,
        time: Duration::MAX,
    };

    /// Whether the user has limited the address space with `ulimit`.
    pub(crate) fn is_memory_scarce() -> bool {
        sys::getrlimit(Resource::As).current.is_some()
    }

    /// A lower limit that the user set with `ulimit` holds in place of this one.
    fn bounds_memory(self) -> bool {
        self.memory < sys::getrlimit(Resource::As).current.unwrap_or(u64::MAX)
    }

    /// Fails if this limit of memory is what made a tool end so.
    pub(crate) fn check_memory(
        self,
        stage: &str,
        status: ExitStatus,
        stderr: &str,
    ) -> Result<(), Failure> {
        // Indented lines quote the user's source.
        let mut lines = stderr.lines().filter(|line| !line.starts_with(' '));
        if !matches!(status.code(), Some(0 | 1))
            && self.bounds_memory()
            && lines.any(|line| OUT_OF_MEMORY.iter().any(|sign| line.contains(sign)))
        {
            let message = format!(
                "{stage} ran out of memory under a limit of {} MiB",
                self.memory >> 20
            );
            return Err(Failure::new(FailureKind::MemoryLimit, message));
        }
        Ok(())
    }

    #[expect(unsafe_code, reason = "limits can be set only between fork and exec")]
    pub(crate) fn apply(self, command: &mut Command) {
        let mut memory = sys::getrlimit(Resource::As);
        if self.bounds_memory() {
            memory.current = Some(self.memory);
        }
        // A backend's crash is an ordinary event, and its core would be as large as the backend.
        let no_core = Rlimit {
            current: Some(0),
            ..sys::getrlimit(Resource::Core)
        };
        let prepare = move || {
            sys::setrlimit(Resource::As, memory)?;
            Ok(sys::setrlimit(Resource::Core, no_core)?)
        };
        // SAFETY: `prepare` only makes system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(prepare) };
    }
}
