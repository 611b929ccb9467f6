//! Everything that kfarm asks about a target.

use crate::nvptx::nvlink::Nvlink;
use crate::nvptx::ptxas::Ptxas;
use crate::resources::{ImageError, KernelResources, Overflow, Resources};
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
    /// The address space of global variables, if it is not 0.
    pub global_memory: Option<u32>,
    /// The address space of the memory that a team shares.
    pub shared_memory: Option<u32>,
    /// The address space of constant memory, of which a program has little.
    pub constant_memory: Option<u32>,
    /// An address space for constants that is as large as global memory.
    pub literal_memory: Option<u32>,
    /// Constants that configure the target's libraries, and that each piece needs a copy of.
    pub settings: &'static [&'static str],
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
    /// A compile always gives bitcode, which holds what it needs of the vendor's libraries.
    pub has_only_lto: bool,
    /// The flag that keeps clang from adding its own settings to a module.
    pub adds_nothing_flag: Option<&'static str>,
    /// The device linker that runs LTO from LLVM 20 on.
    pub lto_linker: Option<LtoLinker>,
    /// Parts of the warnings that the backend gives for code that it has compiled wrongly.
    pub fatal_warnings: &'static [&'static str],
    pub math_library: Option<MathLibrary>,
    /// How the functions of a maths library start that the frontend has already linked in.
    pub linked_math_prefix: Option<&'static str>,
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
    /// Present if an image names its kernels outside its symbol tables too.
    pub kernel_notes: Option<KernelNotes>,
    /// Tables that the linker and the driver read beside `.symtab` and `.dynsym`.
    pub other_symbol_tables: &'static [&'static str],
    /// For constructors and for destructors: how their symbols start, and the kernel that calls
    /// them.
    pub structor_kernels: &'static [(&'static str, &'static str)],
    /// Reads what an image's kernels use of the GPU.
    pub resources: fn(&[u8]) -> Result<Resources, ImageError>,
    /// How many warps or waves of a kernel can be resident on the architecture.
    pub occupancy: fn(&str, &KernelResources) -> u32,
    /// The kind of an instruction that rounds a floating-point value, by the name that llvm-objdump
    /// gives it. Absent if that program cannot read the target's code.
    pub rounding_kind: Option<fn(&str) -> Option<String>>,
}

pub struct LtoLinker {
    /// The role's name is that of the program, which lies beside clang.
    pub role: Role,
    /// The flags that it needs in any run.
    pub flags: &'static [&'static str],
    /// The flags that make it stop once it has generated code.
    pub code_flags: &'static [&'static str],
    /// The flag that the file for that code follows, in the same word.
    pub code_file_flag: &'static str,
}

/// Passes the names in a section's contents through a function.
type Rename = fn(&[u8], &dyn Fn(&str) -> String) -> Result<Vec<u8>, ImageError>;

pub struct KernelNotes {
    pub section: &'static str,
    /// Each kernel has a second symbol, whose name ends in this.
    pub descriptor_suffix: &'static str,
    pub rename: Rename,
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
        global_memory: None,
        shared_memory: None,
        literal_memory: None,
        settings: &[],
        constant_memory: None,
        kernel_convention: None,
        kernel_annotations: None,
        local_name_escape: None,
        driver_functions: &[],
        has_repairs: false,
        has_only_lto: false,
        adds_nothing_flag: None,
        lto_linker: None,
        fatal_warnings: &[],
        math_library: None,
        linked_math_prefix: None,
        assembler: None,
        partial_linker: None,
        undefined_symbols: |_| Vec::new(),
        overflows: |_| Vec::new(),
        elf_machine: None,
        kernel_symbol_bit: None,
        kernel_notes: None,
        other_symbol_tables: &[],
        structor_kernels: &[],
        resources: |_| Ok(Resources::default()),
        occupancy: |_, _| 0,
        rounding_kind: None,
    };
}
