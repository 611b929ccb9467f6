//! Finds the real tools. One that is missing fails the test.

use std::path::{Path, PathBuf};

const INSTALL: &str = "run the tests with scripts/test, which installs it";

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn tool(name: &str) -> PathBuf {
    which::which(name).unwrap_or_else(|_| panic!("{name} is missing: {INSTALL}"))
}

/// The folder of clang and the LLVM tools that belong to it.
pub fn llvm_bin() -> PathBuf {
    let clang = tool(&std::env::var("KFARM_TEST_CLANG").unwrap_or_else(|_| "clang-19".into()));
    clang.canonicalize().unwrap().parent().unwrap().to_owned()
}

/// The releases of LLVM that `kfarm codegen` is tested with.
pub const RELEASES: [u32; 4] = [15, 16, 19, 22];

/// The folder that holds a release's `bin/clang` and `bin/llc`.
pub fn llvm_prefix(release: u32) -> PathBuf {
    tool(&format!("clang-{release}"));
    tool(&format!("llc-{release}"))
        .canonicalize()
        .unwrap()
        .ancestors()
        .nth(2)
        .unwrap()
        .to_owned()
}

/// The start of a script for one release of clang. It sets `$CC`, `$CXX` and the library paths.
pub fn environment(release: u32) -> String {
    let prefix = match release {
        20 | 21 | 23 => unpacked(&format!("llvm-{release}")),
        _ => llvm_prefix(release),
    };
    let mut flags = "-w".to_owned();
    let mut exports = String::new();
    if release != 19 {
        // Of 20 and later, only 22 has a libomptarget that runs with this system's C library.
        let host = if release < 19 { release } else { 22 };
        let usr = unpacked(&format!("openmp-{host}/usr"))
            .display()
            .to_string();
        let own = format!("{usr}/lib/llvm-{host}/lib");
        let paths = format!("{own}:{usr}/lib/x86_64-linux-gnu");
        flags += &format!(
            " -L{own} -L{} -idirafter $(echo {own}/clang/*/include)",
            llvm_bin().join("../lib").display()
        );
        let runtimes = match release {
            22.. => unpacked(&format!("runtime-{release}")),
            _ => prefix.join("lib"),
        };
        let runtimes = runtimes.display();
        exports = format!(
            "export LIBRARY_PATH={paths}:{runtimes}:{runtimes}/nvptx64-nvidia-cuda:$LIBRARY_PATH LD_LIBRARY_PATH={paths};"
        );
        if release >= 22 {
            exports += &format!(
                "AMD=\"$AMD -Xoffload-linker-amdgcn-amd-amdhsa -L{runtimes}/amdgcn-amd-amdhsa\";"
            );
        }
    }
    let bin = prefix.join("bin").display().to_string();
    format!("{exports} CC=\"{bin}/clang {flags}\"; CXX=\"{bin}/clang++ {flags}\";")
}

/// Something that the scripts put into `.toolchain`.
pub fn unpacked(path: &str) -> PathBuf {
    let found = repository(".toolchain").join(path);
    assert!(found.exists(), "{} is missing: {INSTALL}", found.display());
    found
}

/// A program on `PATH`, or from the conda package that the scripts install.
pub fn from_conda(program: &str, package: &str) -> PathBuf {
    Some(
        repository(".toolchain")
            .join(package)
            .join("bin")
            .join(program),
    )
    .filter(|path| path.exists())
    .unwrap_or_else(|| tool(program))
}

pub fn cuda() -> PathBuf {
    let cuda = std::env::var_os("KFARM_TEST_CUDA")
        .map_or_else(|| repository(".toolchain/cuda"), PathBuf::from);
    assert!(
        cuda.join("bin/ptxas").exists(),
        "ptxas is missing from {}: {INSTALL}",
        cuda.display()
    );
    cuda
}
