//! What to do about each way in which an offload toolchain is known to be incomplete.

const CUDA: &str =
    "install the CUDA toolkit, and put its bin folder on PATH or add --cuda-path=DIR to your flags";

/// Words in the compiler's output, and the advice for them. The first match wins.
const HINTS: &[(&[&str], &str)] = &[
    (
        &[
            "cannot find libdevice",
            "cannot find CUDA installation",
            "\"ptxas\"",
            "run ptxas",
            "nvlink' ",
            "'nvlink",
        ],
        CUDA,
    ),
    (
        &["ROCm device library", "ROCm installation"],
        "install ROCm's device libraries, and add --rocm-path=DIR or --rocm-device-lib-path=DIR to your flags",
    ),
    (
        &["\"ld.lld\"", "ld.lld beside clang"],
        "install the lld of this clang (Debian: lld-N)",
    ),
    (
        &["-lompdevice"],
        "install clang's OpenMP device runtime, libompdevice.a, which LLVM builds as a runtime for each GPU's triple",
    ),
    (
        &[
            "no library 'libomptarget-nvptx",
            "libomptarget.devicertl",
            "-lomptarget",
            "-lomp",
            "libomptarget.so",
        ],
        "install clang's OpenMP libraries (Debian: libomp-N-dev), and add their folder (Debian: /usr/lib/llvm-N/lib) \
         to LIBRARY_PATH and LD_LIBRARY_PATH",
    ),
    (
        &["'omp.h' file not found"],
        "install clang's OpenMP headers (Debian: libomp-N-dev)",
    ),
    (
        &[
            "clang-offload-packager",
            "llvm-offload-binary",
            "clang-linker-wrapper",
        ],
        "install clang's offload tools (Debian: clang-tools-N)",
    ),
    (
        &[
            "Unsupported .version",
            "is not defined for option 'gpu-name'",
            "unsupported CUDA gpu architecture",
        ],
        "choose an --offload-arch and a CUDA release that both this clang and ptxas know",
    ),
    (
        &[
            "cannot determine nvptx",
            "cannot determine amdgcn",
            "failed to deduce",
        ],
        "name the GPU, as in --offload-arch=sm_80 or --offload-arch=gfx90a",
    ),
    (
        &["file not found", "cannot find -lstdc++", "crt1.o"],
        "install the C and C++ libraries (Debian: build-essential)",
    ),
    (
        &["opt beside clang"],
        "install the LLVM tools of this clang (Debian: llvm-N)",
    ),
    (&["[missing-tool]"], CUDA),
    (
        &["[unsupported-flag]"],
        "builds still work, and each compile is cached whole, but its kernels are not compiled apart: \
         leave out the flag named above, or use a newer kfarm if the compiler itself adds it",
    ),
    (
        &["[no-agent]"],
        "start an agent with this clang and CUDA; `kfarm status` shows what the others have",
    ),
    (
        &["[farm-"],
        "mend the farm, or unset KFARM_URL to build on this machine alone",
    ),
    (
        &["KFARM_MEMORY_LIMIT", "out of memory"],
        "raise KFARM_MEMORY_LIMIT",
    ),
    (&["time limit"], "raise KFARM_TIME_LIMIT"),
    (
        &["kfarm: error"],
        "builds still work through the stock compiler, but gain nothing: try without the flag named above",
    ),
];

pub(super) fn hint(output: &str) -> String {
    let known = HINTS
        .iter()
        .find(|(signs, _)| signs.iter().any(|sign| output.contains(sign)));
    match known {
        Some((_, CUDA)) => cuda_hint(),
        Some((_, hint)) => (*hint).to_owned(),
        None => {
            "build a small OpenMP offload program without kfarm, and mend that first".to_owned()
        }
    }
}

/// Clang looks for the toolkit where ptxas really is. So it misses one that is a tree of links into
/// several packages, as in a Spack view or a Nix profile, although that is on `PATH`.
fn cuda_hint() -> String {
    let Ok(ptxas) = which::which("ptxas") else {
        return CUDA.to_owned();
    };
    let toolkit = ptxas.ancestors().nth(2).unwrap_or(&ptxas);
    if !toolkit.join("nvvm/libdevice").is_dir() {
        return format!(
            "{} is on PATH, but has no nvvm/libdevice beside its folder: \
             add --cuda-path=DIR to your flags, with the folder of a whole CUDA toolkit",
            ptxas.display()
        );
    }
    format!(
        "CUDA is on PATH, but clang does not find a toolkit that is made of links: \
         add --cuda-path={} to your flags",
        toolkit.display()
    )
}
