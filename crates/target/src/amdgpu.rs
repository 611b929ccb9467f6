//! AMD GPUs. kfarm checks their linked programs, and leaves their code to the stock compiler.

use crate::description::Description;

pub(crate) static DESCRIPTION: Description = Description {
    is_gpu: true,
    has_triple: |triple| triple.starts_with("amdgcn"),
    triple: Some("amdgcn-amd-amdhsa"),
    architecture_prefix: Some("gfx"),
    shared_memory: Some(3),
    constant_memory: Some(4),
    kernel_convention: Some("amdgpu_kernel"),
    elf_machine: Some(object::elf::EM_AMDGPU),
    ..Description::PLAIN
};
