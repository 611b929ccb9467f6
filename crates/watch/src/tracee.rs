//! Reads the memory and the state of a stopped process.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// Every page size is a multiple of this, so a read that stays within such a block cannot fail
/// halfway.
const BLOCK: u64 = 512;

/// Linux refuses a longer argument.
const MAX_STRING_BYTES: usize = 128 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Tracee {
    pub pid: libc::pid_t,
    /// Some watched process has changed its working folder, so this one's must be looked up.
    pub may_have_moved: bool,
}

/// The program that a process runs.
pub(crate) struct Program {
    pub path: PathBuf,
    /// The addresses of the dynamic loader's code.
    pub loader: Range<u64>,
}

impl Tracee {
    #[expect(unsafe_code, reason = "no safe wrapper reads another process's memory")]
    pub fn bytes(self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0u8; length];
        let local = libc::iovec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: length,
        };
        let remote = libc::iovec {
            iov_base: address as *mut _,
            iov_len: length,
        };
        // SAFETY: the kernel writes at most `length` bytes into `bytes`, and checks the remote
        // address.
        match unsafe { libc::process_vm_readv(self.pid, &local, 1, &remote, 1, 0) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(bytes),
        }
    }

    pub fn word(self, address: u64) -> io::Result<u64> {
        let bytes = self.bytes(address, 8)?;
        Ok(bytes.first_chunk().copied().map_or(0, u64::from_ne_bytes))
    }

    fn string(self, mut address: u64) -> io::Result<OsString> {
        let mut text = Vec::new();
        while text.len() < MAX_STRING_BYTES {
            let length = BLOCK - address % BLOCK;
            let block = self.bytes(address, length as usize)?;
            if let Some(end) = block.iter().position(|&byte| byte == 0) {
                text.extend(&block[..end]);
                break;
            }
            text.extend(block);
            address += length;
        }
        Ok(OsString::from_vec(text))
    }

    /// Reads a list such as `argv`.
    pub fn strings(self, mut address: u64) -> io::Result<Vec<OsString>> {
        let mut strings = Vec::new();
        while let pointer @ 1.. = self.word(address)? {
            strings.push(self.string(pointer)?);
            address += 8;
        }
        Ok(strings)
    }

    /// The path of an open file.
    pub fn descriptor(self, descriptor: u64) -> io::Result<PathBuf> {
        fs::read_link(format!("/proc/{}/fd/{}", self.pid, descriptor as i32))
    }

    /// The path that a call such as `openat` means by its first two arguments.
    pub fn path_at(self, folder: u64, address: u64) -> io::Result<PathBuf> {
        let is_working_folder = folder as i32 == libc::AT_FDCWD;
        if address == 0 && !is_working_folder {
            return self.descriptor(folder);
        }
        let path = PathBuf::from(self.string(address)?);
        if path.is_absolute() {
            Ok(path)
        } else if !is_working_folder {
            Ok(self.descriptor(folder)?.join(path))
        } else if self.may_have_moved {
            Ok(fs::read_link(format!("/proc/{}/cwd", self.pid))?.join(path))
        } else {
            Ok(path)
        }
    }

    pub fn path(self, address: u64) -> io::Result<PathBuf> {
        self.path_at(libc::AT_FDCWD as u64, address)
    }

    pub fn program(self) -> io::Result<Program> {
        let maps = fs::read(format!("/proc/{}/maps", self.pid))?;
        Ok(Program {
            path: fs::read_link(format!("/proc/{}/exe", self.pid))?,
            loader: String::from_utf8_lossy(&maps)
                .lines()
                .find_map(loader_code)
                .unwrap_or(0..0),
        })
    }
}

/// Reads a line such as `7f10-7f36 r-xp 00001000 fe:00 1234 /usr/lib/ld-linux-x86-64.so.2`.
fn loader_code(line: &str) -> Option<Range<u64>> {
    let name = Path::new(line).file_name()?.to_str()?;
    if !(name.starts_with("ld-") && name.contains(".so") && line.contains(" r-xp ")) {
        return None;
    }
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
}
