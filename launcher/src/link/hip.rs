//! The last check of a link of HIP's relocatable device code. An object that lacks one of the link's architectures loses
//! its kernels there without a word.

use super::inputs;
use crate::console::{printable, show};
use kfarm_image::Models;
use kfarm_ir::demangle;
use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::path::Path;

/// The host launches a kernel through a function with this before the kernel's name.
const STUB: &str = "__device_stub__";

/// A static kernel has its unit's id after a dot, and a copy of a function has a number.
fn plain_name(symbol: &str) -> &str {
    symbol.split('.').next().unwrap_or(symbol)
}

/// The names that a stub's kernel may have. In a mangled name, the length before `STUB` has two digits or three.
fn kernels_of(stub: &str) -> Vec<String> {
    let (before, after) = plain_name(stub).split_once(STUB).unwrap_or_default();
    let shortened = [2, 3].into_iter().filter_map(|digits| {
        let (start, length) = before.split_at_checked(before.len().checked_sub(digits)?)?;
        Some(format!(
            "{start}{}{after}",
            length.parse::<usize>().ok()?.checked_sub(STUB.len())?
        ))
    });
    shortened.chain([format!("{before}{after}")]).collect()
}

/// Each architecture with a kernel that the host has and no image for it does.
fn missing(program: &Path) -> Result<Vec<(String, String)>, Box<dyn Error>> {
    let mut present: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for image in inputs::read(program, Models::All)?
        .iter()
        .flat_map(|input| &input.images)
        .filter(|image| image.is_elf())
    {
        let kernels = kfarm_image::resources(&image.bytes)?.kernels;
        present
            .entry(image.architecture().to_owned())
            .or_default()
            .extend(
                kernels
                    .iter()
                    .map(|kernel| plain_name(&kernel.name).to_owned()),
            );
    }
    let stubs = kfarm_image::functions_with(fs_err::File::open(program)?, STUB)?;
    let mut missing = Vec::new();
    for names in BTreeSet::from_iter(stubs.iter().map(|stub| kernels_of(stub))) {
        let lacking = present
            .iter()
            .filter(|(_, own)| !names.iter().any(|name| own.contains(name)));
        missing
            .extend(lacking.map(|(architecture, _)| (architecture.clone(), demangle(&names[0]))));
    }
    Ok(missing)
}

/// It only warns, since a source may leave a kernel out for a GPU on which it is never launched.
pub(super) fn warn_of_missing_kernels(program: &Path) {
    let missing = kfarm_telemetry::OrLog::or_log(missing(program), "cannot look for HIP's kernels")
        .unwrap_or_default();
    for (architecture, kernel) in missing.iter().take(super::guard::MAX_LISTED) {
        let line = format!(
            "{}: warning: the {architecture} image lacks the kernel '{kernel}' [missing-device-code]",
            program.display()
        );
        show(printable(&line) + "\n");
    }
}
