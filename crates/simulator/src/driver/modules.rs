//! Loads cubins, looks their kernels and variables up, and launches kernels.

use super::calls::{
    Handle, INVALID_IMAGE, INVALID_VALUE, LAUNCH_FAILED, NOT_FOUND, SUCCESS, Status, always,
    answer, on_gpu,
};
use crate::decode::Function;
use crate::execute::{Launch, MAX_THREADS_PER_BLOCK};
use crate::{Result, attachment, cubin};
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::slice;

const ATTRIBUTE_MAX_THREADS_PER_BLOCK: c_int = 0;

/// The keys in the `extra` list of a launch.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

always!(SUCCESS => cuModuleUnload);

/// The driver is given no length, so it comes from the ELF header and from the attachment's.
unsafe fn image_at<'a>(start: *const u8) -> Result<&'a [u8]> {
    let elf_length = cubin::length(unsafe { slice::from_raw_parts(start, cubin::HEADER_SIZE) })?;
    let prefix = unsafe { slice::from_raw_parts(start.add(elf_length), attachment::PREFIX_SIZE) };
    let attached = attachment::length(prefix)
        .ok_or("the image has no PTX: link with --cuda-path=$KFARM_TEST_SIM_CUDA")?;
    Ok(unsafe { slice::from_raw_parts(start, elf_length + attached) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadData(module: *mut Handle, image: *const u8) -> Status {
    on_gpu(INVALID_IMAGE, |gpu| {
        gpu.images.push(
            gpu.program
                .load(unsafe { image_at(image) }?, &mut gpu.memory)?,
        );
        Ok(unsafe { answer(module, gpu.images.len()) })
    })
}

/// Its further arguments are options for a compiler, which a cubin does not need.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadDataEx(module: *mut Handle, image: *const u8) -> Status {
    unsafe { cuModuleLoadData(module, image) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(
    function: *mut Handle,
    module: Handle,
    name: *const c_char,
) -> Status {
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    on_gpu(NOT_FOUND, |gpu| {
        let kernel = gpu.images[module - 1].kernel(&name)?;
        Ok(unsafe {
            answer(
                function,
                kernel.ok_or_else(|| format!("the linked image has no kernel {name}"))? + 1,
            )
        })
    })
}

/// libomptarget also asks for variables that a program need not have, so it alone reports one that
/// is missing.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetGlobal_v2(
    address: *mut u64,
    size: *mut usize,
    module: Handle,
    name: *const c_char,
) -> Status {
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    on_gpu(NOT_FOUND, |gpu| {
        let Some(found) = gpu.images[module - 1].variable(&name)? else {
            return Ok(NOT_FOUND);
        };
        if let Some(size) = unsafe { size.as_mut() } {
            *size = found.1;
        }
        Ok(unsafe { answer(address, found.0) })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuFuncGetAttribute(
    value: *mut c_int,
    attribute: c_int,
    function: Handle,
) -> Status {
    on_gpu(INVALID_VALUE, |gpu| {
        if attribute != ATTRIBUTE_MAX_THREADS_PER_BLOCK {
            return Err(
                format!("the simulator does not have the function attribute {attribute}").into(),
            );
        }
        let limit = gpu.program.functions[function - 1]
            .max_threads
            .unwrap_or(MAX_THREADS_PER_BLOCK);
        Ok(unsafe { answer(value, limit.min(MAX_THREADS_PER_BLOCK) as c_int) })
    })
}

/// Where one of a kernel's parameters lies in the buffer of arguments.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuFuncGetParamInfo(
    function: Handle,
    index: usize,
    offset: *mut usize,
    size: *mut usize,
) -> Status {
    on_gpu(INVALID_VALUE, |gpu| {
        let Some(place) = gpu.program.functions[function - 1]
            .signature
            .parameters
            .get(index)
        else {
            return Ok(INVALID_VALUE);
        };
        unsafe { offset.write(place.start) };
        Ok(unsafe { answer(size, place.len()) })
    })
}

/// The arguments come as a pointer to each, or in `extra` as one buffer.
unsafe fn arguments(kernel: &Function, pointers: *const *const u8, extra: *const usize) -> Vec<u8> {
    let mut buffer = Vec::new();
    if !pointers.is_null() {
        for (index, place) in kernel.signature.parameters.iter().enumerate() {
            buffer.resize(place.start, 0);
            buffer.extend(unsafe { slice::from_raw_parts(*pointers.add(index), place.len()) });
        }
    } else if !extra.is_null()
        && let &[BUFFER_POINTER, start, BUFFER_SIZE, size] =
            unsafe { slice::from_raw_parts(extra, 4) }
        && start != 0
    {
        buffer
            .extend(unsafe { slice::from_raw_parts(start as *const u8, *(size as *const usize)) });
    }
    buffer
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    dynamic_shared_size: c_uint,
    _stream: Handle,
    pointers: *const *const u8,
    extra: *const usize,
) -> Status {
    on_gpu(LAUNCH_FAILED, |gpu| {
        let program = &gpu.program;
        let kernel = function - 1;
        let launch = Launch {
            program,
            kernel,
            grid_size: [grid_x, grid_y, grid_z],
            block_size: [block_x, block_y, block_z],
            dynamic_shared_size,
            arguments: &unsafe { arguments(&program.functions[kernel], pointers, extra) },
        };
        launch
            .run(&mut gpu.memory)
            .map_err(|error| format!("kernel {}: {error}", program.functions[kernel].name))?;
        Ok(SUCCESS)
    })
}
