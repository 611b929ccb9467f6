//! What kernels use of a GPU.

/// A kernel's figures as its image or the assembler reports them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelResources {
    pub name: String,
    /// On AMD's GPUs these three are the VGPRs, the scratch and the LDS.
    pub registers: u32,
    pub stack_bytes: u32,
    pub shared_bytes: u32,
    /// AMD's SGPRs.
    pub scalar_registers: Option<u32>,
    /// The part of the stack that holds spilled registers, if that is known.
    pub spill_bytes: Option<u32>,
    /// Only the assembler's report has this.
    pub spill_load_bytes: u32,
    /// The most threads that a team may have, or 0 if the image does not say.
    pub max_threads: u32,
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum ImageError {
    #[error("not a 64-bit little-endian ELF file: {0}")]
    Elf(#[from] object::Error),
    #[error("the metadata of the image's kernels is damaged")]
    Metadata,
}

#[derive(Debug, Default)]
pub struct Resources {
    pub kernels: Vec<KernelResources>,
    /// The constant memory that the user's variables take.
    pub constant_bytes: u64,
}

/// A kind of memory that a kernel or a program needs too much of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overflow {
    /// The kernel whose shared memory overflows. `None` means constant memory, which all kernels
    /// share.
    pub kernel: Option<String>,
    pub bytes: u64,
    pub limit: u64,
}
