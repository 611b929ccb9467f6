//! gfortran and flang. Their module files are both outputs and inputs.

use crate::base::Base;
use crate::family::{Clock, Family, is_among};
use bstr::ByteSlice;
use std::path::{Path, PathBuf};

pub(crate) const GFORTRAN: Family = Family {
    drivers: "gfortran",
    driver_text: crate::gcc::family::FAMILY.driver_text,
    parts: "f951",
    sources: "f for ftn fpp f77 f90 f95 f03 f08 f18 F FOR FTN FPP F77 F90 F95 F03 F08 F18",
    output_of_draft: module_of_draft,
    maps_debug_folder: true,
    has_gccs_driver: true,
    ..Family::UNKNOWN
};

pub(crate) const FLANG: Family = Family {
    drivers: "flang flang-new",
    driver_text: crate::clang::family::FAMILY.driver_text,
    sources: "cuf CUF",
    unnamed_inputs: "__fortran_builtins.mod __fortran_type_info.mod __cuda_builtins.mod",
    clock: Clock::ShownByText,
    only_compares: is_module,
    ..Family::UNKNOWN
};

pub fn is_source(path: &Path) -> bool {
    let end = path.extension().and_then(|end| end.to_str());
    end.is_some_and(|end| is_among(GFORTRAN.sources, end))
}

/// Preprocessed text, with relative paths in its line markers such as `# 1 "/top/a.F90"`. gfortran takes the names in
/// its messages, its debug info and its checks from those. Returns `None` if there is none to change.
pub(crate) fn with_relative_markers(text: &[u8], base: &Base) -> Option<Vec<u8>> {
    let relocated = |line: &[u8]| {
        let (start, rest) = line
            .split_once_str("\"")
            .filter(|_| line.starts_with(b"# "))?;
        let (path, end) = rest.rsplit_once_str("\"")?;
        let relative = base.relative(path.to_path().ok()?)?;
        // Two slashes mark the working folder.
        let mark: &[u8] = if path.ends_with(b"//") { b"//" } else { b"" };
        Some(
            [
                start,
                b"\"",
                relative.as_os_str().as_encoded_bytes(),
                mark,
                b"\"",
                end,
            ]
            .concat(),
        )
    };
    // Without a first marker, the file's own path would be its name.
    relocated(text.lines().next()?)?;
    let lines = text.lines_with_terminator();
    Some(
        lines
            .flat_map(|line| relocated(line).unwrap_or_else(|| line.to_vec()))
            .collect(),
    )
}

/// A module that is already right keeps its time, which spares its users a compile. It names no folder.
pub fn is_module(path: &Path) -> bool {
    path.extension()
        .is_some_and(|end| end == "mod" || end == "smod")
}

/// gfortran writes `m.mod0`, and renames it only if `m.mod` differs.
fn module_of_draft(path: &Path) -> Option<PathBuf> {
    let module = path.with_extension(path.extension()?.to_str()?.strip_suffix('0')?);
    is_module(&module).then_some(module)
}
