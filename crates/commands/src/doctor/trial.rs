//! The doctor's trial builds. They go through this program in strict mode, with a cache of their
//! own.

use super::findings::Verdict;
use kfarm_compiler::clang;
use kfarm_process::{Limits, Runner, ScratchFolder};
use kfarm_settings::{DIR, READ_ONLY, REMOTE, STRICT, Settings};
use kfarm_telemetry::stats;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::process::Command;
use tokio::runtime::Runtime;

/// This program is valid as C and as C++. It has two kernels that share a variable, and fails if
/// they run on the host.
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

/// A program on the GPU that takes longer has hung.
const MAX_RUN_TIME: Duration = Duration::from_secs(120);

pub(super) struct Trial {
    pub compiler: PathBuf,
    /// The flags that the user gave.
    pub flags: Vec<OsString>,
    folder: ScratchFolder,
    runtime: Runtime,
    limits: Limits,
    settings: Vec<(&'static str, OsString)>,
}

impl Trial {
    pub fn new(command: &[OsString], settings: &Settings) -> Result<Self, Verdict> {
        let mut trial = Self::without_compiler(command, settings)
            .map_err(|error| Verdict::bad(error, "set TMPDIR to a folder that you can write"))?;
        if command
            .first()
            .is_some_and(|first| !first.to_string_lossy().starts_with('-'))
        {
            trial.compiler = trial.flags.remove(0).into();
        } else {
            let hint = "install clang (Debian: clang-19 clang-tools-19 libomp-19-dev), \
                or name it: kfarm doctor PATH";
            trial.compiler = trial
                .default_compiler()
                .ok_or_else(|| Verdict::bad("there is no clang++ on PATH", hint))?;
        }
        Ok(trial)
    }

    fn without_compiler(command: &[OsString], settings: &Settings) -> io::Result<Self> {
        let folder = ScratchFolder::new()?;
        fs_err::write(folder.path().join("trial.c"), PROGRAM)?;
        Ok(Self {
            compiler: PathBuf::new(),
            flags: command.to_vec(),
            folder,
            runtime: kfarm_process::signals::runtime()?,
            limits: settings.limits,
            // A trial must neither be a hit, nor fill a shared store.
            settings: settings
                .layers
                .as_environment()
                .chain([(REMOTE.name, ",".into())])
                .collect(),
        })
    }

    /// The clang that `CXX` names, or else the first on `PATH` that has OpenMP's header, or else
    /// the first.
    fn default_compiler(&self) -> Option<PathBuf> {
        let chosen = std::env::var("CXX").unwrap_or_default();
        if let Some(clang) = chosen
            .split_whitespace()
            .find(|word| word.contains("clang"))
        {
            return Some(clang.into());
        }
        let mut names = vec!["clang++".to_owned()];
        names.extend(
            clang::RELEASES
                .rev()
                .map(|release| format!("clang++-{release}")),
        );
        let found: Vec<PathBuf> = names.iter().flat_map(which::which).collect();
        found
            .iter()
            .find(|clang| self.has_openmp(clang))
            .or(found.first())
            .cloned()
    }

    fn has_openmp(&self, clang: &Path) -> bool {
        let mut command = Command::new(clang);
        command
            .args(["-fopenmp", "-M", "-x", "c"])
            .arg(self.file("trial.c"));
        self.output(&mut command).is_ok()
    }

    /// The user's flag that chooses the offload target, if there is one.
    pub fn target_flag(&self) -> Option<String> {
        let mut flags = self.flags.iter().map(|flag| flag.display().to_string());
        flags
            .find(|flag| flag.starts_with("--offload-arch") || flag.starts_with("-fopenmp-targets"))
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The command's standard output, or why it failed.
    pub fn output(&self, command: &mut Command) -> Result<String, String> {
        self.output_under(self.limits, command)
    }

    /// As `output`, for a program that uses a GPU. The CUDA driver reserves far more address space
    /// than it uses.
    pub fn output_on_gpu(&self, command: &mut Command) -> Result<String, String> {
        let limits = Limits {
            memory: u64::MAX,
            time: self.limits.time.min(MAX_RUN_TIME),
        };
        self.output_under(limits, command.env("OMP_TARGET_OFFLOAD", "MANDATORY"))
    }

    fn output_under(&self, limits: Limits, command: &mut Command) -> Result<String, String> {
        let name = command.as_std().get_program().display().to_string();
        match self
            .runtime
            .block_on(Runner::new(limits).capture(&name, command))
        {
            Ok(finished) if finished.status.success() => Ok(finished.stdout_text()),
            Ok(finished) if finished.stderr.is_empty() => {
                Err(format!("it ended with {}", finished.status))
            }
            Ok(finished) => Err(finished.stderr_text()),
            Err(failure) => Err(failure.message),
        }
    }

    /// A command that runs the compiler behind this program.
    pub fn through_kfarm(&self) -> Result<Command, String> {
        let mut command = Command::new(std::env::current_exe().map_err(|error| error.to_string())?);
        command.envs(self.settings.clone());
        command.env(READ_ONLY.name, "0").env(STRICT.name, "1");
        command
            .env(DIR.name, self.file("cache"))
            .arg(&self.compiler);
        Ok(command)
    }

    /// Compiles and links the program through kfarm, and returns the executable.
    pub fn build(&self, flags: &[OsString]) -> Result<PathBuf, String> {
        let object = self.file("trial.o");
        let mut compile = self.through_kfarm()?;
        compile.args(["-fopenmp", "-O2"]).args(flags);
        compile.args(["-c", "-o"]).arg(&object);
        compile.args(["-x", "c"]).arg(self.file("trial.c"));
        self.output(&mut compile)?;
        if !stats::load(&self.file("cache")).is_ok_and(|stats| stats.pieces > 0) {
            return Err(
                "kfarm: error: with these flags the command has nothing for kfarm to do".to_owned(),
            );
        }
        let executable = self.file("trial");
        let mut link = self.through_kfarm()?;
        link.arg("-fopenmp").args(flags).arg(&object);
        link.args(["-lm", "-o"]).arg(&executable);
        self.output(&mut link)?;
        Ok(executable)
    }
}
