//! Confines a tool with Landlock: it reads only what it is given, writes only its own folder, and
//! opens no TCP socket.

use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope, path_beneath_rules,
};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use tokio::process::Command;

/// An older kernel enforces as much of this as it knows.
const LEVEL: ABI = ABI::V6;

/// What any dynamically linked program needs.
pub const SYSTEM: [&str; 6] = [
    "/usr",
    "/lib",
    "/lib64",
    "/etc/ld.so.cache",
    "/etc/ld.so.preload",
    "/dev/urandom",
];

/// The rules, or `None` where the kernel has no Landlock. Paths that do not exist are left out.
fn ruleset(readable: &[PathBuf], writable: Option<&Path>) -> Result<Option<OwnedFd>, RulesetError> {
    let everything = AccessFs::from_all(LEVEL);
    let readable = readable
        .iter()
        .map(PathBuf::as_path)
        .chain(SYSTEM.map(Path::new));
    let rules = Ruleset::default()
        .handle_access(everything)?
        .handle_access(AccessNet::from_all(LEVEL))?
        .scope(Scope::from_all(LEVEL))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(LEVEL)))?
        .add_rules(path_beneath_rules(
            writable.into_iter().chain([Path::new("/dev/null")]),
            everything,
        ))?;
    Ok(rules.into())
}

pub fn is_available() -> bool {
    ruleset(&[], None).is_ok_and(|rules| rules.is_some())
}

/// Does nothing where the kernel has no Landlock.
#[expect(
    unsafe_code,
    reason = "a process can be confined only between fork and exec"
)]
pub(crate) fn confine(
    command: &mut Command,
    readable: &[PathBuf],
    writable: Option<&Path>,
) -> io::Result<()> {
    let Some(rules) = ruleset(readable, writable).map_err(io::Error::other)? else {
        return Ok(());
    };
    let restrict = move || {
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: the call takes a descriptor, which the closure owns, and no pointer.
        let failed =
            unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) } != 0;
        if failed {
            Err(io::Error::last_os_error())
        } else {
            Ok(())
        }
    };
    // SAFETY: `restrict` makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(restrict) };
    Ok(())
}
