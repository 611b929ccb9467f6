//! Finds the compiler behind kfarm, when kfarm goes by a compiler's name or shares a chain with
//! ccache.

use crate::families::{self, Family};
use bstr::ByteSlice;
use kfarm_process::Invocation;
use kfarm_telemetry::OrLog;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use tracing::debug;

const CACHES: [&str; 2] = ["ccache", "sccache"];
const WRAPPERS: &str = "CC ftn hipcc mpif77 mpif90 mpifort";
const MPI_WRAPPERS: [&str; 4] = ["mpicc", "mpicxx", "mpic++", "mpiCC"];

fn name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn is_cache(path: &Path) -> bool {
    CACHES.contains(&name(path).as_str())
}

fn has_clangs_name(path: &Path) -> bool {
    name(path).contains("clang") || is_mpi_wrapper(path)
}

fn is_mpi_wrapper(path: &Path) -> bool {
    MPI_WRAPPERS
        .iter()
        .any(|start| name(path).starts_with(start))
}

/// Whether the name is one of `names`, with or without a target before it and a version after it.
fn is_named(path: &Path, names: &str) -> bool {
    name(path)
        .split(['-', '.'])
        .any(|part| families::is_among(names, part))
}

/// The family whose driver has such a name. A site may add to that name, as in `gcc-site`.
pub fn family_by_name(path: &Path) -> Option<&'static Family> {
    families::ALL
        .iter()
        .find(|family| is_named(path, family.drivers))
}

/// Whether the program is a known driver, and not a wrapper that has its name.
pub fn is_known_driver(real: &Path) -> bool {
    family_by_name(real).is_some()
        && fs_err::read(real).is_ok_and(|code| {
            code.starts_with(b"\x7fELF")
                && families::ALL
                    .iter()
                    .any(|family| code.contains_str(family.driver_text))
        })
}

/// Where a program's name leads through `PATH`, and then through links. A command asks many times, so the answer is
/// kept.
pub fn find(program: &Path) -> Option<(PathBuf, PathBuf)> {
    thread_local! {
        static FOUND: RefCell<HashMap<PathBuf, (PathBuf, PathBuf)>> = RefCell::default();
    }
    if let Some(known) = FOUND.with_borrow(|found| found.get(program).cloned()) {
        return Some(known);
    }
    let on_path = which::which(program)
        .map_err(|error| format!("{}: {error}", program.display()))
        .or_log("cannot find a program")?;
    let real = on_path
        .canonicalize()
        .or_log("cannot follow a program's links")?;
    FOUND.with_borrow_mut(|found| found.insert(program.into(), (on_path.clone(), real.clone())));
    Some((on_path, real))
}

pub fn real_path(program: &Path) -> Option<PathBuf> {
    find(program).map(|(_, real)| real)
}

/// `PREFIX` for `PREFIX/bin/gcc`, unless a depfile would spell that in another way.
pub fn installation_of(real: &Path) -> Option<&Path> {
    let prefix = real
        .parent()
        .filter(|folder| folder.ends_with("bin"))?
        .parent()?;
    let is_plain = crate::depfile::escaped(prefix) == prefix.as_os_str().as_encoded_bytes();
    (prefix.is_absolute() && prefix.parent().is_some() && is_plain).then_some(prefix)
}

/// Each path that a program looks at on the way from the name that it was called by to its real path.
pub fn way_to_itself(called_as: &Path) -> HashSet<OsString> {
    const MOST_LINKS: usize = 40;
    let mut way = HashSet::from([called_as.as_os_str().to_owned()]);
    let folders = std::env::var_os("PATH").unwrap_or_default();
    way.extend(std::env::split_paths(&folders).map(|folder| folder.join(called_as).into()));
    let mut next = which::which(called_as).ok();
    for _ in 0..MOST_LINKS {
        let Some(path) = next.take() else { break };
        let Ok(folder) = path.with_file_name("").canonicalize() else {
            break;
        };
        let entry = folder.join(path.file_name().unwrap_or_default());
        way.extend(path.ancestors().chain(entry.ancestors()).map(Into::into));
        match entry.read_link() {
            Ok(target) => next = Some(folder.join(target)),
            Err(_) => _ = way.remove(entry.as_os_str()),
        }
    }
    way
}

/// Whether the program may be clang, or a wrapper of clang. Other programs take `-c` too, and would
/// not stop at `-###`.
pub fn may_be_clang(program: &Path) -> bool {
    has_clangs_name(program) || real_path(program).is_some_and(|real| has_clangs_name(&real))
}

/// Whether kfarm, started under this name, stands in for a compiler.
pub fn is_a_compilers_name(called_as: &OsStr) -> bool {
    let path = Path::new(called_as);
    has_clangs_name(path) || is_named(path, WRAPPERS) || family_by_name(path).is_some()
}

/// Whether a real path is that of this program, or of another copy of kfarm.
pub fn is_kfarm(real: &Path) -> bool {
    name(real) == "kfarm" || std::env::current_exe().is_ok_and(|own| own == real)
}

/// The first program of this name on `PATH` that is not kfarm. A cache's link is passed over too,
/// since the cache would look on `PATH` in its turn, and find kfarm again.
fn next_on_path(called_as: &Path) -> Option<PathBuf> {
    let mut programs = which::which_all(called_as.file_name()?).or_log("cannot search PATH")?;
    programs.find(|path| {
        path.canonicalize()
            .is_ok_and(|real| !is_kfarm(&real) && !is_cache(&real))
    })
}

/// Returns the command to run. The error is a name for which there is no compiler but kfarm itself.
pub fn resolve(command: Invocation) -> Result<Invocation, PathBuf> {
    let Invocation {
        mut program,
        mut args,
    } = command;
    if is_cache(&program)
        && args
            .first()
            .is_some_and(|next: &OsString| is_a_compilers_name(next) || may_be_clang(next.as_ref()))
    {
        debug!(
            "leaving {} out, since its objects can be stale",
            program.display()
        );
        program = args.remove(0).into();
    }
    if is_a_compilers_name(program.as_os_str())
        && let Some(real) = real_path(&program)
        && (is_kfarm(&real) || is_cache(&real))
    {
        debug!(
            "{} is a link to {}, so the next one on PATH runs",
            program.display(),
            real.display()
        );
        program = next_on_path(&program).ok_or(program)?;
    }
    Ok(Invocation { program, args })
}
