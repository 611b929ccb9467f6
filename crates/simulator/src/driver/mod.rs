//! The functions of the CUDA driver API that libomptarget uses, for one sm_80 GPU.
//!
//! Every call finishes its work before it returns, so streams and events have nothing to do. Each function is safe
//! to call with the arguments that `cuda.h` describes. Some have two names, since builds of libomptarget differ in
//! which they ask for.
#![expect(unsafe_code, reason = "this is a C interface")]

mod device;
mod memory;
mod modules;
mod streams;

use crate::Result;
use crate::memory::Memory;
use crate::program::{Image, Program};
use std::ffi::{c_char, c_int};
use std::sync::{LazyLock, Mutex, PoisonError};

type Status = c_int;

const SUCCESS: Status = 0;
const INVALID_VALUE: Status = 1;
const OUT_OF_MEMORY: Status = 2;
const INVALID_IMAGE: Status = 200;
const NOT_FOUND: Status = 500;
const LAUNCH_FAILED: Status = 719;

/// A context, a module, a function, a stream or an event. None is null.
type Handle = usize;

struct Gpu {
    memory: Memory,
    /// A function's handle is its index here plus one.
    program: Program,
    /// Likewise for a module.
    images: Vec<Image>,
    /// As on a GPU, nothing works after a kernel has failed.
    has_failed: bool,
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

/// Does the work of a call. A status has no room for a cause, so an error is printed, and becomes `failure`.
fn on_gpu(failure: Status, work: impl FnOnce(&mut Gpu) -> Result<Status>) -> Status {
    let mut gpu = GPU.lock().unwrap_or_else(PoisonError::into_inner);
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
unsafe fn answer<T>(place: *mut T, value: T) -> Status {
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
use always;
