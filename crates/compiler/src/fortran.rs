//! gfortran and flang. Their module files are both outputs and inputs.

use crate::family::{Clock, Family};
use std::path::{Path, PathBuf};

pub(crate) const GFORTRAN: Family = Family {
    drivers: "gfortran",
    driver_text: crate::gcc::family::FAMILY.driver_text,
    parts: "f951",
    sources: "f for ftn fpp f77 f90 f95 f03 f08 f18 F FOR FTN FPP F77 F90 F95 F03 F08 F18",
    output_of_draft: module_of_draft,
    maps_debug_folder: true,
    ..Family::UNKNOWN
};

pub(crate) const FLANG: Family = Family {
    drivers: "flang flang-new",
    driver_text: crate::clang::family::FAMILY.driver_text,
    sources: "cuf CUF",
    clock: Clock::ShownByText,
    only_compares: is_module,
    ..Family::UNKNOWN
};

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
