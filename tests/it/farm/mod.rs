//! Farms of real processes on loopback. Every object must have the embedded build's bytes.

mod builds;
mod device_work;
mod faults;
mod gpu;
mod health;
mod outages;
mod relay;
mod s3;
mod security;
mod sent_files;
pub mod servers;
mod shared_files;
pub mod site;
mod stores;
