//! Lets the launcher clean up before a signal ends it.

use kfarm_telemetry::OrLog;
use rustix::process::{Signal, set_parent_process_death_signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1};
use std::io::Read;
use std::task::Poll;
use tokio::process::Command;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};

/// A signal that was ignored at the start, as under `nohup`, stays ignored.
fn ignored_mask() -> Option<u64> {
    // With room for it all, so that one read is enough.
    let mut status = String::with_capacity(8192);
    std::fs::File::open("/proc/self/status")
        .and_then(|mut file| file.read_to_string(&mut status))
        .or_log("cannot tell which signals are ignored")?;
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).or_log("cannot tell which signals are ignored")
}

/// A parent may leave `SIGCHLD` ignored. The kernel would then discard each tool's exit status.
#[expect(unsafe_code, reason = "no safe call restores a signal's default")]
pub fn keep_exit_statuses() {
    // SAFETY: the default disposition runs no code of this program.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// A runtime whose one thread starts every tool, as `send_when_orphaned` needs.
pub fn runtime() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

/// Runs `work`, unless a signal comes first. Then `work` is dropped, and the signal's number is the
/// error.
///
/// Slurm sends `SIGUSR1` to all of a job, and clang survives it. So that signal is left to the tools.
pub async fn interruptible<T>(work: impl Future<Output = T>) -> Result<T, i32> {
    let ignored = ignored_mask().unwrap_or(0);
    let caught = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1]
        .into_iter()
        .filter(|number| ignored >> (number - 1) & 1 == 0);
    let mut streams: Vec<_> = caught
        .filter_map(|number| {
            Some((
                number,
                signal(SignalKind::from_raw(number)).or_log("cannot catch a signal")?,
            ))
        })
        .collect();
    streams.retain(|(number, _)| *number != SIGUSR1);
    let arrival = std::future::poll_fn(|context| {
        let arrived = streams
            .iter_mut()
            .find_map(|(number, stream)| stream.poll_recv(context).is_ready().then_some(*number));
        arrived.map_or(Poll::Pending, Poll::Ready)
    });
    tokio::select! {
        biased;
        number = arrival => Err(number),
        done = work => Ok(done),
    }
}

/// Dies of the signal, so that a shell or make knows to stop too.
pub fn die_of(number: i32) -> u8 {
    signal_hook::low_level::emulate_default_handler(number).or_log("cannot die of the signal");
    128 + number as u8
}

/// Has the kernel send the command's process a signal if this one is killed outright. Start the
/// command from a thread that lives as long as this process.
#[expect(
    unsafe_code,
    reason = "the signal can be set only between fork and exec"
)]
pub fn send_when_orphaned(command: &mut Command, signal: Signal) {
    let prepare = move || Ok(set_parent_process_death_signal(Some(signal))?);
    // SAFETY: `prepare` only makes a system call, and neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
}
