//! AMD GPUs. A compile of OpenMP only makes bitcode, and lld generates the code at the link.

mod errors;
mod instructions;
mod metadata;
mod occupancy;

use crate::description::{Description, KernelNotes, LtoLinker};
use crate::role::Role;
use std::ops::RangeInclusive;

pub(crate) static DESCRIPTION: Description = Description {
    is_gpu: true,
    has_triple: |triple| triple.starts_with("amdgcn") || triple.starts_with("amdgpu"),
    supports_triple: |triple| triple.ends_with("-amd-amdhsa"),
    triple: Some("amdgcn-amd-amdhsa"),
    architecture_prefix: Some("gfx"),
    supports_architecture: is_architecture,
    source_signs: &["__AMDGPU__", "__AMDGCN", "__amdgcn", "__gfx", "__GFX"],
    global_memory: Some(1),
    shared_memory: Some(3),
    literal_memory: Some(4),
    kernel_convention: Some("amdgpu_kernel"),
    settings: &["__oclc_ABI_version"],
    has_only_lto: true,
    adds_nothing_flag: Some("-mcode-object-version=none"),
    lto_linker: Some(LtoLinker {
        role: Role::new("ld.lld"),
        // Each thread would reserve address space, and pieces already fill the cores.
        flags: &["-shared", "--threads=1"],
        // This stops lld once LTO has made its object.
        code_flags: &["--thinlto-index-only"],
        code_file_flag: "--lto-obj-path=",
    }),
    fatal_warnings: &[errors::LDS_OUTSIDE_A_KERNEL],
    overflows: errors::overflows,
    elf_machine: Some(object::elf::EM_AMDGPU),
    kernel_notes: Some(KernelNotes {
        section: metadata::SECTION,
        descriptor_suffix: metadata::DESCRIPTOR_SUFFIX,
        rename: metadata::rename,
    }),
    resources: metadata::resources,
    occupancy: occupancy::resident_waves,
    rounding_kind: Some(instructions::rounding_kind),
    linked_math_prefix: Some("__ocml"),
    ..Description::PLAIN
};

/// Accepts names such as `gfx90a`, `gfx1100`, `gfx9-4-generic` and `gfx942:xnack+`.
fn is_architecture(name: &str) -> bool {
    let mut parts = name.split(':');
    let Some(number) = parts.next().and_then(|gpu| gpu.strip_prefix("gfx")) else {
        return false;
    };
    let is_number = |text: &str, digits: RangeInclusive<usize>| {
        digits.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    number
        .strip_suffix("-generic")
        .map_or(is_number(number, 3..=4), |family| {
            family.splitn(2, '-').all(|part| is_number(part, 1..=2))
        })
        && parts
            .all(|feature| matches!(feature.strip_suffix(['+', '-']), Some("xnack" | "sramecc")))
}
