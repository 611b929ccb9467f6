//! Streams and events. All work is done by the time that anything could wait for it.

use super::calls::{Handle, LAUNCH_FAILED, SUCCESS, Status, always, answer, on_gpu};
use std::ffi::{c_uint, c_void};

always!(SUCCESS => cuStreamDestroy_v2 cuStreamWaitEvent cuEventRecord cuEventDestroy cuEventDestroy_v2);
always!(on_gpu(LAUNCH_FAILED, |_| Ok(SUCCESS)) => cuStreamSynchronize cuStreamQuery cuEventSynchronize cuEventQuery);

#[unsafe(no_mangle)]
unsafe extern "C" fn cuStreamCreate(stream: *mut Handle, _flags: c_uint) -> Status {
    unsafe { answer(stream, 1) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuEventCreate(event: *mut Handle, _flags: c_uint) -> Status {
    unsafe { answer(event, 1) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchHostFunc(
    _stream: Handle,
    function: unsafe extern "C" fn(*mut c_void),
    data: *mut c_void,
) -> Status {
    unsafe { function(data) };
    SUCCESS
}
