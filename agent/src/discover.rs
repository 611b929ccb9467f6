//! Finds the compilers and CUDA toolkits that an agent offers.

use crate::tools::{Tools, tool_beside};
use kfarm_cache::DiskCache;
use kfarm_compiler::clang::{self, Listing};
use kfarm_process::{Limits, Runner};
use kfarm_proto::Failure;
use kfarm_target::nvptx::ptxas::PTXAS;
use kfarm_target::{Role, Target};
use kfarm_telemetry::OrLog;
use std::path::{Path, PathBuf};
use tokio::process::Command;
use tracing::warn;

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error(transparent)]
    Run(#[from] Failure),
    #[error("{} is not clang", .0.display())]
    NotClang(PathBuf),
    #[error("there is no clang on PATH: name one with --clang")]
    NoClang,
}

fn all_on_path(name: &str) -> Vec<PathBuf> {
    which::which_all(name)
        .or_log("cannot search PATH")
        .into_iter()
        .flatten()
        .collect()
}

/// Every clang on `PATH`: the one without a number, and then the newest first.
pub fn default_compilers() -> Vec<PathBuf> {
    let mut compilers = all_on_path("clang");
    for release in clang::RELEASES.rev() {
        compilers.extend(all_on_path(&format!("clang-{release}")));
    }
    compilers
}

/// Every ptxas on `PATH`, in the toolkits that variables name, and in `/usr/local`.
pub fn default_assemblers() -> Vec<PathBuf> {
    let variables = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"];
    let mut toolkits: Vec<PathBuf> = variables
        .into_iter()
        .filter_map(std::env::var_os)
        .map(PathBuf::from)
        .collect();
    for entry in fs_err::read_dir("/usr/local")
        .or_log("cannot look for CUDA")
        .into_iter()
        .flatten()
        .flatten()
    {
        if entry.file_name().to_string_lossy().starts_with("cuda") {
            toolkits.push(entry.path());
        }
    }

    let mut assemblers = all_on_path("ptxas");
    assemblers.extend(
        toolkits
            .iter()
            .map(|toolkit| toolkit.join("bin/ptxas"))
            .filter(|ptxas| ptxas.is_file()),
    );
    assemblers
}

struct Search<'a> {
    tools: Tools,
    cache: Option<&'a DiskCache>,
    limits: Limits,
}

impl Search<'_> {
    /// `banner` is output of the program that names its version.
    async fn add(&mut self, role: Role, program: &Path, banner: &str) -> Result<(), Failure> {
        let program = std::path::absolute(program).map_err(Failure::environment)?;
        let tool = self
            .tools
            .add(role, &program, self.cache, self.limits)
            .await?;
        let line = banner
            .lines()
            .find(|line| line.contains("clang version") || line.contains("release"));
        tool.version = line.unwrap_or("unknown version").trim().to_owned();
        Ok(())
    }

    /// The driver may be a link or a wrapper. Launchers identify the program that it runs, for C
    /// and C++ alike.
    async fn add_clang(&mut self, driver: &Path) -> Result<(), DiscoveryError> {
        let mut command = Command::new(driver);
        command.args(["-###", "-c", "-x", "c", "/dev/null"]);
        let listed = Runner::new(self.limits)
            .capture(&driver.display().to_string(), &mut command)
            .await?;
        let Some(job) = Listing::parse(&listed.stderr)
            .jobs
            .into_iter()
            .find(clang::is_cc1)
        else {
            return Err(DiscoveryError::NotClang(driver.to_owned()));
        };

        self.add(Role::CLANG, &job.program, &listed.stderr_text())
            .await?;
        let linkers = Target::descriptions().filter_map(|target| target.lto_linker.as_ref());
        for role in linkers.map(|linker| linker.role.clone()).chain([Role::OPT]) {
            if let Some(tool) = tool_beside(&job.program, &role) {
                self.add(role, &tool, &listed.stderr_text()).await?;
            }
        }
        Ok(())
    }

    async fn add_ptxas(&mut self, ptxas: &Path) -> Result<(), Failure> {
        let mut command = Command::new(ptxas);
        command.arg("--version");
        let finished = Runner::new(self.limits)
            .capture(&ptxas.display().to_string(), &mut command)
            .await?;
        self.add(PTXAS, ptxas, &finished.stdout_text()).await
    }
}

/// An empty list means every such tool that can be found and that works. A tool that is named must
/// work.
pub async fn discover(
    compilers: &[PathBuf],
    toolkits: &[PathBuf],
    cache: Option<&DiskCache>,
    limits: Limits,
) -> Result<Tools, DiscoveryError> {
    let mut search = Search {
        tools: Tools::default(),
        cache,
        limits,
    };

    for driver in compilers {
        search.add_clang(driver).await?;
    }
    if compilers.is_empty() {
        for driver in default_compilers() {
            if let Err(error) = search.add_clang(&driver).await {
                warn!("not offering a tool: {error}");
            }
        }
    }
    if search.tools.all().is_empty() {
        return Err(DiscoveryError::NoClang);
    }

    for toolkit in toolkits {
        search.add_ptxas(&toolkit.join("bin/ptxas")).await?;
    }
    if toolkits.is_empty() {
        for ptxas in default_assemblers() {
            if let Err(error) = search.add_ptxas(&ptxas).await {
                warn!("not offering a tool: {error}");
            }
        }
    }
    Ok(search.tools)
}
