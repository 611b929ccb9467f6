//! The system calls that are watched, and what each one means.

use crate::event::Call::{self, *};
use crate::library;
use crate::tracee::{Arguments, Stop, Tracee};
use libc::*;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

type Decode = fn(Tracee, Arguments) -> io::Result<Vec<Call>>;

/// This call has one number on all architectures, but not every C library names it.
const FCHMODAT2: c_long = 452;

const NEW_VIEW: &str = "changed its view of the file system";

/// The most frequent calls come first, since the filter tries them in this order.
const ON_ALL_MACHINES: &[(c_long, Decode)] = &[
    (SYS_openat, |tracee, [folder, path, flags, ..]| {
        Ok(open(tracee.path_at(folder, path)?, flags))
    }),
    (SYS_newfstatat, |tracee, [folder, path, _, flags, ..]| {
        stat(tracee, folder, path, flags)
    }),
    (SYS_statx, |tracee, [folder, path, flags, ..]| {
        stat(tracee, folder, path, flags)
    }),
    (SYS_readlinkat, |tracee, args| at(tracee, args, ReadLink)),
    (SYS_faccessat, |tracee, args| at(tracee, args, test)),
    (SYS_faccessat2, |tracee, args| at(tracee, args, test)),
    (SYS_openat2, |tracee, [folder, path, how, ..]| {
        Ok(open(tracee.path_at(folder, path)?, tracee.word(how)?))
    }),
    (SYS_getdents64, list),
    (SYS_execve, |tracee, [path, words, ..]| {
        Ok(vec![Execute(tracee.path(path)?, tracee.strings(words)?)])
    }),
    (SYS_execveat, |tracee, [folder, path, words, ..]| {
        Ok(vec![Execute(
            tracee.path_at(folder, path)?,
            tracee.strings(words)?,
        )])
    }),
    (SYS_unlinkat, |tracee, args| at(tracee, args, Remove)),
    (SYS_mkdirat, |tracee, args| at(tracee, args, Modify)),
    (SYS_mknodat, |tracee, args| at(tracee, args, Modify)),
    (SYS_fchmodat, |tracee, args| at(tracee, args, Modify)),
    (FCHMODAT2, |tracee, args| at(tracee, args, Modify)),
    (SYS_fchownat, |tracee, args| at(tracee, args, Modify)),
    (SYS_setxattr, |tracee, args| here(tracee, args, Modify)),
    (SYS_utimensat, |tracee, args| at(tracee, args, Modify)),
    (SYS_truncate, |tracee, args| here(tracee, args, Modify)),
    (SYS_renameat2, rename_at),
    (RENAMEAT, rename_at),
    (SYS_linkat, |tracee, [old_folder, old, folder, path, ..]| {
        Ok(vec![
            Read(tracee.path_at(old_folder, old)?),
            Modify(tracee.path_at(folder, path)?),
        ])
    }),
    (SYS_symlinkat, |tracee, [_, folder, path, ..]| {
        Ok(vec![Modify(tracee.path_at(folder, path)?)])
    }),
    (SYS_chdir, |tracee, [path, ..]| {
        Ok(vec![ReadLink(tracee.path(path)?), ChangeFolder])
    }),
    (SYS_fchdir, |_, _| Ok(vec![ChangeFolder])),
    (SYS_connect, connect),
    (SYS_chroot, |_, _| Ok(vec![Unseen(NEW_VIEW)])),
    (SYS_pivot_root, |_, _| Ok(vec![Unseen(NEW_VIEW)])),
    (SYS_mount, |_, _| Ok(vec![Unseen(NEW_VIEW)])),
    (SYS_move_mount, |_, _| Ok(vec![Unseen(NEW_VIEW)])),
    (SYS_setns, |_, _| Ok(vec![Unseen(NEW_VIEW)])),
    (SYS_open_by_handle_at, |_, _| {
        Ok(vec![Unseen("opened a file by its handle")])
    }),
    (SYS_ptrace, |_, _| Ok(vec![LacksPrivileges])),
    (SYS_io_uring_setup, |_, _| Ok(vec![Unseen("used io_uring")])),
];

#[cfg(target_arch = "aarch64")]
const RENAMEAT: c_long = 38;
#[cfg(not(target_arch = "aarch64"))]
const RENAMEAT: c_long = SYS_renameat;

/// Newer architectures have only the calls that take a folder.
#[cfg(target_arch = "x86_64")]
const OLDER: &[(c_long, Decode)] = &[
    (SYS_readlink, |tracee, args| here(tracee, args, ReadLink)),
    (SYS_stat, |tracee, args| here(tracee, args, Stat)),
    (SYS_lstat, |tracee, args| here(tracee, args, ReadLink)),
    (SYS_access, |tracee, args| here(tracee, args, test)),
    (SYS_open, |tracee, [path, flags, ..]| {
        Ok(open(tracee.path(path)?, flags))
    }),
    (SYS_creat, |tracee, args| here(tracee, args, Overwrite)),
    (SYS_getdents, list),
    (SYS_unlink, |tracee, args| here(tracee, args, Remove)),
    (SYS_rmdir, |tracee, args| here(tracee, args, Remove)),
    (SYS_mkdir, |tracee, args| here(tracee, args, Modify)),
    (SYS_mknod, |tracee, args| here(tracee, args, Modify)),
    (SYS_chmod, |tracee, args| here(tracee, args, Modify)),
    (SYS_chown, |tracee, args| here(tracee, args, Modify)),
    (SYS_utime, |tracee, args| here(tracee, args, Modify)),
    (SYS_utimes, |tracee, args| here(tracee, args, Modify)),
    (SYS_rename, |tracee, [old, path, ..]| {
        Ok(rename(tracee.path(old)?, tracee.path(path)?))
    }),
    (SYS_link, |tracee, [old, path, ..]| {
        Ok(vec![Read(tracee.path(old)?), Modify(tracee.path(path)?)])
    }),
    (SYS_symlink, |tracee, [_, path, ..]| {
        Ok(vec![Modify(tracee.path(path)?)])
    }),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[(c_long, Decode)] = &[];

pub(crate) fn numbers() -> impl Iterator<Item = c_long> {
    ON_ALL_MACHINES
        .iter()
        .chain(OLDER)
        .map(|(number, _)| *number)
}

/// Returns no call for one that names no path.
pub(crate) fn decode(tracee: Tracee, stop: &Stop) -> io::Result<Vec<Call>> {
    let mut known = ON_ALL_MACHINES.iter().chain(OLDER);
    match known.find(|(number, _)| *number == stop.number) {
        Some((_, decode)) => decode(tracee, stop.args),
        None if stop.number < 0 => Ok(vec![Unseen("ran a program for another architecture")]),
        None => Ok(Vec::new()),
    }
}

/// For a call that opens or examines a path: the position of that argument. In the second place, it
/// follows a folder.
pub(crate) fn path_argument(number: c_long) -> Option<usize> {
    const WITH_FOLDER: [c_long; 7] = [
        SYS_openat,
        SYS_openat2,
        SYS_newfstatat,
        SYS_statx,
        SYS_readlinkat,
        SYS_faccessat,
        SYS_faccessat2,
    ];
    #[cfg(target_arch = "x86_64")]
    if [SYS_open, SYS_stat, SYS_lstat, SYS_readlink, SYS_access].contains(&number) {
        return Some(0);
    }
    WITH_FOLDER.contains(&number).then_some(1)
}

/// The positions of the paths that a `Guide` may replace, each with whether it follows a folder.
pub(crate) fn redirected_arguments(number: c_long) -> Vec<(usize, bool)> {
    #[cfg(target_arch = "x86_64")]
    if [SYS_creat, SYS_unlink, SYS_rmdir, SYS_mkdir, SYS_chmod].contains(&number) {
        return vec![(0, false)];
    } else if number == SYS_rename {
        return vec![(0, false), (1, false)];
    }
    if [SYS_unlinkat, SYS_mkdirat, SYS_fchmodat].contains(&number) {
        vec![(1, true)]
    } else if [RENAMEAT, SYS_renameat2].contains(&number) {
        vec![(1, true), (3, true)]
    } else {
        Vec::from_iter(path_argument(number).map(|position| (position, position == 1)))
    }
}

/// For a call that answers with a path: the position of the buffer for that.
pub(crate) fn buffer_for_a_path(number: c_long) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    if number == SYS_readlink {
        return Some(1);
    }
    [(SYS_getcwd, 0), (SYS_readlinkat, 2)]
        .into_iter()
        .find_map(|(call, buffer)| (call == number).then_some(buffer))
}

/// For a call whose first argument is a path.
fn here(tracee: Tracee, args: Arguments, call: fn(PathBuf) -> Call) -> io::Result<Vec<Call>> {
    Ok(vec![call(tracee.path(args[0])?)])
}

/// For a call whose first arguments are a folder and a path.
fn at(tracee: Tracee, args: Arguments, call: fn(PathBuf) -> Call) -> io::Result<Vec<Call>> {
    Ok(vec![call(tracee.path_at(args[0], args[1])?)])
}

fn open(path: PathBuf, flags: u64) -> Vec<Call> {
    let flags = flags as c_int;
    let call = if flags & O_PATH != 0 || flags & O_TMPFILE == O_TMPFILE {
        Test
    } else if flags & O_DIRECTORY != 0 {
        List
    } else if flags & O_TRUNC != 0 {
        Overwrite
    } else if flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL {
        Create
    } else if flags & (O_ACCMODE | O_CREAT) != O_RDONLY {
        Update
    } else {
        Read
    };
    vec![call(path)]
}

fn stat(tracee: Tracee, folder: u64, path: u64, flags: u64) -> io::Result<Vec<Call>> {
    let flags = flags as c_int;
    Ok(if flags & AT_EMPTY_PATH != 0 {
        Vec::new()
    } else if flags & AT_SYMLINK_NOFOLLOW == 0 {
        vec![Stat(tracee.path_at(folder, path)?)]
    } else {
        vec![ReadLink(tracee.path_at(folder, path)?)]
    })
}

fn test(path: PathBuf) -> Call {
    library::report_in(&path).unwrap_or(Test(path))
}

fn list(tracee: Tracee, args: Arguments) -> io::Result<Vec<Call>> {
    Ok(vec![List(tracee.descriptor(args[0])?)])
}

fn rename(old: PathBuf, new: PathBuf) -> Vec<Call> {
    vec![Rename { old, new }]
}

fn rename_at(tracee: Tracee, args: Arguments) -> io::Result<Vec<Call>> {
    Ok(rename(
        tracee.path_at(args[0], args[1])?,
        tracee.path_at(args[2], args[3])?,
    ))
}

fn connect(tracee: Tracee, [_, address, length, ..]: Arguments) -> io::Result<Vec<Call>> {
    let address = tracee.bytes(address, (length as usize).min(size_of::<sockaddr_un>()))?;
    let path = address
        .strip_prefix(&(AF_UNIX as sa_family_t).to_ne_bytes())
        .and_then(|name| name.split(|&byte| byte == 0).next())
        .filter(|name| !name.is_empty());
    Ok(vec![Connect(
        path.map(|name| OsStr::from_bytes(name).into()),
    )])
}
