//! Allocations, and copies between the host and the device.

use super::calls::{Handle, INVALID_VALUE, OUT_OF_MEMORY, SUCCESS, Status, answer, on_gpu};
use crate::memory::{POISON, Space};
use std::ffi::c_uint;

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemAlloc_v2(address: *mut u64, size: usize) -> Status {
    on_gpu(OUT_OF_MEMORY, |gpu| {
        Ok(unsafe { answer(address, gpu.memory.allocate(Space::Global, size, POISON)?) })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemAllocAsync(address: *mut u64, size: usize, _stream: Handle) -> Status {
    unsafe { cuMemAlloc_v2(address, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemAllocHost(address: *mut u64, size: usize) -> Status {
    on_gpu(OUT_OF_MEMORY, |gpu| {
        Ok(unsafe { answer(address, gpu.memory.allocate_on_host(size)) })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemAllocHost_v2(address: *mut u64, size: usize) -> Status {
    unsafe { cuMemAllocHost(address, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemAllocManaged(address: *mut u64, size: usize, _flags: c_uint) -> Status {
    unsafe { cuMemAllocHost(address, size) }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Status {
    on_gpu(INVALID_VALUE, |gpu| {
        gpu.memory.free(address).map(|()| SUCCESS)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: u64, _stream: Handle) -> Status {
    cuMemFree_v2(address)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: u64) -> Status {
    cuMemFree_v2(address)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoD_v2(to: u64, from: *const u8, size: usize) -> Status {
    if size == 0 {
        return SUCCESS;
    }
    on_gpu(INVALID_VALUE, |gpu| {
        unsafe {
            from.copy_to(
                gpu.memory
                    .bytes(&mut [], Space::Global, to, size)?
                    .as_mut_ptr(),
                size,
            )
        };
        Ok(SUCCESS)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, size: usize) -> Status {
    if size == 0 {
        return SUCCESS;
    }
    on_gpu(INVALID_VALUE, |gpu| {
        unsafe {
            to.copy_from(
                gpu.memory
                    .bytes(&mut [], Space::Global, from, size)?
                    .as_ptr(),
                size,
            )
        };
        Ok(SUCCESS)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoDAsync_v2(
    to: u64,
    from: *const u8,
    size: usize,
    _stream: Handle,
) -> Status {
    unsafe { cuMemcpyHtoD_v2(to, from, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoHAsync_v2(
    to: *mut u8,
    from: u64,
    size: usize,
    _stream: Handle,
) -> Status {
    unsafe { cuMemcpyDtoH_v2(to, from, size) }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, size: usize, _stream: Handle) -> Status {
    if size == 0 {
        return SUCCESS;
    }
    on_gpu(INVALID_VALUE, |gpu| {
        let bytes = gpu
            .memory
            .bytes(&mut [], Space::Global, from, size)?
            .to_vec();
        gpu.memory
            .bytes(&mut [], Space::Global, to, size)?
            .copy_from_slice(&bytes);
        Ok(SUCCESS)
    })
}
