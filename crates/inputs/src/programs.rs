//! What is known of the programs that a compile starts.

use crate::files::starts_with;
use std::ffi::OsString;

use std::path::{Path, PathBuf};

/// The parts of GCC, LLVM and CUDA. These read variables only through `getenv`, and ask the CPU only
/// where a flag says so.
const COMPILER_PARTS: &str = "cc c++ clang++ gcc g++ gfortran cc1 cc1plus f951 lto1 as objcopy clang flang flang-new llc \
    lld clang-offload-bundler clang-offload-packager llvm-offload-binary llvm-mc clang-linker-wrapper \
    clang-nvlink-wrapper nvcc cicc ptxas cudafe++ fatbinary nvlink rm cat";

const SHELLS: [&str; 3] = ["sh", "dash", "bash"];

/// These programs read the clock at every start, whether or not the source uses it. CUDA's get
/// text that the host's compiler has already preprocessed.
const CUDA_PARTS: [&str; 5] = ["nvcc", "cicc", "cudafe++", "ptxas", "fatbinary"];
const FLANG: [&str; 2] = ["flang", "flang-new"];

/// A program's name without a target or a version, as `gcc` for `x86_64-linux-gnu-gcc-12`.
fn plain_name(program: &Path) -> &str {
    let name = program
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default();
    let name = name
        .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
        .strip_suffix('-')
        .unwrap_or(name);
    if name.contains("-linux-") {
        name.rsplit('-').next().unwrap_or(name)
    } else {
        name
    }
}

pub(crate) fn is_shell(program: &Path) -> bool {
    SHELLS.contains(&plain_name(program))
}

/// The first program that may read any variable. `started` has the real path and the words of each.
pub(crate) fn first_unknown(started: &[(PathBuf, Vec<OsString>)]) -> Option<&Path> {
    for (program, words) in started {
        let name = plain_name(program);
        let is_known = if is_shell(program) {
            // nvcc starts each of its steps in this way.
            words.get(1).is_some_and(|flag| flag == "-c") && plain_name(&started[0].0) == "nvcc"
        } else {
            COMPILER_PARTS.split(' ').any(|part| part == name)
        };
        // A wrapper may have the name of the compiler that it starts.
        let has_namesake = started
            .iter()
            .any(|(other, _)| other != program && plain_name(other) == name);
        if !is_known || has_namesake || !starts_with(program, b"\x7fELF") {
            return Some(program);
        }
    }
    None
}

pub(crate) fn is_cuda_part(program: &Path) -> bool {
    CUDA_PARTS.contains(&plain_name(program))
}

pub(crate) fn is_clang(program: &Path) -> bool {
    plain_name(program) == "clang"
}

pub(crate) fn is_flang(program: &Path) -> bool {
    FLANG.contains(&plain_name(program))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_its_target_and_its_version() {
        for (path, name) in [
            ("/usr/bin/x86_64-linux-gnu-g++-12", "g++"),
            ("x86_64-conda-linux-gnu-as", "as"),
            ("flang-new-19", "flang-new"),
            ("clang-19.1", "clang"),
            ("/usr/lib/gcc/x86_64-linux-gnu/12/cc1", "cc1"),
            ("site-gcc", "site-gcc"),
        ] {
            assert_eq!(plain_name(Path::new(path)), name);
        }
    }
}
