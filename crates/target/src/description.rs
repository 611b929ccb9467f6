//! Everything that kfarm asks about a target.

use crate::nvptx::nvlink::Nvlink;
use crate::nvptx::ptxas::Ptxas;
use crate::resources::{Overflow, Resources};
use crate::role::Role;

pub struct Description {
    /// A GPU's device runtime has state that is private to each module, so the checks that keep
    /// pieces from sharing that state apply.
    pub is_gpu: bool,

    // How commands and sources name the target.
    pub has_triple: fn(&str) -> bool,
    /// Whether kfarm generates code for the triple. Other triples fall back to the stock compiler.
    pub supports_triple: fn(&str) -> bool,
    /// The triple that `--offload-arch` implies.
    pub triple: Option<&'static str>,
    /// How the names of its architectures start, as in `sm_`.
    pub architecture_prefix: Option<&'static str>,
    /// Whether a word is the well-formed name of an architecture that kfarm compiles for.
    pub supports_architecture: fn(&str) -> bool,
    /// Words with which a source tests for the target, as in `#ifdef __NVPTX__`.
    pub source_signs: &'static [&'static str],

    // Its IR.
    /// The address space of the memory that a team shares.
    pub shared_memory: Option<u32>,
    /// The address space of constant memory.
    pub constant_memory: Option<u32>,
    /// The calling convention that marks a function as a kernel.
    pub kernel_convention: Option<&'static str>,
    /// The named metadata with which older LLVMs mark kernels.
    pub kernel_annotations: Option<&'static str>,
    /// What the backend writes in a local symbol's name for a character that assembly forbids.
    pub local_name_escape: Option<&'static str>,
    /// Library functions that the GPU's driver supplies when it loads an image.
    pub driver_functions: &'static [&'static str],
    /// Whether `kfarm-ir` knows this backend's limitations, and has repairs for them.
    pub has_repairs: bool,

    // Its tools.
    pub math_library: Option<MathLibrary>,
    /// Turns the backend's text into an image. Without one, the backend writes the image itself.
    pub assembler: Option<Ptxas>,
    /// Merges the images of an object's pieces into one.
    pub partial_linker: Option<Nvlink>,
    /// Finds the symbols that the tools' messages call undefined.
    pub undefined_symbols: fn(&str) -> Vec<String>,
    /// Finds the overflows of GPU memory in the tools' messages.
    pub overflows: fn(&str) -> Vec<Overflow>,

    // Its images.
    pub elf_machine: Option<u16>,
    /// The bit of a symbol's `st_other` that marks a kernel. Without one, any function can be
    /// launched.
    pub kernel_symbol_bit: Option<u8>,
    /// Tables that the linker and the driver read beside `.symtab` and `.dynsym`.
    pub other_symbol_tables: &'static [&'static str],
    /// For constructors and for destructors: how their symbols start, and the kernel that calls
    /// them.
    pub structor_kernels: &'static [(&'static str, &'static str)],
    /// Reads what an image's kernels use of the GPU.
    pub resources: fn(&[u8]) -> Result<Resources, object::Error>,
}

/// The vendor's bitcode library, which is linked into device code before it is optimised.
pub struct MathLibrary {
    /// The file that the driver names starts with the role's name.
    pub role: Role,
    /// What the file must be called in a job's folder.
    pub file_name: &'static str,
    /// How the names of its functions start.
    pub function_prefix: &'static str,
}

impl Description {
    /// The value of each field for a target that has no such thing.
    pub(crate) const PLAIN: Self = Self {
        is_gpu: false,
        has_triple: |_| false,
        supports_triple: |_| false,
        triple: None,
        architecture_prefix: None,
        supports_architecture: |_| false,
        source_signs: &[],
        shared_memory: None,
        constant_memory: None,
        kernel_convention: None,
        kernel_annotations: None,
        local_name_escape: None,
        driver_functions: &[],
        has_repairs: false,
        math_library: None,
        assembler: None,
        partial_linker: None,
        undefined_symbols: |_| Vec::new(),
        overflows: |_| Vec::new(),
        elf_machine: None,
        kernel_symbol_bit: None,
        other_symbol_tables: &[],
        structor_kernels: &[],
        resources: |_| Ok(Resources::default()),
    };
}
