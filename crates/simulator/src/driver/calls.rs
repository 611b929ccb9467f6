//! What all calls of the driver share: the GPU, and the statuses that they return.

use crate::Result;
use crate::memory::Memory;
use crate::program::{Image, Program};
use parking_lot::Mutex;
use std::ffi::{c_char, c_int};
use std::sync::LazyLock;

pub(super) type Status = c_int;

pub(super) const SUCCESS: Status = 0;
pub(super) const INVALID_VALUE: Status = 1;
pub(super) const OUT_OF_MEMORY: Status = 2;
pub(super) const INVALID_IMAGE: Status = 200;
pub(super) const NOT_FOUND: Status = 500;
pub(super) const LAUNCH_FAILED: Status = 719;

/// A context, a module, a function, a stream or an event. None is null.
pub(super) type Handle = usize;

pub(super) struct Gpu {
    pub memory: Memory,
    /// A function's handle is its index here plus one.
    pub program: Program,
    /// Likewise for a module.
    pub images: Vec<Image>,
    /// As on a GPU, nothing works after a kernel has failed.
    pub has_failed: bool,
}

static GPU: LazyLock<Mutex<Gpu>> = LazyLock::new(|| {
    let mut memory = Memory::new();
    Mutex::new(Gpu {
        program: Program::new(&mut memory),
        memory,
        images: Vec::new(),
        has_failed: false,
    })
});

/// Does the work of a call. A status has no room for a cause, so an error is printed, and becomes
/// `failure`.
pub(super) fn on_gpu(failure: Status, work: impl FnOnce(&mut Gpu) -> Result<Status>) -> Status {
    let mut gpu = GPU.lock();
    if gpu.has_failed {
        return LAUNCH_FAILED;
    }
    work(&mut gpu).unwrap_or_else(|error| {
        // libomptarget may abort next, which would lose what the program has printed.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        eprintln!("kfarm-simulator: error: {error}");
        gpu.has_failed = failure == LAUNCH_FAILED;
        failure
    })
}

/// Stores the result of a call where the caller wants it.
pub(super) unsafe fn answer<T>(place: *mut T, value: T) -> Status {
    unsafe { place.write(value) };
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetErrorString(status: Status, text: *mut *const c_char) -> Status {
    let words = match status {
        SUCCESS => c"no error",
        OUT_OF_MEMORY => c"out of memory",
        INVALID_IMAGE => c"the image cannot be loaded",
        NOT_FOUND => c"named symbol not found",
        LAUNCH_FAILED => c"a kernel has failed",
        _ => c"invalid argument",
    };
    unsafe { answer(text, words.as_ptr()) }
}

/// Defines functions that ignore their arguments and return a fixed status.
macro_rules! always {
    ($status:expr => $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> Status {
            $status
        }
    )*};
}
pub(super) use always;
