//! What kfarm knows of a family of compilers. Each family's file starts from [`Family::UNKNOWN`], and says
//! where its programs differ.

use std::path::{Path, PathBuf};

/// What it means that a program has read the time zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// It has formatted a time, as for `__DATE__`.
    Used,
    /// As `Used`, but under `SOURCE_DATE_EPOCH` only if it has called `localtime`.
    UsedUnlessFixed,
    /// Nothing. It does so at every start, and no time reaches its outputs.
    Unused,
    /// It does so at every start, so only the text of its inputs and outputs can tell.
    ShownByText,
}

/// Lists are of names without a target or a version, with blanks between them.
pub struct Family {
    /// The programs that users call.
    pub(crate) drivers: &'static str,
    /// A text in a driver's code, which a wrapper of the same name lacks.
    pub(crate) driver_text: &'static str,
    /// The programs that a driver starts. Like the drivers, they read variables only through `getenv`,
    /// and ask the CPU only where a flag says so.
    pub parts: &'static str,
    /// The extensions of its sources.
    pub(crate) sources: &'static str,
    /// Files that its programs look for although neither a word nor a source names them.
    pub unnamed_inputs: &'static str,
    /// Texts in a flag that make its programs ask the CPU.
    pub(crate) cpu_flags: &'static [&'static str],
    /// The driver starts each part with `sh -c`.
    pub starts_shells: bool,
    /// The driver takes `-fdebug-prefix-map`.
    pub(crate) maps_debug_folder: bool,
    /// The driver is GCC's. It does the same behind any link, looks through `LIBRARY_PATH` only for
    /// `specs` and `finclude`, and derives no name from the real path of a source.
    pub has_gccs_driver: bool,
    pub clock: Clock,
    /// If it looks for a file and then appends to it, it has removed any old one.
    pub appends_to_new_files: bool,
    /// Whether it reads an old output at this path only to compare it with the new one.
    pub only_compares: fn(&Path) -> bool,
    /// The output that a file becomes, unless that already has its contents.
    pub(crate) output_of_draft: fn(&Path) -> Option<PathBuf>,
    /// Whether a source's text makes the result depend on the times of files.
    pub(crate) compares_times: fn(&[u8]) -> bool,
}

impl Family {
    /// A program of no known family may depend on any variable, and on the CPU.
    pub(crate) const UNKNOWN: Self = Self {
        drivers: "",
        driver_text: "",
        parts: "",
        sources: "",
        unnamed_inputs: "",
        cpu_flags: &[],
        starts_shells: false,
        maps_debug_folder: false,
        has_gccs_driver: false,
        clock: Clock::Used,
        appends_to_new_files: false,
        only_compares: |_| false,
        output_of_draft: |_| None,
        compares_times: |_| false,
    };
}

pub(crate) fn is_among(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}
