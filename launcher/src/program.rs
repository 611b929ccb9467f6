//! Finds the compiler behind kfarm, when kfarm goes by a compiler's name or shares a chain with ccache.

use kfarm_toolchain::Invocation;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

const CACHES: [&str; 2] = ["ccache", "sccache"];
const MPI_WRAPPERS: [&str; 4] = ["mpicc", "mpicxx", "mpic++", "mpiCC"];

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn real(program: &Path) -> Option<PathBuf> {
    which::which(program).ok()?.canonicalize().ok()
}

/// Whether it may be clang, or a wrapper of clang. Other programs take `-c` too, and would not stop at `-###`.
pub(crate) fn may_be_clang(program: &Path) -> bool {
    let is_named_so =
        |path: &Path| name(path).contains("clang") || MPI_WRAPPERS.iter().any(|start| name(path).starts_with(start));
    is_named_so(program) || real(program).is_some_and(|real| is_named_so(&real))
}

/// Whether kfarm, started under this name, stands in for a compiler.
pub fn is_a_compilers_name(called_as: &OsStr) -> bool {
    let name = name(called_as.as_ref());
    name.contains("clang")
        || ["cc", "c++"].contains(&&*name)
        || MPI_WRAPPERS.iter().any(|start| name.starts_with(start))
}

/// The first program of this name on `PATH` that is not kfarm. A cache's link is passed over too, since the cache would
/// look on `PATH` in its turn, and find kfarm again.
fn behind(called_as: &Path) -> Option<PathBuf> {
    let own = std::env::current_exe().ok();
    let is_compiler = |path: &PathBuf| {
        path.canonicalize()
            .is_ok_and(|real| Some(&real) != own.as_ref() && !CACHES.contains(&&*name(&real)) && name(&real) != "kfarm")
    };
    which::which_all(called_as.file_name()?).ok()?.find(is_compiler)
}

/// The command to run, or the name for which there is no compiler but kfarm itself.
pub(crate) fn resolve(mut program: PathBuf, mut args: Vec<OsString>) -> Result<Invocation, PathBuf> {
    // Their objects can be stale for offload code, and kfarm caches the rest of clang's work itself.
    if CACHES.contains(&&*name(&program)) && args.first().is_some_and(|next| may_be_clang(next.as_ref())) {
        program = args.remove(0).into();
    }
    if is_a_compilers_name(program.as_os_str())
        && let Some(real) = real(&program)
        && (Some(&real) == std::env::current_exe().ok().as_ref()
            || CACHES.contains(&&*name(&real)) && may_be_clang(&program))
    {
        program = behind(&program).ok_or(program)?;
    }
    Ok(Invocation { program, args })
}
