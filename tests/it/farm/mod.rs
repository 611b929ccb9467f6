//! Farms of real processes on loopback. Every object must have the embedded build's bytes.

mod builds;
mod device_work;
mod faults;
mod gpu;
mod outages;
mod relay;
mod security;
pub mod servers;
mod shared_files;
pub mod site;
mod stores;
