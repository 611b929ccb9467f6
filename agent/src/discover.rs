//! Finds the compilers and CUDA toolkits that an agent offers.

use crate::tools::{ToolKind, Tools};
use kfarm_cache::DiskCache;
use kfarm_toolchain::{Invocation, Limits, Listing, RunError};
use std::path::{Path, PathBuf};
use tokio::process::Command;

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error("{} {}", .0.display(), .1)]
    Run(PathBuf, RunError),
    #[error("{} is not clang", .0.display())]
    NotClang(PathBuf),
    #[error("there is no clang on PATH: name one with --clang")]
    NoClang,
}

/// Every clang on `PATH`: the one without a number, and then the newest first.
pub fn default_compilers() -> Vec<PathBuf> {
    let names = ["clang".to_owned()].into_iter().chain((15..=30).rev().map(|release| format!("clang-{release}")));
    names.flat_map(|name| which::which_all(name).into_iter().flatten().collect::<Vec<_>>()).collect()
}

pub fn default_assemblers() -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let installed = std::fs::read_dir("/usr/local").into_iter().flatten().flatten();
    let installed =
        installed.filter(|entry| entry.file_name().to_string_lossy().starts_with("cuda")).map(|entry| entry.path());
    let in_toolkits = named.chain(installed).map(|toolkit| toolkit.join("bin/ptxas")).filter(|ptxas| ptxas.is_file());
    which::which_all("ptxas").into_iter().flatten().chain(in_toolkits).collect()
}

struct Search<'a> {
    tools: Tools,
    cache: Option<&'a DiskCache>,
    limits: Limits,
}

impl Search<'_> {
    async fn add(&mut self, kind: ToolKind, program: &Path, version: &[u8]) -> Result<(), RunError> {
        let tool = self.tools.add(kind, &std::path::absolute(program)?, self.cache, self.limits).await?;
        let version = String::from_utf8_lossy(version);
        let line = version.lines().find(|line| line.contains("clang version") || line.contains("release"));
        tool.version = line.unwrap_or("unknown version").trim().to_owned();
        Ok(())
    }

    /// The driver may be a link or a wrapper. Launchers identify the program that it runs, for C and C++ alike.
    async fn add_clang(&mut self, driver: &Path) -> Result<(), DiscoveryError> {
        let failed = |error| DiscoveryError::Run(driver.to_owned(), error);
        let listed =
            self.limits.run(Command::new(driver).args(["-###", "-c", "-x", "c", "/dev/null"])).await.map_err(failed)?;
        let job = Listing::parse(&listed.stderr).jobs.into_iter().find(Invocation::is_cc1);
        let job = job.ok_or_else(|| DiscoveryError::NotClang(driver.to_owned()))?;
        self.add(ToolKind::Clang, &job.program, &listed.stderr).await.map_err(failed)?;
        match job.program.canonicalize().map(|clang| clang.with_file_name("opt")) {
            Ok(opt) if opt.is_file() => self.add(ToolKind::Opt, &opt, &listed.stderr).await.map_err(failed),
            _ => Ok(()),
        }
    }

    async fn add_ptxas(&mut self, ptxas: &Path) -> Result<(), DiscoveryError> {
        let failed = |error| DiscoveryError::Run(ptxas.to_owned(), error);
        let version = self.limits.run(Command::new(ptxas).arg("--version")).await.map_err(failed)?.stdout;
        self.add(ToolKind::Ptxas, ptxas, &version).await.map_err(failed)
    }
}

/// An empty list means all that can be found. Of those, one that does not work is left out.
pub async fn discover(
    compilers: &[PathBuf],
    toolkits: &[PathBuf],
    cache: Option<&DiskCache>,
    limits: Limits,
) -> Result<Tools, DiscoveryError> {
    let mut search = Search { tools: Tools::default(), cache, limits };
    let skip = |error: DiscoveryError| tracing::warn!("not offering a tool: {error}");
    for driver in compilers {
        search.add_clang(driver).await?;
    }
    for driver in if compilers.is_empty() { default_compilers() } else { Vec::new() } {
        search.add_clang(&driver).await.unwrap_or_else(skip);
    }
    if search.tools.all().is_empty() {
        return Err(DiscoveryError::NoClang);
    }
    for toolkit in toolkits {
        search.add_ptxas(&toolkit.join("bin/ptxas")).await?;
    }
    for ptxas in if toolkits.is_empty() { default_assemblers() } else { Vec::new() } {
        search.add_ptxas(&ptxas).await.unwrap_or_else(skip);
    }
    Ok(search.tools)
}
