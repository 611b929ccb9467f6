//! The seccomp filter that stops a process at the watched calls.

use crate::calls;
use crate::log::UNWATCHED;
use crate::method::Method;
use libc::*;
use std::io;
use std::mem::offset_of;

/// How seccomp names this machine's own system calls, or 0 where kfarm cannot watch.
pub(crate) const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") {
    0xC000_003E
} else if cfg!(target_arch = "aarch64") {
    0xC000_00B7
} else {
    0
};

/// The calls of x86's x32 programs have this bit in their numbers.
const X32: u32 = 0x4000_0000;

/// The `stat` calls, each with the position of its flags. With `AT_EMPTY_PATH` they only stand for
/// `fstat`, which is frequent and names no path.
const STAT_FLAGS: [(c_long, usize); 2] = [(SYS_newfstatat, 3), (SYS_statx, 2)];

/// The `open` calls, each with the position of its flags.
#[cfg(target_arch = "x86_64")]
const OPEN_FLAGS: &[(c_long, usize)] = &[(SYS_openat, 2), (SYS_open, 1)];
#[cfg(not(target_arch = "x86_64"))]
const OPEN_FLAGS: &[(c_long, usize)] = &[(SYS_openat, 2)];

pub(crate) struct Filter(Vec<sock_filter>);

fn load(offset: usize) -> sock_filter {
    sock_filter {
        code: (BPF_LD | BPF_W | BPF_ABS) as u16,
        jt: 0,
        jf: 0,
        k: offset as u32,
    }
}

/// Skips `if_true` or `if_false` instructions.
fn jump(test: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter {
        code: (BPF_JMP | test | BPF_K) as u16,
        jt: if_true,
        jf: if_false,
        k: value,
    }
}

fn answer(action: u32) -> sock_filter {
    sock_filter {
        code: (BPF_RET | BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: action,
    }
}

impl Filter {
    /// With `has_log`, the calls that the library marks do not stop.
    pub fn new(method: Method, has_log: bool, has_guide: bool) -> Self {
        let trace = SECCOMP_RET_TRACE;
        // A notification cannot be followed to the call's end, so it serves only calls that look.
        let look = match method {
            Method::Notify => SECCOMP_RET_USER_NOTIF,
            Method::Ptrace => trace,
        };
        let mut code = vec![
            load(offset_of!(seccomp_data, arch)),
            jump(BPF_JEQ, ARCHITECTURE, 1, 0),
            answer(trace),
            load(offset_of!(seccomp_data, nr)),
            jump(BPF_JSET, X32, 0, 1),
            answer(trace),
        ];
        for number in [SYS_newfstatat, SYS_openat].into_iter().filter(|_| has_log) {
            code.extend([
                jump(BPF_JEQ, number as u32, 0, 3),
                load(offset_of!(seccomp_data, args) + 4),
                jump(BPF_JEQ, UNWATCHED, 0, 1),
                answer(SECCOMP_RET_ALLOW),
                load(offset_of!(seccomp_data, nr)),
            ]);
        }
        for (calls, flags, action) in [
            (&STAT_FLAGS[..], AT_EMPTY_PATH, SECCOMP_RET_ALLOW),
            (OPEN_FLAGS, O_ACCMODE | O_CREAT | O_TRUNC, trace),
        ] {
            for &(number, position) in calls {
                code.extend([
                    jump(BPF_JEQ, number as u32, 0, 4),
                    load(offset_of!(seccomp_data, args) + 8 * position),
                    jump(BPF_JSET, flags as u32, 0, 1),
                    answer(action),
                    answer(look),
                ]);
            }
        }
        for number in calls::numbers().chain(has_guide.then_some(SYS_getcwd)) {
            let only_looks = calls::path_argument(number).is_some() && number != SYS_openat2;
            let action = if only_looks { look } else { trace };
            code.extend([jump(BPF_JEQ, number as u32, 0, 1), answer(action)]);
        }
        code.push(answer(SECCOMP_RET_ALLOW));
        Self(code)
    }

    /// Puts the filter on this process, and returns what the system call does. It is safe between
    /// fork and exec.
    #[expect(unsafe_code, reason = "seccomp has no safe wrapper")]
    pub fn install(&self, flags: c_ulong) -> io::Result<c_int> {
        rustix::thread::set_no_new_privs(true)?;
        let program = sock_fprog {
            len: self.0.len() as u16,
            filter: self.0.as_ptr().cast_mut(),
        };
        // Before Linux 5.16, a filter would otherwise turn on Spectre defences that slow a
        // compiler.
        let flags = flags | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the kernel only reads `program` and the code, which both outlive the call.
        match unsafe {
            syscall(
                SYS_seccomp,
                SECCOMP_SET_MODE_FILTER,
                flags,
                &raw const program,
            )
        } {
            -1 => Err(io::Error::last_os_error()),
            result => Ok(result as c_int),
        }
    }
}
