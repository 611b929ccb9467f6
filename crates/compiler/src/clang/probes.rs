//! Lists the paths that clang's driver looks at, so that its plan can be cached.

use crate::command_line::CommandLine;
use crate::program;
use crate::recipe::Plan;
use crate::unit::Unit;
use kfarm_telemetry::OrLog;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use tracing::debug;

const SEARCH_PATHS: [&str; 4] = ["PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "COMPILER_PATH"];

/// Where the driver may find a new CUDA, GCC or library, and where builds of it commonly keep
/// configuration files.
const SYSTEM_PATHS: [&str; 7] = [
    "/usr/local",
    "/usr/local/cuda",
    "/usr/lib/cuda",
    "/opt/rh",
    "/etc/clang",
    "/etc/ld.so.cache",
    "/usr/lib/gcc",
];

pub(super) fn probed_paths(
    command: &CommandLine,
    plan: &Plan,
    unit: &Unit,
) -> Option<BTreeSet<PathBuf>> {
    let driver = which::which(&command.stock.program).or_log("cannot find the driver")?;
    let clang = fs_err::canonicalize(&unit.clang).or_log("cannot find clang")?;
    if program::real_path(&driver).as_ref() != Some(&clang) {
        debug!(
            "not caching the plan, since the wrapper {} may read anything",
            driver.display()
        );
        return None;
    }
    if let Some(file) = plan
        .configurations
        .iter()
        .find(|file| may_include_others(file))
    {
        debug!(
            "not caching the plan, since {} may include other files",
            file.display()
        );
        return None;
    }

    let mut paths = BTreeSet::from(SYSTEM_PATHS.map(PathBuf::from));
    paths.extend(std::env::home_dir().map(|home| home.join(".config/clang")));
    for file in [&driver, &clang].into_iter().chain(&plan.configurations) {
        paths.extend([file.clone(), file.with_file_name("")]);
    }
    for list in SEARCH_PATHS.iter().filter_map(std::env::var_os) {
        paths.extend(std::env::split_paths(&list));
    }
    add_paths_of_flags(&unit.frontend_flags, &mut paths);
    for device in &unit.devices {
        paths.extend(
            device
                .libraries()
                .into_iter()
                .map(|(_, path)| path.to_owned()),
        );
        paths.extend(device.partial_linker().map(|(_, program)| program));
        add_paths_of_flags(&device.frontend_flags, &mut paths);
    }
    Some(paths)
}

fn may_include_others(configuration: &Path) -> bool {
    let text = fs_err::read_to_string(configuration).or_log("cannot read a configuration file");
    text.is_none_or(|text| text.contains('@') || text.contains("--config"))
}

fn add_paths_of_flags(flags: &[OsString], paths: &mut BTreeSet<PathBuf>) {
    for pair in flags.windows(2) {
        let path = Path::new(&pair[1]);
        match pair[0].as_bytes() {
            b"-include" => paths.extend(precompiled_headers(path)),
            b"-include-pch" => paths.extend(precompiled_headers(&path.with_extension(""))),
            flag if flag.starts_with(b"-internal-") => {
                paths.extend([path.to_owned(), path.join("cuda.h")]);
                paths.extend(
                    path.ancestors()
                        .filter(|folder| lists_gcc_versions(folder))
                        .map(Path::to_owned),
                );
            }
            _ => {}
        }
    }
}

/// The files that the driver takes in a forced header's place, if one exists.
fn precompiled_headers(header: &Path) -> [PathBuf; 2] {
    [".pch", ".gch"].map(|extension| {
        let mut name = header.as_os_str().to_owned();
        name.push(extension);
        name.into()
    })
}

/// Whether a newer GCC would appear as an entry of the folder, as in
/// `/usr/lib/gcc/x86_64-linux-gnu`.
fn lists_gcc_versions(folder: &Path) -> bool {
    folder
        .components()
        .rev()
        .take(2)
        .any(|part| part.as_os_str() == "gcc")
}
