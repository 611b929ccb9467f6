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

/// The releases of LLVM that the tests cover.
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
