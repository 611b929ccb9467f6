//! Reads the memory and the state of a stopped process.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Every page size is a multiple of this, so a read that stays within such a block cannot fail
/// halfway.
const BLOCK: u64 = 512;

/// Linux refuses a longer argument.
const MAX_STRING_BYTES: usize = 128 << 10;

const SET_ID_BITS: u32 = 0o6000;

pub(crate) type Arguments = [u64; 6];

/// A process that waits at a system call.
pub(crate) struct Stop {
    pub pid: libc::pid_t,
    /// The call's number, or -1 for a call of another architecture.
    pub number: libc::c_long,
    pub args: Arguments,
    /// The address of the code that makes the call.
    pub caller: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Tracee {
    pub pid: libc::pid_t,
    /// Some watched process has changed its working folder, so this one's must be looked up.
    pub may_have_moved: bool,
}

/// The program that a process runs.
#[derive(Debug)]
pub struct Program {
    /// The path without links.
    pub path: PathBuf,
    /// The dynamic loader of GNU's C library has started it.
    pub has_glibc: bool,
    /// The addresses of the dynamic loader's code.
    loader: Range<u64>,
}

impl Program {
    pub(crate) fn is_loader(&self, address: u64) -> bool {
        self.loader.contains(&address)
    }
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

    #[expect(
        unsafe_code,
        reason = "no safe wrapper writes another process's memory"
    )]
    pub fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let local = libc::iovec {
            iov_base: bytes.as_ptr().cast_mut().cast(),
            iov_len: bytes.len(),
        };
        let remote = libc::iovec {
            iov_base: address as *mut _,
            iov_len: bytes.len(),
        };
        // SAFETY: the kernel only reads `bytes`, and checks the remote address.
        if unsafe { libc::process_vm_writev(self.pid, &local, 1, &remote, 1, 0) }
            == bytes.len() as isize
        {
            return Ok(());
        }
        // A write through this file is slower, but makes the stack grow, as the process's own would, and may change code.
        let memory = File::options()
            .write(true)
            .open(format!("/proc/{}/mem", self.pid))?;
        memory.write_all_at(bytes, address)
    }

    /// Reads a list that ends in a null.
    pub fn pointers(self, mut address: u64) -> io::Result<Vec<u64>> {
        let mut pointers = Vec::new();
        while let pointer @ 1.. = self.word(address)? {
            pointers.push(pointer);
            address += 8;
        }
        Ok(pointers)
    }

    /// Reads a list such as `argv`.
    pub fn strings(self, address: u64) -> io::Result<Vec<OsString>> {
        let pointers = self.pointers(address)?.into_iter();
        pointers.map(|pointer| self.string(pointer)).collect()
    }

    /// A link that leads to an open file.
    pub fn link_to(self, descriptor: u64) -> PathBuf {
        format!("/proc/{}/fd/{}", self.pid, descriptor as i32).into()
    }

    /// The path of an open file.
    pub fn descriptor(self, descriptor: u64) -> io::Result<PathBuf> {
        fs::read_link(self.link_to(descriptor))
    }

    /// The path that a call such as `openat` means by its first two arguments.
    pub fn path_at(self, folder: u64, address: u64) -> io::Result<PathBuf> {
        let is_working_folder = folder as i32 == libc::AT_FDCWD;
        if address == 0 && !is_working_folder {
            return self.descriptor(folder);
        }
        let named = PathBuf::from(self.string(address)?);
        let is_from_folder = named.is_relative() && !is_working_folder;
        let path = without_own_links(named);
        if path.is_absolute() {
            Ok(path)
        } else if is_from_folder {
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

    pub fn is_set_id(self) -> io::Result<bool> {
        Ok(fs::metadata(format!("/proc/{}/exe", self.pid))?.mode() & SET_ID_BITS != 0)
    }

    pub fn program(self) -> io::Result<Program> {
        let maps = fs::read(format!("/proc/{}/maps", self.pid))?;
        let maps = String::from_utf8_lossy(&maps);
        let loader = maps.lines().find_map(loader_code);
        Ok(Program {
            path: fs::read_link(format!("/proc/{}/exe", self.pid))?,
            has_glibc: loader.is_some() && !maps.contains("/ld-musl"),
            loader: loader.unwrap_or(0..0),
        })
    }
}

/// The links to a process's own folders would lead elsewhere for the watcher.
fn without_own_links(path: PathBuf) -> PathBuf {
    if !path.as_os_str().as_encoded_bytes().starts_with(b"/proc/") {
        return path;
    }
    for own in ["/proc/self", "/proc/thread-self"] {
        for (link, folder) in [("cwd", "."), ("root", "/")] {
            if let Ok(rest) = path.strip_prefix(Path::new(own).join(link)) {
                return Path::new(folder).join(rest);
            }
        }
    }
    path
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
