//! Checks that the compiler can build a program for a GPU, and that the same program runs right on
//! the CPU.

use super::findings::{Findings, Verdict, excerpt};
use super::hints::hint;
use super::trial::Trial;
use kfarm_image::LinkedProgram;
use kfarm_target::nvptx::cubin;
use kfarm_telemetry::OrLog;
use std::path::Path;
use tokio::process::Command;

const DEFAULT_GPU: &str = "--offload-arch=sm_80";
/// The first release whose offload runtime can read the cubins of CUDA 13
/// (llvm/llvm-project#159088).
const READS_CUDA_13: [u32; 3] = [21, 1, 2];

/// What `clang --version` says.
struct Version {
    banner: String,
    host_triple: String,
}

/// Returns whether a program for the GPU could be built.
pub(super) fn check(trial: &Trial, findings: &mut Findings) -> bool {
    let version = match ask_version(trial) {
        Ok(version) => version,
        Err(cause) => {
            let hint =
                "name a clang, as in `kfarm doctor clang++-19`, or GCC, gfortran, nvcc or hipcc";
            findings.add("compiler", Verdict::bad(cause, hint));
            return false;
        }
    };
    findings.add(
        "compiler",
        Verdict::good(format!("{} ({})", trial.compiler.display(), version.banner)),
    );
    let is_built = build_for_gpu(trial, &version, findings);
    let verdict = match run_on_cpu(trial, &version) {
        Ok(_) => Verdict::good("the same kernels gave the right answer on the CPU offload target"),
        Err(output) => Verdict::warning(excerpt(&output), hint(&output)),
    };
    findings.add("trial run", verdict);
    is_built
}

fn ask_version(trial: &Trial) -> Result<Version, String> {
    let text = trial.output(Command::new(&trial.compiler).arg("--version"))?;
    let Some(banner) = text.lines().find(|line| line.contains("clang version")) else {
        return Err(format!("{} is not clang", trial.compiler.display()));
    };
    let host_triple = text.lines().find_map(|line| line.strip_prefix("Target: "));
    Ok(Version {
        banner: banner.to_owned(),
        host_triple: host_triple.unwrap_or_default().to_owned(),
    })
}

fn build_for_gpu(trial: &Trial, version: &Version, findings: &mut Findings) -> bool {
    let mut flags = trial.flags.clone();
    if trial.target_flag().is_none() {
        flags.push(DEFAULT_GPU.into());
    }
    let executable = match trial.build(&flags) {
        Ok(executable) => executable,
        Err(output) => {
            findings.add("trial build", Verdict::bad(excerpt(&output), hint(&output)));
            return false;
        }
    };
    let target = trial.target_flag().unwrap_or(DEFAULT_GPU.to_owned());
    findings.add(
        "trial build",
        Verdict::good(format!(
            "split, compiled and linked two kernels with {target}"
        )),
    );
    if let Some(verdict) = check_cubin_format(&executable, version) {
        findings.add("CUDA", verdict);
    }
    true
}

fn run_on_cpu(trial: &Trial, version: &Version) -> Result<String, String> {
    let executable = trial.build(&[format!("-fopenmp-targets={}", version.host_triple).into()])?;
    trial.output(Command::new(executable).env("OMP_TARGET_OFFLOAD", "MANDATORY"))
}

/// Returns `None` unless this clang's runtime cannot load the program's images.
fn check_cubin_format(executable: &Path, version: &Version) -> Option<Verdict> {
    let (_, after) = version.banner.split_once("clang version ")?;
    let release = after
        .split(|sign: char| !sign.is_ascii_digit() && sign != '.')
        .next()?;
    let numbers: Vec<u32> = release
        .split('.')
        .map_while(|number| number.parse().ok())
        .collect();
    let file = fs_err::File::open(executable).or_log("cannot check the images' format")?;
    let program = LinkedProgram::read(file).or_log("cannot check the images' format")?;
    if numbers[..] >= READS_CUDA_13[..]
        || !program
            .images
            .iter()
            .any(|image| cubin::has_cuda_13_header(&image.bytes))
    {
        return None;
    }
    Some(Verdict::bad(
        format!(
            "the offload runtime of clang {release} cannot read the GPU images that CUDA 13 \
             writes, so programs run on the host without a word (llvm/llvm-project#159088)"
        ),
        "use CUDA 12 with --cuda-path=DIR, or clang 21.1.2 or later, \
         which GPUs from sm_100 on need in any case",
    ))
}
