//! AMD GPUs, whose code is generated at the link. There is no GPU and no simulator for it, so each
//! kernel is compared with the stock linker's.

mod compiles;
mod errors;
mod links;
mod names;

use crate::sandbox::Sandbox;
use crate::toolchain::{environment, unpacked};

/// Runs `kfarm verify` on a link, which must have nothing to report, and returns how many kernels
/// it compared.
#[track_caller]
fn verify(sandbox: &Sandbox, release: u32, link: &str) -> u32 {
    let report = sandbox.run(&format!("{} kfarm verify -- {link}", environment(release)));
    assert!(
        report
            .lines()
            .all(|line| !line.starts_with("warn") || line.ends_with("resources"))
            && report.contains("floating-point instructions"),
        "{link}\n{report}"
    );
    report.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// The command of flang 22 for gfx90a, in a script that starts with that release's environment.
fn flang() -> String {
    let host = unpacked("openmp-22/usr/lib/llvm-22/lib");
    let rocm = unpacked("rocm/lib/amdgcn/bitcode");
    let runtime = unpacked("runtime-22/amdgcn-amd-amdhsa");
    format!(
        "flang-22 -O2 -fopenmp --offload-arch=gfx90a --rocm-device-lib-path={} -L{} -Xoffload-linker -L{} -Wl,--allow-shlib-undefined",
        rocm.display(),
        host.display(),
        runtime.display()
    )
}
