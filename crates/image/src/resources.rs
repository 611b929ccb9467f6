//! Reads from an image what its kernels use of the GPU.

use crate::Error;
use crate::elf::Elf;
use kfarm_target::Resources;

/// An image for a CPU has no figures.
pub fn resources(image: &[u8]) -> Result<Resources, Error> {
    let target = Elf::parse(image)?.target();
    Ok((target.resources)(image)?)
}
