//! The calls that tools have made without a stop. The library notes them in memory that it shares with the
//! watcher, and `log.c` says which calls those are.

#![expect(unsafe_code, reason = "shared memory has no safe wrapper")]

use crate::event::{Call, Found};
use crate::library::{self, Library};
use libc::pid_t;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::process::{Resource, getrlimit};
use std::ffi::{CStr, OsStr};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// These are as in `log.c`.
pub(crate) const UNWATCHED: u32 = 0x6b66_726d;
const START: u64 = 1 << 20;
const BYTES: usize = 4 << 20;

/// A note takes longer only if its writer was stopped or killed.
const LONGEST_WRITE: Duration = Duration::from_millis(200);

#[repr(C)]
struct Header {
    state: AtomicU64,
    old_before: AtomicI64,
    has_moved: AtomicU64,
}

pub(crate) struct Log {
    library: Arc<Library>,
    address: usize,
    /// How many bytes of notes were taken.
    taken: u32,
}

pub(crate) struct Note {
    pub pid: pid_t,
    pub call: Call,
    pub found: Found,
}

impl Log {
    pub fn new(library: Arc<Library>, old_before: i64) -> io::Result<Self> {
        let length = START + BYTES as u64;
        // The limit holds for a file in memory too, and a signal enforces it.
        if getrlimit(Resource::Fsize)
            .current
            .is_some_and(|most| most < length)
        {
            return Err(ErrorKind::FileTooLarge.into());
        }
        library.file.set_len(length)?;
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is a new one.
        let address = unsafe {
            mmap(
                std::ptr::null_mut(),
                size_of::<Header>(),
                rights,
                MapFlags::SHARED,
                &library.file,
                START,
            )?
        };
        let log = Self {
            library,
            address: address as usize,
            taken: 0,
        };
        log.header().old_before.store(old_before, Ordering::SeqCst);
        Ok(log)
    }

    fn header(&self) -> &Header {
        // SAFETY: the page is mapped as long as `self` lives, and any bits are a header.
        unsafe { &*(self.address as *const Header) }
    }

    /// From now on a call with a relative path stops.
    pub fn note_change_of_folder(&self) {
        self.header().has_moved.store(1, Ordering::SeqCst);
    }

    /// The end of the notes, at a moment when none is half written.
    fn end(&self) -> io::Result<u32> {
        let start = Instant::now();
        loop {
            match u32::try_from(self.header().state.load(Ordering::Acquire)) {
                Ok(end) => return Ok(end),
                Err(_) if start.elapsed() > LONGEST_WRITE => return Err(ErrorKind::TimedOut.into()),
                Err(_) => std::thread::yield_now(),
            }
        }
    }

    /// The notes since the last time, in order.
    pub fn take(&mut self) -> io::Result<Vec<Note>> {
        let end = self.end()?;
        let length = end
            .checked_sub(self.taken)
            .filter(|_| (end as usize) < BYTES);
        let mut bytes = vec![0; length.ok_or(ErrorKind::InvalidData)? as usize];
        let offset = START + size_of::<Header>() as u64 + u64::from(self.taken);
        self.library.file.read_exact_at(&mut bytes, offset)?;
        self.taken = end;
        let mut rest = &bytes[..];
        let mut notes = Vec::new();
        while !rest.is_empty() {
            notes.push(next_note(&mut rest).ok_or(ErrorKind::InvalidData)?);
        }
        Ok(notes)
    }
}

fn next_note(bytes: &mut &[u8]) -> Option<Note> {
    let (kind, rest) = bytes.split_first()?;
    let (pid, rest) = rest.split_first_chunk()?;
    let text = CStr::from_bytes_until_nul(rest).ok()?.to_bytes();
    *bytes = &rest[text.len() + 1..];
    let path = || OsStr::from_bytes(text).into();
    let (call, found) = match kind {
        b'r' => (Call::Read(path()), Found::Old),
        b'R' => (Call::Read(path()), Found::Nothing),
        b'l' => (Call::ReadLink(path()), Found::NoLink),
        b'L' => (Call::ReadLink(path()), Found::Nothing),
        b'T' => (Call::Test(path()), Found::Nothing),
        b'v' => (library::report_of(text), Found::NotYet),
        _ => return None,
    };
    Some(Note {
        pid: pid_t::from_ne_bytes(*pid),
        call,
        found,
    })
}

impl Drop for Log {
    fn drop(&mut self) {
        // SAFETY: no reference to the header outlives `self`.
        if let Err(error) = unsafe { munmap(self.address as *mut _, size_of::<Header>()) } {
            tracing::debug!("cannot unmap a log: {error}");
        }
    }
}
