//! The models whose host object holds each architecture's finished code, in one **bundle**: HIP and CUDA.

#[derive(Debug, PartialEq, Eq)]
pub struct BundleModel {
    /// The host object's section for the bundle.
    pub section: &'static str,
    /// The functions with which the host registers a kernel or a variable start so.
    pub registrar_prefix: &'static str,
    /// The flag that gives C++ the model's rules for fusing floating-point operations.
    pub contraction: &'static str,
}

impl BundleModel {
    pub const HIP: Self = Self {
        section: ".hip_fatbin",
        registrar_prefix: "__hipRegister",
        contraction: "-ffp-contract=fast-honor-pragmas",
    };

    pub const CUDA: Self = Self {
        section: ".nv_fatbin",
        registrar_prefix: "__cudaRegister",
        contraction: "-ffp-contract=fast",
    };

    pub const ALL: [Self; 2] = [Self::HIP, Self::CUDA];

    /// The flag of `clang -cc1` that names the bundle.
    pub const FLAG: &str = "-fcuda-include-gpubinary";

    /// The flag that leaves the device code to the link.
    pub const RELOCATABLE: &str = "-fgpu-rdc";

    /// How the variable starts that holds a unit's id in its name.
    pub const UNIT_MARK: &str = "__hip_cuid_";
}
