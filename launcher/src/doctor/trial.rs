//! The doctor's trial builds. They go through this program in strict mode, with a cache of their own.

use super::{Verdict, default_compiler, hints};
use crate::settings::{DIR, READ_ONLY, STRICT, Settings};
use kfarm_image::LinkedProgram;
use kfarm_toolchain::Limits;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::runtime::Runtime;

/// Valid as C and as C++. It has two kernels that share a variable, and fails if they run on the host.
const PROGRAM: &str = r#"#include <math.h>
#include <omp.h>
#pragma omp declare target
static double shared;
#pragma omp end declare target
int main(int count, char **words) {
  double sum = 0;
#pragma omp target
  shared = sqrt(16.0 * count);
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < 100; ++i)
    sum += shared;
  return !(words && sum == 400 && shared == 0);
}
"#;

const DEFAULT_GPU: &str = "--offload-arch=sm_80";
const MAX_LINES_SHOWN: usize = 4;

/// A program on the GPU that takes longer has hung.
const MAX_RUN_TIME: Duration = Duration::from_secs(120);

/// The first release whose offload runtime can read the cubins of CUDA 13 (llvm/llvm-project#159088).
const READS_CUDA_13: [u32; 3] = [21, 1, 2];

pub(super) struct Trial {
    pub compiler: PathBuf,
    /// The user's.
    pub flags: Vec<OsString>,
    folder: TempDir,
    runtime: Runtime,
    limits: Limits,
    settings: Vec<(&'static str, OsString)>,
}

pub(super) fn bad(cause: impl ToString, hint: &str) -> Verdict {
    Verdict::Bad { cause: cause.to_string(), hint: hint.to_owned() }
}

pub(super) fn chooses_target(flag: &OsString) -> bool {
    ["--offload-arch", "-fopenmp-targets"].iter().any(|start| flag.to_string_lossy().starts_with(start))
}

impl Trial {
    pub fn new(command: &[OsString], settings: &Settings) -> Result<Self, Verdict> {
        let (limits, settings) = (settings.limits, settings.layers.as_environment().collect());
        let no_folder = |error| bad(error, "set TMPDIR to a folder that you can write");
        let folder = kfarm_agent::scratch_folder().map_err(no_folder)?;
        std::fs::write(folder.path().join("trial.c"), PROGRAM).map_err(no_folder)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(no_folder)?;
        let mut trial = Self { compiler: PathBuf::new(), flags: command.to_vec(), folder, runtime, limits, settings };
        trial.compiler = if command.first().is_some_and(|first| !first.to_string_lossy().starts_with('-')) {
            trial.flags.remove(0).into()
        } else {
            let has_openmp = |clang: &PathBuf| {
                trial.output(Command::new(clang).args(["-fopenmp", "-M", "-x", "c"]).arg(trial.file("trial.c"))).is_ok()
            };
            let hint = "install clang (Debian: clang-19 clang-tools-19 libomp-19-dev), or name it: kfarm doctor PATH";
            default_compiler(has_openmp).ok_or_else(|| bad("there is no clang++ on PATH", hint))?
        };
        Ok(trial)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The command's standard output, or why it failed.
    pub fn output(&self, command: &mut Command) -> Result<String, String> {
        self.output_under(self.limits, command)
    }

    /// For a program that uses a GPU. The CUDA driver reserves far more address space than it uses.
    pub fn output_on_gpu(&self, command: &mut Command) -> Result<String, String> {
        let limits = Limits { memory: u64::MAX, time: self.limits.time.min(MAX_RUN_TIME) };
        self.output_under(limits, command.env("OMP_TARGET_OFFLOAD", "MANDATORY"))
    }

    fn output_under(&self, limits: Limits, command: &mut Command) -> Result<String, String> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match self.runtime.block_on(limits.run(command)) {
            Ok(finished) if finished.status.success() => Ok(text(&finished.stdout)),
            Ok(finished) if finished.stderr.is_empty() => Err(format!("it ended with {}", finished.status)),
            Ok(finished) => Err(text(&finished.stderr)),
            Err(error) => Err(format!("{} {error}", command.as_std().get_program().display())),
        }
    }

    /// The compiler, behind this program.
    pub fn through_kfarm(&self) -> Result<Command, String> {
        let mut command = Command::new(std::env::current_exe().map_err(|error| error.to_string())?);
        command.envs(self.settings.clone()).env(READ_ONLY.name, "0").env(STRICT.name, "1");
        command.env(DIR.name, self.file("cache")).arg(&self.compiler);
        Ok(command)
    }

    /// Compiles through kfarm, and links with the stock compiler.
    fn build(&self, flags: &[OsString]) -> Result<(), String> {
        let mut compile = self.through_kfarm()?;
        compile.args(["-fopenmp", "-O2"]).args(flags);
        self.output(compile.args(["-c", "-o"]).arg(self.file("trial.o")).args(["-x", "c"]).arg(self.file("trial.c")))?;
        if !crate::stats::load(&self.file("cache")).is_ok_and(|stats| stats.kernels > 0) {
            return Err("kfarm: error: with these flags the command has nothing for kfarm to do".to_owned());
        }
        let mut link = Command::new(&self.compiler);
        link.arg("-fopenmp").args(flags).arg(self.file("trial.o")).args(["-lm", "-o"]).arg(self.file("trial"));
        self.output(&mut link).map(drop)
    }

    /// Looks at the program that was last built. `banner` is the line of `--version` that names clang's release.
    fn check_cubin_format(&self, banner: &str) -> Option<Verdict> {
        let release =
            banner.split_once("clang version ")?.1.split(|sign: char| !sign.is_ascii_digit() && sign != '.').next()?;
        let numbers: Vec<u32> = release.split('.').map_while(|number| number.parse().ok()).collect();
        let program = LinkedProgram::read(std::fs::File::open(self.file("trial")).ok()?).ok()?;
        if numbers[..] >= READS_CUDA_13[..]
            || !program.images.iter().any(|at| kfarm_image::has_cuda_13_header(&at.bytes))
        {
            return None;
        }
        Some(bad(
            format!(
                "the offload runtime of clang {release} cannot read the GPU images that CUDA 13 writes, so programs \
                 run on the host without a word (llvm/llvm-project#159088)"
            ),
            "use CUDA 12 with --cuda-path=DIR, or clang 21.1.2 or later, which GPUs from sm_100 on need in any case",
        ))
    }

    /// Returns whether a program for the GPU could be built.
    pub fn run(&self, note: &mut impl FnMut(&'static str, Verdict) -> bool) -> bool {
        let name = self.compiler.display();
        let hint = "name a clang, as in `kfarm doctor clang++-19`; other compilers run through kfarm unchanged";
        let version = self.output(Command::new(&self.compiler).arg("--version"));
        let banner = version.as_deref().map(|text| text.lines().find(|line| line.contains("clang version")));
        let verdict = match banner {
            Ok(Some(line)) => Verdict::Good(format!("{name} ({line})")),
            Ok(None) => bad(format!("{name} is not clang"), hint),
            Err(error) => bad(error, hint),
        };
        if !note("compiler", verdict) {
            return false;
        }

        let mut flags = self.flags.clone();
        flags.extend((!flags.iter().any(chooses_target)).then(|| DEFAULT_GPU.into()));
        let target =
            flags.iter().find(|flag| chooses_target(flag)).map(|flag| flag.display().to_string()).unwrap_or_default();
        let verdict = match self.build(&flags) {
            Ok(()) => Verdict::Good(format!("split, compiled and linked two kernels with {target}")),
            Err(output) => Verdict::Bad { cause: excerpt(&output), hint: hints::hint(&output) },
        };
        let is_built = note("trial build", verdict);
        if is_built && let Some(verdict) = banner.ok().flatten().and_then(|line| self.check_cubin_format(line)) {
            note("CUDA", verdict);
        }

        let triple = version.iter().flat_map(|text| text.lines()).find_map(|line| line.strip_prefix("Target: "));
        let on_cpu = self.build(&[format!("-fopenmp-targets={}", triple.unwrap_or_default()).into()]);
        let ran =
            on_cpu.and_then(|()| self.output(Command::new(self.file("trial")).env("OMP_TARGET_OFFLOAD", "MANDATORY")));
        let verdict = match ran {
            Ok(_) => Verdict::Good("the same kernels gave the right answer on the CPU offload target".into()),
            Err(output) => Verdict::Warning { cause: excerpt(&output), hint: hints::hint(&output) },
        };
        note("trial run", verdict);
        is_built
    }
}

/// The lines of a tool's output that state the cause.
pub(super) fn excerpt(output: &str) -> String {
    let states_cause = |line: &&str| ["error", "fatal", "cannot"].iter().any(|word| line.contains(word));
    let mut lines: Vec<&str> = output.lines().filter(states_cause).collect();
    if lines.is_empty() {
        lines = output.lines().collect();
    }
    lines.dedup();
    lines[..lines.len().min(MAX_LINES_SHOWN)].join("\n")
}
