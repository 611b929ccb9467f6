//! What a programming model calls its kernels, and how its host code finds them. A [`Target`](crate::Target)
//! says where they run.

/// Other crates ask a model, and never test such a name themselves.
pub struct OffloadModel {
    /// What clang's packager and linker call the model.
    pub name: &'static str,
    /// Its number in an image's header, and in the host's entries.
    pub number: u16,
    /// One of these flags marks a run of `clang -cc1` as a device pass.
    pub device_pass_flags: &'static [&'static str],
    /// How the name of each kernel starts.
    pub kernel_prefix: &'static str,
    /// The sections in which the host registers kernels and variables. A partial link adds a suffix.
    pub entry_sections: &'static [&'static str],
    /// How the names of the runtime's own functions start.
    pub runtime_prefix: &'static str,
    /// The host's library that loads the images.
    pub host_runtime: &'static str,
}

impl OffloadModel {
    pub const OPENMP: Self = Self {
        name: "openmp",
        number: 1,
        device_pass_flags: &["-fopenmp-is-target-device", "-fopenmp-is-device"],
        kernel_prefix: "__omp_offloading_",
        entry_sections: &["omp_offloading_entries", "llvm_offload_entries"],
        runtime_prefix: "__kmpc_",
        host_runtime: "libomptarget.so",
    };

    pub const ALL: [Self; 1] = [Self::OPENMP];

    pub fn is_kernel(name: &str) -> bool {
        Self::ALL
            .iter()
            .any(|model| name.starts_with(model.kernel_prefix))
    }

    /// Whether a symbol or a file's text has a kernel's name in it.
    pub fn names_a_kernel(text: impl AsRef<[u8]>) -> bool {
        Self::ALL.iter().any(|model| {
            memchr::memmem::find(text.as_ref(), model.kernel_prefix.as_bytes()).is_some()
        })
    }
}
