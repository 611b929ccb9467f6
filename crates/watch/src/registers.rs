//! The registers of a process that ptrace has stopped at a system call.

#![expect(unsafe_code, reason = "ptrace has no safe wrapper")]

use crate::tracees::Stop;
use libc::*;
use std::io;

/// The positions of words in `user_regs_struct`, and how many it has.
struct Layout {
    count: usize,
    number: usize,
    args: [usize; 6],
    program_counter: usize,
    stack_pointer: usize,
}

const LAYOUT: Layout = if cfg!(target_arch = "x86_64") {
    Layout {
        count: 27,
        number: 15,
        args: [14, 13, 12, 7, 9, 8],
        program_counter: 16,
        stack_pointer: 19,
    }
} else {
    Layout {
        count: 34,
        number: 8,
        args: [0, 1, 2, 3, 4, 5],
        program_counter: 32,
        stack_pointer: 31,
    }
};

pub(crate) struct Registers {
    pid: pid_t,
    words: [u64; LAYOUT.count],
    /// A 32-bit program has fewer bytes of registers.
    is_native: bool,
}

impl Registers {
    pub fn of(pid: pid_t) -> io::Result<Self> {
        let mut registers = Self {
            pid,
            words: [0; LAYOUT.count],
            is_native: true,
        };
        registers.is_native = registers.transfer(PTRACE_GETREGSET)? == 8 * LAYOUT.count;
        Ok(registers)
    }

    /// Returns how many bytes were copied.
    fn transfer(&mut self, request: c_uint) -> io::Result<usize> {
        let mut buffer = iovec {
            iov_base: self.words.as_mut_ptr().cast(),
            iov_len: 8 * LAYOUT.count,
        };
        // SAFETY: the kernel reads or writes at most `iov_len` bytes of `words`.
        match unsafe { ptrace(request, self.pid, NT_PRSTATUS as c_long, &raw mut buffer) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(buffer.iov_len),
        }
    }

    pub fn stop(&self) -> Stop {
        Stop {
            pid: self.pid,
            number: if self.is_native {
                self.words[LAYOUT.number] as c_long
            } else {
                -1
            },
            args: LAYOUT.args.map(|position| self.words[position]),
            caller: self.words[LAYOUT.program_counter],
        }
    }

    pub fn stack_pointer(&self) -> u64 {
        self.words[LAYOUT.stack_pointer]
    }

    pub fn set_argument(mut self, position: usize, value: u64) -> io::Result<()> {
        self.words[LAYOUT.args[position]] = value;
        self.transfer(PTRACE_SETREGSET).map(drop)
    }
}
