//! Finds the LLVM and the CUDA toolkit for a file of IR, and a version of PTX that both accept.

use kfarm_agent::{default_assemblers, default_compilers};
use kfarm_compiler::complaint;
use kfarm_launcher::{CompileError, Session};
use kfarm_target::nvptx::TRIPLE;
use kfarm_target::nvptx::ptxas::PTXAS;
use kfarm_target::{Role, Target};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use tokio::process::Command;

/// Which GPU to compile a file of IR for, and with what.
#[derive(Clone, Debug)]
pub struct Machine {
    /// The GPU, as in `sm_70`.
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
    /// Clang's flags, without a level of optimisation.
    pub flags: Vec<String>,
    /// The `target` lines of a module for this GPU.
    pub layout: String,
}

impl Tools {
    pub fn programs(&self) -> Vec<(Role, PathBuf)> {
        vec![
            (Role::CLANG, self.clang.clone()),
            (PTXAS, self.ptxas.clone()),
        ]
    }
}

fn in_prefix(prefix: &Path, name: &str, flag: &str) -> Result<PathBuf, CompileError> {
    let places = [prefix.join("bin").join(name), prefix.join(name)];
    places
        .into_iter()
        .find(|path| path.is_file())
        .ok_or_else(|| {
            CompileError::refused(
                format!("there is no {name} in {}", prefix.display()),
                format!("{flag} takes the folder that holds bin/{name}"),
            )
        })
}

/// Looks in the toolkit of ptxas as it is named, and then in the one that its links lead to.
fn find_libdevice(ptxas: &Path) -> Option<PathBuf> {
    let spellings = [ptxas.to_owned()].into_iter().chain(ptxas.canonicalize());
    let places = spellings.filter_map(|ptxas| {
        Some(
            ptxas
                .parent()?
                .parent()?
                .join("nvvm/libdevice/libdevice.10.bc"),
        )
    });
    places.into_iter().find(|path| path.is_file())
}

/// Reads a version that starts the text. Both `7.3` and `73` give 73.
fn version_number(text: &str) -> Option<u32> {
    let digits: String = text
        .chars()
        .filter(|&sign| sign != '.')
        .take_while(char::is_ascii_digit)
        .collect();
    digits.parse().ok()
}

impl Machine {
    pub(crate) async fn tools(&self, session: &Session<'_>) -> Result<Tools, CompileError> {
        let clang = fs_err::canonicalize(self.find_clang()?)?;
        let ptxas = std::path::absolute(self.find_ptxas()?)?;
        let ((versions, layout), newest) = futures::try_join!(
            self.ask_llvm(session, &clang),
            self.ask_ptxas(session, &ptxas)
        )?;
        let Some(version) = versions
            .into_iter()
            .filter(|&version| version <= newest)
            .max()
        else {
            return Err(CompileError::refused(
                "LLVM and ptxas have no version of PTX in common",
                "name a newer toolkit with --cuda",
            ));
        };
        let feature = format!("+ptx{version}");
        let flags = [
            "-triple",
            TRIPLE,
            "-target-cpu",
            &self.architecture,
            "-target-feature",
            &feature,
            "-no-integrated-as",
            "-fno-dwarf-directory-asm",
        ];
        Ok(Tools {
            libdevice: find_libdevice(&ptxas),
            clang,
            ptxas,
            flags: flags.map(str::to_owned).into(),
            layout,
        })
    }

    fn find_clang(&self) -> Result<PathBuf, CompileError> {
        if let Some(prefix) = &self.llvm {
            return in_prefix(prefix, "clang", "--llvm");
        }
        let first = default_compilers().into_iter().next();
        first.ok_or_else(|| {
            CompileError::refused("there is no clang on PATH", "name an LLVM with --llvm")
        })
    }

    fn find_ptxas(&self) -> Result<PathBuf, CompileError> {
        if let Some(prefix) = &self.cuda {
            return in_prefix(prefix, "ptxas", "--cuda");
        }
        let first = default_assemblers().into_iter().next();
        first.ok_or_else(|| {
            CompileError::refused(
                "there is no ptxas on PATH or in CUDA_HOME",
                "name a toolkit with --cuda",
            )
        })
    }

    /// The versions of PTX that this LLVM can write, and its `target` lines.
    async fn ask_llvm(
        &self,
        session: &Session<'_>,
        clang: &Path,
    ) -> Result<(Vec<u32>, String), CompileError> {
        let mut command = Command::new(clang);
        command.args(["-cc1", "-triple", TRIPLE, "-target-feature", "+help"]);
        command.args(["-emit-llvm", "-o", "-", "-x", "ir", "/dev/null"]);
        let finished = session.capture("clang", &mut command).await?;
        let help = finished.stderr_text();
        let names: BTreeSet<&str> = help
            .lines()
            .filter_map(|line| line.split_whitespace().next())
            .collect();
        let gpus: Vec<&str> = names
            .iter()
            .copied()
            .filter(|name| Target::of_architecture(name) == Some(Target::Nvptx))
            .collect();
        if !gpus.contains(&self.architecture.as_str()) {
            let hint = if gpus.is_empty() {
                "name an LLVM that has the NVPTX target with --llvm".to_owned()
            } else {
                format!("it knows {}", gpus.join(", "))
            };
            return Err(CompileError::refused(
                format!(
                    "{} cannot compile for {:?}",
                    clang.display(),
                    self.architecture
                ),
                hint,
            ));
        }
        let versions = names
            .iter()
            .filter_map(|name| version_number(name.strip_prefix("ptx")?));
        let layout = finished
            .stdout_text()
            .split_inclusive('\n')
            .filter(|line| line.starts_with("target "))
            .collect();
        Ok((versions.collect(), layout))
    }

    /// The newest version of PTX that ptxas knows. It names that when it refuses a later one.
    async fn ask_ptxas(&self, session: &Session<'_>, ptxas: &Path) -> Result<u32, CompileError> {
        let probe = session.file("probe.s", ".version 99.9\n")?;
        let mut command = Command::new(ptxas);
        command.arg(format!("--gpu-name={}", self.architecture));
        command.arg(&probe).current_dir(session.scratch()?);
        let answer = session.capture("ptxas", &mut command).await?.stderr_text();
        let newest = answer
            .split_once("current version is '")
            .and_then(|(_, rest)| version_number(rest));
        newest.ok_or_else(|| {
            CompileError::refused(
                format!("{}: {}", ptxas.display(), complaint::first(&answer)),
                "choose another --arch or --cuda",
            )
        })
    }
}
