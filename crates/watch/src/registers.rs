//! The registers of a process that ptrace has stopped at a system call.

#![expect(unsafe_code, reason = "ptrace has no safe wrapper")]

use crate::calls;
use crate::tracee::Stop;
use libc::*;
use std::io;

/// The positions of words in `user_regs_struct`, and how many it has.
struct Layout {
    count: usize,
    number: usize,
    args: [usize; 6],
    program_counter: usize,
    stack_pointer: usize,
    result: usize,
}

const LAYOUT: Layout = if cfg!(target_arch = "x86_64") {
    Layout {
        count: 27,
        number: 15,
        args: [14, 13, 12, 7, 9, 8],
        program_counter: 16,
        stack_pointer: 19,
        result: 10,
    }
} else {
    Layout {
        count: 34,
        number: 8,
        args: [0, 1, 2, 3, 4, 5],
        program_counter: 32,
        stack_pointer: 31,
        result: 0,
    }
};

/// The kernel's own results of a call that a signal has cut short. After the first, the call fails if
/// the signal's handler lacks `SA_RESTART`. After the second, it is always made again.
const ERESTARTSYS: i64 = 512;
const ERESTARTNOINTR: i64 = 513;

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

    /// The call's result, or `None` if the call is only about to be made.
    pub fn result(&self) -> Option<i64> {
        let result = self.words[LAYOUT.result] as i64;
        // On Arm, the kernel tells the two stops apart by x7.
        let has_ended = if cfg!(target_arch = "x86_64") {
            result != -i64::from(ENOSYS)
        } else {
            self.words[7] != 0
        };
        (has_ended && self.is_native).then_some(result)
    }

    /// Each argument comes with its position.
    pub fn set_arguments(mut self, arguments: &[(usize, u64)]) -> io::Result<()> {
        for &(position, value) in arguments {
            self.words[LAYOUT.args[position]] = value;
        }
        self.transfer(PTRACE_SETREGSET).map(drop)
    }

    /// For a call that has ended. On Arm, its result takes the place of its first argument.
    pub fn restore(
        &mut self,
        arguments: impl Iterator<Item = (usize, u64)>,
        result: i64,
    ) -> io::Result<()> {
        for (position, value) in arguments {
            self.words[LAYOUT.args[position]] = value;
        }
        self.words[LAYOUT.result] = result as u64;
        self.transfer(PTRACE_SETREGSET).map(drop)
    }

    /// Call this before a signal is delivered. A call that waited for the answer to its notification
    /// would fail with `EINTR`, which no program expects of `stat`. Only x86-64 lets a tracer mend that.
    pub fn repeat_interrupted_call(mut self) -> io::Result<()> {
        if self.result() != Some(-ERESTARTSYS) || calls::path_argument(self.stop().number).is_none()
        {
            return Ok(());
        }
        self.words[LAYOUT.result] = -ERESTARTNOINTR as u64;
        self.transfer(PTRACE_SETREGSET).map(drop)
    }
}
