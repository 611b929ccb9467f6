//! The programs of `kfarm doctor --gpu`. Each exits with 0 only if its results are right.

use std::path::{Path, PathBuf};

pub(super) struct Program {
    /// What the program checks.
    pub name: &'static str,
    pub folder: &'static str,
    /// Each path in the folder, with its text.
    files: &'static [(&'static str, &'static str)],
}

macro_rules! program {
    ($name:literal, $folder:literal: $($file:literal)*) => {
        Program {
            name: $name,
            folder: $folder,
            files: &[$(($file, include_str!(concat!("../../../../tests/programs/", $folder, "/", $file)))),*],
        }
    };
}

/// The test suite runs the same programs on the simulator.
pub(super) const SPLIT_RULES: &[Program] = &[
    program!("calls across files", "across-files": "main.cpp" "scale.cpp"),
    program!("exports that need the runtime", "call-back": "main.cpp" "relay.cpp"),
    program!("addresses of constants", "constant-address": "main.cpp"),
    program!("constant memory", "constant-memory": "main.cpp"),
    program!("a constructor", "constructor": "main.cpp"),
    program!("function pointers", "function-pointer": "main.cpp"),
    program!("a table of functions", "function-table": "main.c"),
    program!("kernels in a header", "header-kernels": "kernels.h" "main.cpp" "other.cpp"),
    program!("link variables", "link-variable": "main.c"),
    program!("packs of small kernels", "many-kernels": "main.cpp"),
    program!("generic and SPMD kernels", "runtime-modes": "main.cpp"),
    program!("equal names in two files", "same-names": "left/util.c" "main.c" "right/util.c"),
    program!("variables that kernels share", "shared-globals": "main.cpp"),
    program!("constructors in two files", "static-constructors": "main.cpp" "other.cpp"),
    program!("exports that use shared memory", "team-call-back": "main.cpp" "relay.cpp"),
    program!("variables that a team shares", "team-memory": "main.cpp"),
    program!("virtual calls", "virtual-call": "main.cpp"),
    program!("weak functions", "weak-override": "main.c" "strong.c"),
];

pub(super) const PROBE: Program = Program {
    name: "GPU",
    folder: "probe",
    files: &[("main.cpp", include_str!("probe.cpp"))],
};

pub(super) const TIMED: Program = Program {
    name: "kernel times",
    folder: "timed",
    files: &[("main.cpp", include_str!("timed.cpp"))],
};

impl Program {
    /// Returns the files to compile.
    pub fn write(&self, folder: &Path) -> std::io::Result<Vec<PathBuf>> {
        let mut sources = Vec::new();
        for (name, text) in self.files {
            let path = folder.join(name);
            fs_err::create_dir_all(path.parent().unwrap_or(folder))?;
            fs_err::write(&path, text)?;
            if !name.ends_with(".h") {
                sources.push(path);
            }
        }
        Ok(sources)
    }
}
