//! Farms of real processes on loopback. Every object must have the embedded build's bytes.

mod builds;
mod device_work;
mod faults;
mod gpu;
mod outages;
mod relay;
mod security;
mod servers;
mod shared_files;
mod site;
mod stores;
