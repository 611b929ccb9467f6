//! The one device, and its one context.

use super::calls::{Handle, INVALID_VALUE, SUCCESS, Status, always, answer};
use crate::execute::MAX_THREADS_PER_BLOCK;
use std::ffi::{c_char, c_int, c_uint};
use std::sync::atomic::{AtomicUsize, Ordering};

const MEMORY_SIZE: usize = 4 << 30;

/// The sizes of a thread's stack, of printf's buffer and of the heap. They can be set and read, and
/// limit nothing.
static LIMITS: [AtomicUsize; 3] = [
    AtomicUsize::new(1024),
    AtomicUsize::new(1 << 20),
    AtomicUsize::new(8 << 20),
];

always!(SUCCESS => cuInit cuCtxSetCurrent cuDevicePrimaryCtxRelease_v2 cuDevicePrimaryCtxSetFlags_v2);

// There is no second device.
always!(INVALID_VALUE => cuDeviceCanAccessPeer cuCtxEnablePeerAccess cuMemcpyPeerAsync);

// The libomptarget of LLVM 22 will not start without these, but the tests never make it call them.
always!(INVALID_VALUE => cuStreamAddCallback cuOccupancyMaxPotentialBlockSize cuFuncSetAttribute cuMemsetD8Async
    cuMemsetD16Async cuMemsetD32Async cuMemsetD2D8Async cuMemsetD2D16Async cuMemsetD2D32Async);

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDriverGetVersion(version: *mut c_int) -> Status {
    unsafe { answer(version, 12040) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetCount(count: *mut c_int) -> Status {
    unsafe { answer(count, 1) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGet(device: *mut c_int, ordinal: c_int) -> Status {
    if ordinal == 0 {
        unsafe { answer(device, 0) }
    } else {
        INVALID_VALUE
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuCtxGetDevice(device: *mut c_int) -> Status {
    unsafe { answer(device, 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut c_char, capacity: c_int, _device: c_int) -> Status {
    unsafe { libc::snprintf(name, capacity as usize, c"kfarm PTX simulator".as_ptr()) };
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetUuid(id: *mut [u8; 16], _device: c_int) -> Status {
    unsafe { answer(id, [0; 16]) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceTotalMem(size: *mut usize, _device: c_int) -> Status {
    unsafe { answer(size, MEMORY_SIZE) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceTotalMem_v2(size: *mut usize, device: c_int) -> Status {
    unsafe { cuDeviceTotalMem(size, device) }
}

/// The numbers are those of `CUdevice_attribute`.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetAttribute(
    value: *mut c_int,
    attribute: c_int,
    _device: c_int,
) -> Status {
    let found = match attribute {
        1..=3 => MAX_THREADS_PER_BLOCK as c_int, // In all, along x and along y.
        4 => 64,                                 // Threads along z.
        5 => c_int::MAX,                         // Blocks along x.
        6 | 7 => 65535,                          // Blocks along y and z.
        8 => 48 << 10,                           // Shared memory of a block.
        9 => 64 << 10,                           // Constant memory.
        10 => 32,                                // Threads in a warp.
        16 => 1,                                 // Multiprocessors.
        39 => 2048,                              // Threads on a multiprocessor.
        75 => 8, // The major compute capability. The minor one is 0.
        _ => 0,
    };
    unsafe { answer(value, found) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDevicePrimaryCtxGetState(
    _device: c_int,
    flags: *mut c_uint,
    is_active: *mut c_int,
) -> Status {
    unsafe {
        flags.write(0);
        answer(is_active, 0)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDevicePrimaryCtxRetain(context: *mut Handle, _device: c_int) -> Status {
    unsafe { answer(context, 1) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuCtxGetLimit(value: *mut usize, kind: c_uint) -> Status {
    let Some(limit) = LIMITS.get(kind as usize) else {
        return INVALID_VALUE;
    };
    unsafe { answer(value, limit.load(Ordering::Relaxed)) }
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetLimit(kind: c_uint, value: usize) -> Status {
    let Some(limit) = LIMITS.get(kind as usize) else {
        return INVALID_VALUE;
    };
    limit.store(value, Ordering::Relaxed);
    SUCCESS
}
