//! Puts another program in the place of one that a process has just started, and lets the process go, or
//! ends it at once.
//!
//! The process keeps its id, its words, its folder, its open files and its limits, so its parent
//! cannot tell.

use crate::registers::Registers;
use crate::tracee::Tracee;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol, ReadCache};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Calls `execve` with the path in the fourth argument's register, since the first may get the result
/// of the call that is just ending. Then it traps.
const EXECUTE: &[u8] = if cfg!(target_arch = "x86_64") {
    // mov rdi, r10; mov eax, 59; syscall; ud2
    b"\x4c\x89\xd7\xb8\x3b\0\0\0\x0f\x05\x0f\x0b"
} else {
    // mov x0, x3; mov x8, 221; svc 0; brk 0
    b"\xe0\x03\x03\xaa\xa8\x1b\x80\xd2\x01\0\0\xd4\0\0\x20\xd4"
};

/// Calls `exit_group` with 0.
const EXIT: &[u8] = if cfg!(target_arch = "x86_64") {
    // xor edi, edi; mov eax, 231; syscall
    b"\x31\xff\xb8\xe7\0\0\0\x0f\x05"
} else {
    // mov x0, 0; mov x8, 94; svc 0
    b"\0\0\x80\xd2\xc8\x0b\x80\xd2\x01\0\0\xd4"
};

/// A program that a command has started, just as it would have run.
pub struct Started {
    /// The path without links.
    pub program: PathBuf,
    /// The first is the name that it was called by.
    pub words: Vec<OsString>,
    /// Each is a name, `=` and a value.
    pub variables: Vec<OsString>,
    /// For each word that starts with `@`, the text of that file, which the command may remove.
    pub response_files: Vec<Option<Vec<u8>>>,
}

/// Gets a program's real path and its words.
pub(crate) type Chooser = Arc<dyn Fn(&Path, &[OsString]) -> Option<Successor> + Send + Sync>;

pub struct Successor {
    pub program: PathBuf,
    /// These follow the process's own variables, which therefore win.
    pub variables: Vec<(OsString, OsString)>,
}

/// Whether the process sees this machine's files, and has this user's rights to them.
fn is_like_this_one(tracee: Tracee) -> io::Result<bool> {
    let traits = |process: &str| -> io::Result<_> {
        let root = fs::metadata(format!("/proc/{process}/root"))?;
        let mounts = fs::metadata(format!("/proc/{process}/ns/mnt"))?.ino();
        let user = fs::metadata(format!("/proc/{process}"))?.uid();
        Ok((root.dev(), root.ino(), mounts, user))
    };
    Ok(traits(&tracee.pid.to_string())? == traits("self")?)
}

/// Whether the program may want to trace its children, as strace does. A process has only one tracer.
fn imports_ptrace(tracee: Tracee) -> io::Result<bool> {
    let file = ReadCache::new(fs::File::open(format!("/proc/{}/exe", tracee.pid))?);
    Ok(
        ElfFile64::<Endianness, _>::parse(&file).is_ok_and(|program| {
            let mut imports = program.dynamic_symbols().filter(ObjectSymbol::is_undefined);
            imports.any(|symbol| symbol.name() == Ok("ptrace"))
        }),
    )
}

/// Call this when a process has just started a program. Returns whether it must now be let go.
pub(crate) fn prepare(tracee: Tracee, choose: &Chooser) -> io::Result<bool> {
    let registers = Registers::of(tracee.pid)?;
    if registers.stop().number < 0 {
        return Ok(false);
    }
    let program = fs::read_link(format!("/proc/{}/exe", tracee.pid))?;
    // The stack holds the number of words, the words, a null, and the variables.
    let words_at = registers.stack_pointer() + 8;
    let words = tracee.strings(words_at)?;
    let successor = if tracee.is_set_id()? {
        // A traced program gains no privileges, so it starts again untraced.
        Some(Successor {
            program,
            variables: Vec::new(),
        })
    } else if is_like_this_one(tracee)? {
        choose(&program, &words)
    } else {
        None
    };
    let Some(successor) = successor else {
        return imports_ptrace(tracee);
    };

    let mut free = registers.stack_pointer();
    let mut push = |bytes: &[u8]| -> io::Result<u64> {
        free = (free - bytes.len() as u64) & !7;
        tracee.write(free, bytes).map(|()| free)
    };
    let mut variables = tracee.pointers(words_at + 8 * (words.len() as u64 + 1))?;
    for (name, value) in &successor.variables {
        variables.push(push(
            &[name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat(),
        )?);
    }
    let list = variables.into_iter().chain([0]).flat_map(u64::to_ne_bytes);
    let variables_at = push(&Vec::from_iter(list))?;
    let path_at = push(&[successor.program.as_os_str().as_bytes(), b"\0"].concat())?;
    tracee.write(registers.stop().caller, EXECUTE)?;
    registers.set_arguments(&[(1, words_at), (2, variables_at), (3, path_at)])?;
    Ok(true)
}

/// Call this when a process has just started a program. The process then ends with the status 0 instead.
pub(crate) fn skip(tracee: Tracee) -> io::Result<Started> {
    let registers = Registers::of(tracee.pid)?;
    if registers.stop().number < 0 {
        return Err(io::ErrorKind::Unsupported.into());
    }
    tracee.write(registers.stop().caller, EXIT)?;
    let words_at = registers.stack_pointer() + 8;
    let words = tracee.strings(words_at)?;
    let text_of =
        |word: &OsString| fs::read(OsStr::from_bytes(word.as_bytes().strip_prefix(b"@")?)).ok();
    Ok(Started {
        program: fs::read_link(format!("/proc/{}/exe", tracee.pid))?,
        variables: tracee.strings(words_at + 8 * (words.len() as u64 + 1))?,
        response_files: words.iter().map(text_of).collect(),
        words,
    })
}
