//! The four ways to compile, and the timing of one command.

use crate::failure::Result;
use crate::program::program;
use crate::variables::variable;
use rustix::process::{Resource, Rlimit, setrlimit};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Tool {
    #[value(skip)]
    Stock,
    Ccache,
    Sccache,
    #[value(skip)]
    Kfarm,
}

impl Tool {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// What goes before the compiler.
    pub fn launcher(self) -> String {
        match self {
            Self::Stock => String::new(),
            Self::Kfarm => program(),
            peer => peer.name(),
        }
    }
}

pub struct Machine {
    /// The C++ compiler of LLVM 19, and the CUDA toolkit.
    pub clang: PathBuf,
    pub cuda: String,
    pub cores: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Time {
    pub wall: f64,
    /// Of the command and all that it waited for. It lacks sccache's server.
    pub cpu: f64,
}

impl Machine {
    pub fn new() -> Result<Self> {
        // Every compiler inherits the caps, and no run pays for setting them.
        for (resource, cap) in [(Resource::As, 4 << 30), (Resource::Cpu, 1800)] {
            setrlimit(
                resource,
                Rlimit {
                    current: Some(cap),
                    maximum: Some(cap),
                },
            )?;
        }
        let clang = which::which(variable("KFARM_TEST_CLANG")?)?
            .canonicalize()?
            .with_file_name("clang++");
        Ok(Self {
            clang,
            cuda: variable("KFARM_TEST_CUDA")?,
            cores: std::thread::available_parallelism()?.get(),
        })
    }

    /// The C++ compiler with the flags for a GPU. `scripts/llvm.sh` installs all but LLVM 19 and CUDA.
    pub fn compiler(&self, is_llvm_21: bool, is_amd: bool) -> Vec<String> {
        let installed = concat!(env!("CARGO_MANIFEST_DIR"), "/.toolchain");
        let mut words = vec![self.clang.display().to_string()];
        if is_llvm_21 {
            // The programs never run, so the libomptarget of LLVM 19 serves for the link.
            let libraries = self.clang.with_file_name("../lib");
            words = vec![
                format!("{installed}/llvm-21/bin/clang++"),
                "-Wno-unused-command-line-argument".to_owned(),
                "-Wl,--allow-shlib-undefined".to_owned(),
                format!("-L{}", libraries.display()),
            ];
        }
        words.extend(["-fopenmp", "-O3"].map(str::to_owned));
        words.extend(if is_amd {
            [
                "--offload-arch=gfx90a".to_owned(),
                format!("--rocm-device-lib-path={installed}/rocm/lib/amdgcn/bitcode"),
            ]
        } else {
            [
                "--offload-arch=sm_80".to_owned(),
                format!("--cuda-path={}", self.cuda),
            ]
        });
        words
    }
}

fn children_cpu() -> Result<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit_once(") ").ok_or("no /proc")?.1.split(' ');
    Ok(fields
        .skip(13)
        .take(2)
        .map(str::parse::<f64>)
        .sum::<std::result::Result<f64, _>>()?
        / 100.0)
}

pub fn time(command: &mut Command) -> Result<Time> {
    let before = children_cpu()?;
    let start = Instant::now();
    let output = command.output()?;
    let wall = start.elapsed().as_secs_f64();
    if output.status.success() {
        Ok(Time {
            wall,
            cpu: children_cpu()? - before,
        })
    } else {
        Err(format!(
            "{command:?} failed:\n{}",
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        )
        .into())
    }
}

/// One tool's empty cache, with its server if it has one.
pub struct Cache {
    pub tool: Tool,
    pub folder: tempfile::TempDir,
}

impl Cache {
    pub fn new(tool: Tool) -> Result<Self> {
        let cache = Self {
            tool,
            folder: tempfile::tempdir()?,
        };
        if tool == Tool::Sccache {
            cache.server("--start-server")?;
        }
        Ok(cache)
    }

    fn server(&self, flag: &str) -> Result {
        let status = self
            .command("sccache", self.folder.path())
            .arg(flag)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()?;
        if status.success() {
            Ok(())
        } else {
            Err(format!("sccache {flag} failed").into())
        }
    }

    /// `base` is the checkout.
    pub fn command(&self, program: &str, base: &Path) -> Command {
        let mut command = Command::new(program);
        let folder = self.folder.path();
        command
            .env("KFARM_DIR", folder.join("kfarm"))
            .env("KFARM_BASE_DIR", base)
            .env("KFARM_STRICT", "1")
            .env_remove("KFARM_URL");
        command
            .env("CCACHE_DIR", folder.join("ccache"))
            .env("CCACHE_BASEDIR", base)
            .env("CCACHE_DEPEND", "1");
        command
            .env("SCCACHE_DIR", folder.join("sccache"))
            .env("SCCACHE_SERVER_UDS", folder.join("socket"));
        command.env("LAUNCHER", self.tool.launcher()).env(
            "LINK_LAUNCHER",
            if self.tool == Tool::Kfarm {
                crate::program::program()
            } else {
                String::new()
            },
        );
        if self.tool == Tool::Kfarm {
            command.env("PRECOMPILED", "-Xclang -include-pch -Xclang out/header.pch");
        }
        command.current_dir(base).env("PWD", base);
        command
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        if self.tool == Tool::Sccache {
            let _ = self.server("--stop-server");
        }
    }
}
