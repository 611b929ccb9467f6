//! How much memory the machine has for tools, and how much a tool has taken.

use kfarm_telemetry::OrLog;
use rustix::process::Pid;
use std::path::Path;
use std::{fs, io};
use tokio::signal::unix::{SignalKind, signal};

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

/// The machine's memory, or the cgroup's limit if that is lower.
pub fn installed_memory() -> u64 {
    let machine = rustix::system::sysinfo();
    let bytes = machine.totalram * u64::from(machine.mem_unit);
    cgroup_limit().map_or(bytes, |limit| limit.min(bytes))
}

/// What all programs of all users leave just now.
pub(crate) fn available() -> Option<u64> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    let line = text
        .lines()
        .find_map(|line| line.strip_prefix("MemAvailable:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
}

/// The most resident bytes of a child that has ended, or of any process that it waited for. The child is not reaped.
#[expect(
    unsafe_code,
    reason = "the C library's waitid hides the kernel's last argument"
)]
fn peak_if_ended(child: Pid) -> io::Result<Option<u64>> {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: both structures hold only numbers, and the call writes no more than one of each.
    unsafe {
        let (mut ending, mut usage): (libc::siginfo_t, libc::rusage) = std::mem::zeroed();
        match libc::syscall(
            libc::SYS_waitid,
            libc::P_PID,
            child.as_raw_pid(),
            &raw mut ending,
            options,
            &raw mut usage,
        ) {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok((ending.si_pid() != 0).then_some((usage.ru_maxrss as u64) << 10)),
        }
    }
}

/// Waits until the child has ended.
pub(crate) async fn peak_of(child: Pid) -> io::Result<u64> {
    let mut endings = signal(SignalKind::child())?;
    loop {
        if let Some(bytes) = peak_if_ended(child)? {
            return Ok(bytes);
        }
        endings.recv().await;
    }
}
