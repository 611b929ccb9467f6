//! A small library that is loaded into each watched program. It reports each call of `getenv`, which no system
//! call shows, and it keeps the [log](crate::log).

use crate::event::Call;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

const CODE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/variables.so"));

/// These two are as in `variables.c`.
const PREFIX: &[u8] = b"/dev/null/kfarm-variable/";
const MAX_NAME: usize = 255;

/// Scripts take low descriptors for themselves.
const LOWEST_DESCRIPTOR: i32 = 200;

/// The library is a file in memory, since many machines run no code from their temporary folders.
pub(crate) struct Library {
    pub file: File,
    /// Its path for a process that has inherited the descriptor.
    inherited: String,
    /// Its path for any process that is not confined, even one that closes what it inherits.
    shared: String,
}

impl Library {
    pub fn new() -> io::Result<Self> {
        let mut file = File::from(memfd_create("kfarm-variables", MemfdFlags::CLOEXEC)?);
        file.write_all(CODE)?;
        let file = File::from(fcntl_dupfd_cloexec(file, LOWEST_DESCRIPTOR)?);
        let path = |process: &str| format!("/proc/{process}/fd/{}", file.as_raw_fd());
        Ok(Self {
            inherited: path("self"),
            shared: path(&std::process::id().to_string()),
            file,
        })
    }

    /// The user's own libraries stay first.
    pub fn preload(&self, command: &mut Command, is_confined: bool) {
        let of_command = command
            .get_envs()
            .find_map(|(name, list)| (name == "LD_PRELOAD").then_some(list?.to_owned()));
        let mut list = of_command
            .or_else(|| std::env::var_os("LD_PRELOAD"))
            .unwrap_or_default();
        list.push(" ");
        list.push(if is_confined {
            &self.inherited
        } else {
            &self.shared
        });
        command.env("LD_PRELOAD", list);
    }

    /// Runs in the child, between fork and exec.
    pub fn pass_on(&self) -> io::Result<()> {
        Ok(fcntl_setfd(&self.file, FdFlags::empty())?)
    }

    pub fn is_at(&self, path: &Path) -> bool {
        [&self.inherited, &self.shared]
            .iter()
            .any(|own| path.as_os_str() == own.as_str())
    }
}

/// What the library means by a look at this path, if it is one of its reports.
pub(crate) fn report_in(path: &Path) -> Option<Call> {
    let name = path.as_os_str().as_bytes().strip_prefix(PREFIX)?;
    Some(match name.len() {
        MAX_NAME => Call::Unseen("read a variable with a very long name"),
        _ => report_of(name),
    })
}

pub(crate) fn report_of(name: &[u8]) -> Call {
    match name {
        b"" => Call::ShowsVariables,
        b"=local time" => Call::LocalTime,
        _ => Call::Variable(OsStr::from_bytes(name).to_owned()),
    }
}
