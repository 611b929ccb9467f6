//! The compilers that an agent offers part by part. Their drivers run on the client.

use crate::discovery_error::DiscoveryError;
use futures::future::{join_all, try_join_all};
use kfarm_cache::DiskCache;
use kfarm_compiler::parts::{BUNDLER, BUNDLERS_HELPER};
use kfarm_compiler::{clang, families, nvcc, program};
use kfarm_inputs::{FileStamp, file_digest};
use kfarm_process::{Limits, Runner, is_elf, libraries_of};
use kfarm_proto::{Digest, Failure, Tool};
use kfarm_telemetry::OrLog;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use tokio::process::Command;

const BESIDE_CLANG: [&str; 5] = [
    "lld",
    "clang-offload-packager",
    "llvm-offload-binary",
    BUNDLER,
    BUNDLERS_HELPER,
];

/// A program that a driver starts.
#[derive(Clone, Debug)]
pub struct Part {
    /// Its real path.
    pub program: PathBuf,
    pub tool: Tool,
    /// The program and its libraries, as they were before they were read.
    pub stamps: Vec<(PathBuf, Option<FileStamp>)>,
}

#[derive(Debug)]
pub struct Compiler {
    pub driver: PathBuf,
    pub version: String,
    pub parts: Vec<Part>,
}

impl Part {
    /// `command` starts the program by its real path, and has the variables that its driver would give it.
    pub async fn identify(
        mut command: Command,
        cache: Option<&DiskCache>,
    ) -> Result<Self, Failure> {
        let program = PathBuf::from(command.as_std().get_program());
        let role = families::plain_name(&program).to_owned();
        let mut libraries = Vec::new();
        if families::is_known(&program) && is_elf(&program)? {
            libraries =
                libraries_of(command.arg("--version").env("LD_PRELOAD", ""), Limits::NONE).await?;
        }
        // Only the dynamic loader lets a watcher tell a program's own code from a client's.
        if libraries.is_empty() {
            return Err(Failure::invalid(format!(
                "{} is no known part of a compiler that is linked dynamically",
                program.display()
            )));
        }
        let names = libraries.iter().map(|library| {
            library
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string()
        });
        let names = Vec::from_iter([role.clone()].into_iter().chain(names));
        let paths = [vec![program.clone()], libraries].concat();
        let stamps = paths
            .iter()
            .map(|path| (path.clone(), FileStamp::at(path)))
            .collect();
        let digests = try_join_all(paths.iter().map(|path| file_digest(cache, path))).await?;
        let files = BTreeMap::from_iter(names.into_iter().zip(digests));
        let tool = Tool {
            digest: Some(Digest::of_all(files.values())),
            role,
            files,
            ..Tool::default()
        };
        Ok(Self {
            program,
            tool,
            stamps,
        })
    }
}

/// Every known driver on `PATH`, once for each program.
pub fn default_drivers() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut drivers = BTreeMap::new();
    for folder in std::env::split_paths(&path).filter(|folder| folder.is_absolute()) {
        let mut names = Vec::from_iter(
            folder
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path()),
        );
        // GCC's compilers for accelerators serve only its links.
        names.retain(|name| {
            families::is_driver(name) && !name.to_string_lossy().contains("-accel-")
        });
        names.sort();
        for name in names {
            if let Some(real) = name
                .canonicalize()
                .ok()
                .filter(|real| families::is_driver(real))
            {
                drivers.entry(real).or_insert(name);
            }
        }
    }
    drivers.into_values().collect()
}

async fn ask(driver: &Path, words: &[&str]) -> Result<(String, Vec<u8>), Failure> {
    let mut command = Command::new(driver);
    let finished = Runner::new(Limits::NONE)
        .capture(&driver.display().to_string(), command.args(words))
        .await?;
    Ok((finished.stdout_text(), finished.stderr))
}

/// The programs that a driver, or a wrapper of one, may start. For nvcc, the host's driver comes too.
async fn programs_of(
    driver: &Path,
    version: &str,
) -> Result<(Vec<PathBuf>, Option<PathBuf>), Failure> {
    if version.contains("Cuda compil") {
        let listed = ask(driver, &["--dryrun", "-c", "-x", "cu", "/dev/null"])
            .await?
            .1;
        let listing = nvcc::Listing::parse(&listed).map_err(Failure::invalid)?;
        let mut programs = listing
            .commands
            .iter()
            .filter_map(|words| listing.find(&words[0]));
        let host = programs.next();
        return Ok((
            programs
                .filter(|program| families::of(program).starts_shells)
                .collect(),
            host,
        ));
    }
    if version.contains("flang") || version.contains("clang") {
        let language = if version.contains("flang") {
            "f95"
        } else {
            "c"
        };
        let listed = ask(driver, &["-###", "-c", "-x", language, "/dev/null"])
            .await?
            .1;
        let own = clang::Listing::parse(&listed)
            .jobs
            .first()
            .and_then(|job| job.program.canonicalize().ok())
            .unwrap_or_default();
        let beside = BESIDE_CLANG.map(|name| own.with_file_name(name));
        let of_system = ["as", "objcopy"]
            .into_iter()
            .filter_map(|name| program::real_path(name.as_ref()));
        return Ok((
            [own].into_iter().chain(beside).chain(of_system).collect(),
            None,
        ));
    }
    let mut programs = Vec::new();
    for name in if version.contains("GNU Fortran") {
        "f951 as objcopy"
    } else {
        "cc1 cc1plus as objcopy"
    }
    .split(' ')
    {
        let found = ask(driver, &[&format!("-print-prog-name={name}")]).await?.0;
        programs.extend(program::real_path(found.trim_end().as_ref()));
    }
    Ok((programs, None))
}

impl Compiler {
    pub fn is_clang(&self) -> bool {
        self.parts
            .first()
            .is_some_and(|part| part.tool.role == "clang")
    }

    /// The compiler, and for nvcc that of the host. `assemblers` are the ptxas of the toolkits that clang may use.
    pub async fn find_with_host(
        driver: &Path,
        assemblers: &[PathBuf],
        cache: Option<&DiskCache>,
    ) -> Result<Vec<Self>, DiscoveryError> {
        let (compiler, host) = Self::find(driver, assemblers, cache).await?;
        let mut compilers = vec![compiler];
        if let Some(host) = host {
            let found = Self::find(&host, assemblers, cache)
                .await
                .or_log("not offering nvcc's host compiler");
            compilers.extend(found.map(|(compiler, _)| compiler));
        }
        Ok(compilers)
    }

    async fn find(
        driver: &Path,
        assemblers: &[PathBuf],
        cache: Option<&DiskCache>,
    ) -> Result<(Self, Option<PathBuf>), DiscoveryError> {
        let banner = ask(driver, &["--version"]).await?.0;
        let (mut programs, host) = programs_of(driver, &banner).await?;
        if banner.contains("clang") {
            programs.extend(
                assemblers
                    .iter()
                    .flat_map(|ptxas| [ptxas.clone(), ptxas.with_file_name("fatbinary")]),
            );
        }
        let mut parts: Vec<Part> = Vec::new();
        let programs = programs.iter().flat_map(|program| program.canonicalize());
        for identified in
            join_all(programs.map(|real| Part::identify(Command::new(real), cache))).await
        {
            match identified {
                Ok(part) if parts.iter().any(|known| known.tool == part.tool) => {}
                Ok(part) => parts.push(part),
                Err(failure) => tracing::debug!("not offering a program: {failure}"),
            }
        }
        if parts
            .iter()
            .all(|part| ["as", "objcopy"].contains(&&*part.tool.role))
        {
            return Err(DiscoveryError::Unknown(driver.to_owned()));
        }
        let version = banner
            .lines()
            .find(|line| line.contains("release"))
            .or(banner.lines().next());
        Ok((
            Self {
                driver: driver.to_owned(),
                version: version.unwrap_or_default().to_owned(),
                parts,
            },
            host,
        ))
    }

    pub fn offer(&self) -> kfarm_proto::Compiler {
        kfarm_proto::Compiler {
            version: self.version.clone(),
            parts: self.parts.iter().map(|part| part.tool.clone()).collect(),
        }
    }
}
