//! The doctor's trial builds. They go through this program in strict mode, with a cache of their own.

use super::{Verdict, default_compiler, mends};
use crate::settings::{DIR, READ_ONLY, STRICT, Settings};
use kfarm_toolchain::Limits;
use std::ffi::OsString;
use std::path::PathBuf;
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
const MOST_LINES_SHOWN: usize = 4;

pub(super) struct Trial {
    compiler: PathBuf,
    flags: Vec<OsString>,
    folder: TempDir,
    runtime: Runtime,
    limits: Limits,
    settings: Vec<(&'static str, OsString)>,
}

fn bad(cause: impl ToString, hint: &str) -> Verdict {
    Verdict::Bad { cause: cause.to_string(), hint: hint.to_owned() }
}

fn chooses_target(flag: &OsString) -> bool {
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

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The command's standard output, or why it failed.
    fn output(&self, command: &mut Command) -> Result<String, String> {
        match self.runtime.block_on(self.limits.run(command)) {
            Ok(finished) if finished.status.success() => Ok(String::from_utf8_lossy(&finished.stdout).into_owned()),
            Ok(finished) if finished.stderr.is_empty() => Err(format!("it ended with {}", finished.status)),
            Ok(finished) => Err(String::from_utf8_lossy(&finished.stderr).into_owned()),
            Err(error) => Err(format!("{} {error}", command.as_std().get_program().display())),
        }
    }

    /// Compiles through kfarm, and links with the stock compiler.
    fn build(&self, flags: &[OsString]) -> Result<(), String> {
        let mut compile = Command::new(std::env::current_exe().map_err(|error| error.to_string())?);
        compile
            .envs(self.settings.clone())
            .env(READ_ONLY.name, "0")
            .env(STRICT.name, "1")
            .env(DIR.name, self.file("cache"))
            .arg(&self.compiler)
            .args(["-fopenmp", "-O2"])
            .args(flags);
        self.output(compile.args(["-c", "-o"]).arg(self.file("trial.o")).args(["-x", "c"]).arg(self.file("trial.c")))?;
        if !crate::stats::load(&self.file("cache")).is_ok_and(|stats| stats.kernels > 0) {
            return Err("kfarm: error: with these flags the command has nothing for kfarm to do".to_owned());
        }
        let mut link = Command::new(&self.compiler);
        link.arg("-fopenmp").args(flags).arg(self.file("trial.o")).args(["-lm", "-o"]).arg(self.file("trial"));
        self.output(&mut link).map(drop)
    }

    pub fn run(&self, note: &mut impl FnMut(&'static str, Verdict) -> bool) {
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
            return;
        }

        let mut flags = self.flags.clone();
        flags.extend((!flags.iter().any(chooses_target)).then(|| DEFAULT_GPU.into()));
        let target =
            flags.iter().find(|flag| chooses_target(flag)).map(|flag| flag.display().to_string()).unwrap_or_default();
        let verdict = match self.build(&flags) {
            Ok(()) => Verdict::Good(format!("split, compiled and linked two kernels with {target}")),
            Err(output) => Verdict::Bad { cause: excerpt(&output), hint: mends::hint(&output) },
        };
        note("trial build", verdict);

        let triple = version.iter().flat_map(|text| text.lines()).find_map(|line| line.strip_prefix("Target: "));
        let on_cpu = self.build(&[format!("-fopenmp-targets={}", triple.unwrap_or_default()).into()]);
        let ran =
            on_cpu.and_then(|()| self.output(Command::new(self.file("trial")).env("OMP_TARGET_OFFLOAD", "MANDATORY")));
        let verdict = match ran {
            Ok(_) => Verdict::Good("the same kernels gave the right answer on the CPU offload target".into()),
            Err(output) => Verdict::Warning { cause: excerpt(&output), hint: mends::hint(&output) },
        };
        note("trial run", verdict);
    }
}

/// The lines of a tool's output that state the cause.
fn excerpt(output: &str) -> String {
    let states_cause = |line: &&str| ["error", "fatal", "cannot"].iter().any(|word| line.contains(word));
    let mut lines: Vec<&str> = output.lines().filter(states_cause).collect();
    if lines.is_empty() {
        lines = output.lines().collect();
    }
    lines.dedup();
    lines[..lines.len().min(MOST_LINES_SHOWN)].join("\n")
}
