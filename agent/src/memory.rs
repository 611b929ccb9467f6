//! Holds a job back while the memory that it is likely to need is taken by others.

use kfarm_proto::Action;
use kfarm_telemetry::OrLog;
use std::fs;
use std::path::Path;
use tokio::sync::{Semaphore, SemaphorePermit};

const MIB: u64 = 1 << 20;

/// What clang and ptxas take for a small piece, with room to spare.
const BACKEND: u64 = 256 * MIB;
const BYTES_PER_BYTE_OF_INPUT: u64 = 30;
const FRONTENDS: u64 = 768 * MIB;

pub struct Memory {
    mebibytes: u32,
    free: Semaphore,
}

fn cgroup_limit() -> Option<u64> {
    let groups = fs_err::read_to_string("/proc/self/cgroup").or_log("assuming no cgroup")?;
    let mut limits = Vec::new();
    for line in groups.lines() {
        let (root, path, file) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => ("/sys/fs/cgroup", path, "memory.max"),
            [_, "memory", path] => ("/sys/fs/cgroup/memory", path, "memory.limit_in_bytes"),
            _ => continue,
        };
        for group in Path::new(path).ancestors() {
            // A group without a limit lacks the file, or has `max` in it.
            if let Ok(text) = fs::read_to_string(format!("{root}{}/{file}", group.display()))
                && let Ok(limit) = text.trim().parse()
            {
                limits.push(limit);
            }
        }
    }
    limits.into_iter().min()
}

impl Memory {
    /// The machine's memory, or the cgroup's limit if that is lower.
    pub fn installed() -> u64 {
        let machine = rustix::system::sysinfo();
        let bytes = machine.totalram * u64::from(machine.mem_unit);
        cgroup_limit().map_or(bytes, |limit| limit.min(bytes))
    }

    pub fn new(bytes: u64) -> Self {
        let mebibytes = (bytes / MIB).clamp(1, 1 << 28) as u32;
        Self {
            mebibytes,
            free: Semaphore::new(mebibytes as usize),
        }
    }

    /// How many of the smallest jobs fit. The agent leases no more than it could start.
    pub fn slots(&self) -> usize {
        (u64::from(self.mebibytes) * MIB / BACKEND).max(1) as usize
    }

    /// A job that needs more than there is runs alone.
    pub(crate) async fn reserve(&self, action: &Action) -> Option<SemaphorePermit<'_>> {
        let inputs = action
            .inputs()
            .iter()
            .fold(0, |sum: u64, input| sum.saturating_add(input.size));
        let bytes = if action.is_cacheable() {
            inputs
                .saturating_mul(BYTES_PER_BYTE_OF_INPUT)
                .saturating_add(BACKEND)
        } else {
            FRONTENDS
        };
        self.free
            .acquire_many((bytes / MIB).min(self.mebibytes.into()) as u32)
            .await
            .ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;
    use kfarm_proto::{Digest, HostBackend, Toolchain, action::Kind};

    fn backend(size: u64) -> Action {
        let module = Some(Digest {
            size,
            ..Digest::default()
        });
        Action::new(
            Toolchain::default(),
            Kind::HostBackend(HostBackend {
                module,
                ..HostBackend::default()
            }),
        )
    }

    #[test]
    fn a_large_job_waits_until_it_can_run_alone() {
        let memory = Memory::new(1024 * MIB);
        let small = [(); 3].map(|()| memory.reserve(&backend(MIB)).now_or_never().unwrap());
        assert!(memory.reserve(&backend(MIB)).now_or_never().is_none());
        assert!(memory.reserve(&backend(u64::MAX)).now_or_never().is_none());
        drop(small);
        assert!(memory.reserve(&backend(u64::MAX)).now_or_never().is_some());
    }
}
