//! Reads what a process is about to write to the files that are followed.
//!
//! A call that is not here, or a write through a mapping, goes unreported. The file then differs from
//! what the reports add up to, as it does when another process writes it.

use crate::event::Call;
use crate::tracee::{Stop, Tracee};
use libc::*;
use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// Each file's path as it was opened, by its device and inode.
#[derive(Default)]
pub(crate) struct Followed(HashMap<(u64, u64), PathBuf>);

fn id(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

/// The position and the flags of an open file.
fn state(tracee: Tracee, descriptor: u64) -> io::Result<(u64, c_int)> {
    let text = fs::read_to_string(format!("/proc/{}/fdinfo/{}", tracee.pid, descriptor as i32))?;
    let field = |name: &str, radix: u32| {
        let value = text.lines().find_map(|line| line.strip_prefix(name));
        u64::from_str_radix(value.unwrap_or_default().trim(), radix).map_err(io::Error::other)
    };
    Ok((field("pos:", 10)?, field("flags:", 8)? as c_int))
}

/// What a copy from an open file would take.
fn copied(tracee: Tracee, descriptor: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if tracee.link_to(descriptor).is_file() {
        let mut file = File::open(tracee.link_to(descriptor))?;
        file.seek(SeekFrom::Start(state(tracee, descriptor)?.0))?;
        file.take(length).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

fn gathered(tracee: Tracee, list: u64, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for part in (0..count).map(|number| list + 16 * number) {
        bytes.extend(tracee.bytes(tracee.word(part)?, tracee.word(part + 8)? as usize)?);
    }
    Ok(bytes)
}

impl Followed {
    /// Follows a file that the process has just opened.
    pub fn add(&mut self, tracee: Tracee, descriptor: u64, path: PathBuf) -> Option<Call> {
        let file = tracee.link_to(descriptor).metadata().ok()?;
        self.0.insert(id(&file), path.clone());

        Some(Call::Opened(path))
    }

    pub fn has_one_open(&self, tracee: Tracee) -> bool {
        let open = fs::read_dir(format!("/proc/{}/fd", tracee.pid));
        let mut files = open.into_iter().flatten().flatten();
        files
            .any(|file| fs::metadata(file.path()).is_ok_and(|file| self.0.contains_key(&id(&file))))
    }

    /// Returns `None` for a call that changes no followed file.
    #[expect(non_upper_case_globals, reason = "the C library names the calls")]
    pub fn decode(&self, tracee: Tracee, stop: &Stop) -> io::Result<Option<Call>> {
        let [first, second, third, fourth, fifth, _] = stop.args;
        let descriptor = match stop.number {
            SYS_write | SYS_pwrite64 | SYS_writev | SYS_sendfile | SYS_ftruncate => first,
            SYS_copy_file_range => third,
            _ => return Ok(None),
        };
        let Ok(file) = tracee.link_to(descriptor).metadata() else {
            return Ok(None);
        };
        let Some(path) = self.0.get(&id(&file)).cloned() else {
            return Ok(None);
        };
        let bytes = match stop.number {
            SYS_ftruncate => return Ok(Some(Call::Resize(path, second))),
            SYS_writev => gathered(tracee, second, third)?,
            SYS_sendfile => copied(tracee, second, fourth)?,
            SYS_copy_file_range => copied(tracee, first, fifth)?,
            _ => tracee.bytes(second, third as usize)?,
        };
        let (position, flags) = state(tracee, descriptor)?;
        let offset = if flags & O_APPEND != 0 {
            None
        } else if stop.number == SYS_pwrite64 {
            Some(fourth)
        } else {
            Some(position)
        };
        Ok(Some(Call::Write {
            path,
            offset,
            bytes,
        }))
    }
}
