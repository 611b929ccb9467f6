//! Finds the LLVM and the CUDA toolkit for a file of IR, and a PTX version that both accept.

use crate::session::Session;
use crate::error::CompileError;
use kfarm_agent::{default_assemblers, default_compilers};
use kfarm_toolchain::complaint;
use std::path::{Path, PathBuf};
use tokio::process::Command;

pub(crate) const TRIPLE: &str = "nvptx64-nvidia-cuda";

/// Which GPU to compile a file of IR for, and with what.
#[derive(Clone, Debug)]
pub struct Machine {
    /// As `sm_70`.
    pub architecture: String,
    /// The folder that holds `bin/clang`.
    pub llvm: Option<PathBuf>,
    /// The folder that holds `bin/ptxas`.
    pub cuda: Option<PathBuf>,
}

pub(crate) struct Tools {
    pub clang: PathBuf,
    pub ptxas: PathBuf,
    pub libdevice: Option<PathBuf>,
    /// For clang, without a level of optimisation.
    pub flags: Vec<String>,
    /// The `target` lines of a module for this GPU.
    pub layout: String,
}

fn in_prefix(prefix: &Path, name: &str, flag: &str) -> Result<PathBuf, CompileError> {
    let found = [prefix.join("bin").join(name), prefix.join(name)].into_iter().find(|path| path.is_file());
    let hint = format!("{flag} takes the folder that holds bin/{name}");
    found.ok_or_else(|| CompileError::refused(format!("there is no {name} in {}", prefix.display()), hint))
}

fn number(text: &str) -> Option<u32> {
    text.chars().filter(|&c| c != '.').take_while(char::is_ascii_digit).collect::<String>().parse().ok()
}

impl Machine {
    pub(crate) async fn tools(&self, session: &Session<'_>) -> Result<Tools, CompileError> {
        let clang = match &self.llvm {
            Some(prefix) => in_prefix(prefix, "clang", "--llvm")?,
            None => default_compilers()
                .into_iter()
                .next()
                .ok_or_else(|| CompileError::refused("there is no clang on PATH", "name an LLVM with --llvm"))?,
        };
        let ptxas = match &self.cuda {
            Some(prefix) => in_prefix(prefix, "ptxas", "--cuda")?,
            None => default_assemblers().into_iter().next().ok_or_else(|| {
                CompileError::refused("there is no ptxas on PATH or in CUDA_HOME", "name a toolkit with --cuda")
            })?,
        };
        let clang = clang.canonicalize().map_err(CompileError::environment("find clang"))?;
        let ptxas = std::path::absolute(ptxas).map_err(CompileError::environment("find ptxas"))?;
        let beside = |ptxas: &Path| Some(ptxas.parent()?.parent()?.join("nvvm/libdevice/libdevice.10.bc"));
        let places = [beside(&ptxas), ptxas.canonicalize().ok().and_then(|real| beside(&real))];
        let libdevice = places.into_iter().flatten().find(|path| path.is_file());

        let architecture = &self.architecture;
        let ((versions, layout), newest) =
            futures::try_join!(self.ask_llvm(session, &clang), self.ask_ptxas(session, &ptxas))?;
        let version = versions.into_iter().filter(|&version| version <= newest).max();
        let version = version.ok_or_else(|| {
            CompileError::refused("LLVM and ptxas have no version of PTX in common", "name a newer toolkit with --cuda")
        })?;
        let flags = ["-triple", TRIPLE, "-target-cpu", architecture, "-target-feature", &format!("+ptx{version}")];
        let flags =
            flags.into_iter().chain(["-no-integrated-as", "-fno-dwarf-directory-asm"]).map(str::to_owned).collect();
        Ok(Tools { clang, ptxas, libdevice, flags, layout })
    }

    /// The versions of PTX that it can write, and its `target` lines.
    async fn ask_llvm(&self, session: &Session<'_>, clang: &Path) -> Result<(Vec<u32>, String), CompileError> {
        let mut command = Command::new(clang);
        command.args([
            "-cc1",
            "-triple",
            TRIPLE,
            "-target-feature",
            "+help",
            "-emit-llvm",
            "-o",
            "-",
            "-x",
            "ir",
            "/dev/null",
        ]);
        let finished = session.capture("clang", &mut command).await?;
        let (module, help) = (String::from_utf8_lossy(&finished.stdout), String::from_utf8_lossy(&finished.stderr));
        let names = || help.lines().filter_map(|line| line.split_whitespace().next());
        if !names().any(|name| name == self.architecture && name.starts_with("sm_")) {
            let known: std::collections::BTreeSet<&str> = names().filter(|name| name.starts_with("sm_")).collect();
            let hint = match known.is_empty() {
                true => "name an LLVM that has the NVPTX target with --llvm".to_owned(),
                false => format!("it knows {}", known.into_iter().collect::<Vec<_>>().join(", ")),
            };
            return Err(CompileError::refused(format!("{} cannot compile for {:?}", clang.display(), self.architecture), hint));
        }
        let layout = module.split_inclusive('\n').filter(|line| line.starts_with("target ")).collect();
        Ok((names().filter_map(|name| number(name.strip_prefix("ptx")?)).collect(), layout))
    }

    /// It names its newest version of PTX when it refuses a later one.
    async fn ask_ptxas(&self, session: &Session<'_>, ptxas: &Path) -> Result<u32, CompileError> {
        let probe = session.scratch()?.join("probe.s");
        std::fs::write(&probe, ".version 99.9\n").map_err(CompileError::environment("write a temporary file"))?;
        let mut command = Command::new(ptxas);
        command.arg(format!("--gpu-name={}", self.architecture)).arg(&probe).current_dir(session.scratch()?);
        let answer = String::from_utf8_lossy(&session.capture("ptxas", &mut command).await?.stderr).into_owned();
        let newest = answer.split_once("current version is '").and_then(|(_, rest)| number(rest));
        newest.ok_or_else(|| {
            CompileError::refused(
                format!("{}: {}", ptxas.display(), complaint::first(&answer)),
                "choose another --arch or --cuda",
            )
        })
    }
}
