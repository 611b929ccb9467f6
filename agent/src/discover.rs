//! Finds the compilers and CUDA toolkits that an agent offers.

use crate::compilers::{Compiler, default_drivers};
use crate::discovery_error::DiscoveryError;
use crate::tools::{Tools, tool_beside};
use futures::future::join_all;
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

/// The tools that are named, each of which must work. An empty list stands for all that can be found and that work.
pub struct Wanted<'a> {
    pub drivers: &'a [PathBuf],
    /// These are offered besides any clang among `drivers`.
    pub clangs: &'a [PathBuf],
    pub toolkits: &'a [PathBuf],
    /// Whether ptrace works, without which the parts of a compiler cannot run.
    pub can_redirect: bool,
}

/// Only a tool that the user has named must work.
fn excuse<T>(
    found: Result<T, DiscoveryError>,
    named: &[PathBuf],
) -> Result<Option<T>, DiscoveryError> {
    match found {
        Err(error) if named.is_empty() => {
            warn!("not offering a tool: {error}");
            Ok(None)
        }
        other => other.map(Some),
    }
}

pub async fn discover(
    wanted: Wanted<'_>,
    cache: Option<&DiskCache>,
    limits: Limits,
) -> Result<Tools, DiscoveryError> {
    let Wanted {
        drivers,
        clangs,
        toolkits,
        ..
    } = wanted;
    let or_else = |named: Vec<PathBuf>, find: fn() -> Vec<PathBuf>| {
        if named.is_empty() { find() } else { named }
    };
    let mut search = Search {
        tools: Tools::default(),
        cache,
        limits,
    };
    let assemblers = or_else(
        toolkits
            .iter()
            .map(|toolkit| toolkit.join("bin/ptxas"))
            .collect(),
        default_assemblers,
    );
    let mut all_clangs = if drivers.is_empty() {
        or_else(clangs.to_vec(), default_compilers)
    } else {
        clangs.to_vec()
    };
    let found = or_else(drivers.to_vec(), default_drivers);
    for compilers in join_all(
        found
            .iter()
            .map(|driver| Compiler::find_with_host(driver, &assemblers, cache)),
    )
    .await
    {
        for compiler in excuse(compilers, drivers)?.into_iter().flatten() {
            all_clangs.extend(
                (compiler.is_clang() && drivers.contains(&compiler.driver))
                    .then(|| compiler.driver.clone()),
            );
            if !search
                .tools
                .compilers
                .iter()
                .any(|known| known.offer().parts == compiler.offer().parts)
            {
                search.tools.compilers.push(compiler);
            }
        }
    }
    if !wanted.can_redirect {
        warn!("running only clang's jobs, since the other compilers need ptrace");
        search.tools.compilers.clear();
    }
    for driver in all_clangs {
        excuse(search.add_clang(&driver).await, &[drivers, clangs].concat())?;
    }
    if search.tools.all().is_empty() && search.tools.compilers.is_empty() {
        return Err(DiscoveryError::NoCompiler);
    }
    for ptxas in assemblers {
        excuse(search.add_ptxas(&ptxas).await.map_err(Into::into), toolkits)?;
    }
    Ok(search.tools)
}
