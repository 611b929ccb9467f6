//! NVIDIA GPUs. The backend writes PTX, ptxas assembles that into a cubin, and nvlink links cubins.

pub mod cubin;
mod errors;
mod features;
mod join;
pub mod nvlink;
pub mod occupancy;
pub mod ptx;
pub mod ptxas;

pub use features::Features;
pub use join::join;

use crate::description::{Description, LtoLinker, MathLibrary};
use crate::role::Role;

pub const TRIPLE: &str = "nvptx64-nvidia-cuda";
pub const LIBDEVICE: Role = Role::new("libdevice");

pub(crate) static DESCRIPTION: Description = Description {
    is_gpu: true,
    has_triple: |triple| triple.starts_with("nvptx"),
    supports_triple: |triple| triple.starts_with("nvptx64"),
    triple: Some(TRIPLE),
    architecture_prefix: Some("sm_"),
    supports_architecture: is_architecture,
    source_signs: &["__NVPTX__", "__nvptx"],
    shared_memory: Some(3),
    constant_memory: Some(4),
    kernel_convention: Some("ptx_kernel"),
    kernel_annotations: Some("nvvm.annotations"),
    local_name_escape: Some("_$_"),
    driver_functions: &["malloc", "free", "vprintf"],
    has_repairs: true,
    lto_linker: Some(LtoLinker {
        role: Role::new("clang-nvlink-wrapper"),
        flags: &[],
        code_flags: &["--lto-emit-asm"],
        code_file_flag: "-o",
    }),
    math_library: Some(MathLibrary {
        role: LIBDEVICE,
        // LLVM excuses libdevice's odd triple only in a file of this name.
        file_name: "libdevice.10.bc",
        function_prefix: "__nv_",
    }),
    assembler: Some(ptxas::Ptxas),
    partial_linker: Some(nvlink::Nvlink),
    undefined_symbols: errors::undefined_symbols,
    overflows: errors::overflows,
    elf_machine: Some(object::elf::EM_CUDA),
    kernel_symbol_bit: Some(cubin::KERNEL_BIT),
    // From sm_100 on, nvlink and the driver take their names from this table.
    other_symbol_tables: &[".nv.merc.symtab"],
    structor_kernels: &ptx::STRUCTOR_KERNELS,
    resources: cubin::resources,
    occupancy: |architecture, kernel| occupancy::resident_warps(architecture, kernel.registers),
    ..Description::PLAIN
};

/// Accepts names such as `sm_80`, `sm_90a` and `sm_100f`.
fn is_architecture(name: &str) -> bool {
    let Some(rest) = name.strip_prefix("sm_") else {
        return false;
    };
    let digits = rest.strip_suffix(['a', 'f']).unwrap_or(rest);
    (2..=3).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
}
