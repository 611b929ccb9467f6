//! Reads what a process is about to write to the files that are followed.
//!
//! A call that is not here, or a write through a mapping, goes unreported. The file then differs from
//! what the reports add up to, as it does when another process writes it.

use crate::event::Call;
use crate::tracee::{Stop, Tracee};
use libc::*;
use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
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

/// A larger write is reported as several.
const PART_BYTES: u64 = 1 << 20;

/// Passes on what a copy from an open file would take.
fn copied(
    tracee: Tracee,
    descriptor: u64,
    length: u64,
    take: &mut impl FnMut(Vec<u8>),
) -> io::Result<()> {
    if tracee.link_to(descriptor).is_file() {
        let file = File::open(tracee.link_to(descriptor))?;
        let start = state(tracee, descriptor)?.0;
        let end = start.saturating_add(length).min(file.metadata()?.len());
        for at in (start..end).step_by(PART_BYTES as usize) {
            let mut bytes = vec![0; (end - at).min(PART_BYTES) as usize];
            file.read_exact_at(&mut bytes, at)?;
            take(bytes);
        }
    }
    Ok(())
}

fn in_memory(
    tracee: Tracee,
    start: u64,
    length: u64,
    take: &mut impl FnMut(Vec<u8>),
) -> io::Result<()> {
    for at in (0..length).step_by(PART_BYTES as usize) {
        take(tracee.bytes(start + at, (length - at).min(PART_BYTES) as usize)?);
    }
    Ok(())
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

    /// Reports what a call changes in a followed file.
    #[expect(non_upper_case_globals, reason = "the C library names the calls")]
    pub fn decode(&self, tracee: Tracee, stop: &Stop, tell: impl Fn(Call)) -> io::Result<()> {
        let [first, second, third, fourth, fifth, _] = stop.args;
        let descriptor = match stop.number {
            SYS_write | SYS_pwrite64 | SYS_writev | SYS_sendfile | SYS_ftruncate => first,
            SYS_copy_file_range => third,
            _ => return Ok(()),
        };
        let Ok(file) = tracee.link_to(descriptor).metadata() else {
            return Ok(());
        };
        let Some(path) = self.0.get(&id(&file)).cloned() else {
            return Ok(());
        };
        let (position, flags) = state(tracee, descriptor)?;
        let mut offset = if flags & O_APPEND != 0 {
            None
        } else if stop.number == SYS_pwrite64 {
            Some(fourth)
        } else {
            Some(position)
        };
        let take = &mut |bytes: Vec<u8>| {
            let next = offset.map(|offset| offset + bytes.len() as u64);
            let offset = std::mem::replace(&mut offset, next);
            tell(Call::Write {
                path: path.clone(),
                offset,
                bytes,
            });
        };
        match stop.number {
            SYS_ftruncate => tell(Call::Resize(path.clone(), second)),
            SYS_writev => {
                for part in (0..third).map(|number| second + 16 * number) {
                    in_memory(tracee, tracee.word(part)?, tracee.word(part + 8)?, take)?;
                }
            }
            SYS_sendfile => copied(tracee, second, fourth, take)?,
            SYS_copy_file_range => copied(tracee, first, fifth, take)?,
            _ => in_memory(tracee, second, third, take)?,
        }
        Ok(())
    }
}
