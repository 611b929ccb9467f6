//! Runs clang for the benchmark.

use crate::failure::Result;
use crate::variables::variable;
use std::path::Path;
use std::process::Command;

/// The standard output of clang with offload flags, under a cap on memory and time.
pub fn compile(folder: &Path, words: &[&str]) -> Result<Vec<u8>> {
    let output = Command::new("prlimit")
        .args(["--as=4294967296", "timeout", "1800"])
        .arg(variable("KFARM_TEST_CLANG")?)
        .args([
            "-fopenmp",
            "--offload-arch=sm_80",
            "-O3",
            "-w",
            "-I/usr/include/eigen3",
        ])
        .args(words)
        .arg(format!("--cuda-path={}", variable("KFARM_TEST_CUDA")?))
        .current_dir(folder)
        .output()?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}
