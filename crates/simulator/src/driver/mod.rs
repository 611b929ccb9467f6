//! The functions of the CUDA driver API that libomptarget uses, for one sm_80 GPU.
//!
//! Every call finishes its work before it returns, so streams and events have nothing to do. Each
//! function is safe to call with the arguments that `cuda.h` describes. Some have two names, since
//! builds of libomptarget differ in which they ask for.
#![expect(unsafe_code, reason = "this is a C interface")]

mod calls;
mod device;
mod memory;
mod modules;
mod streams;
