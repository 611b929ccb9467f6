//! The last check of a link of HIP's relocatable device code. An object that lacks one of the link's architectures loses
//! its kernels and variables there without a word.

use super::guard::{MAX_LISTED, describe_entry};
use super::inputs;
use crate::console::{printable, show};
use kfarm_image::{Entry, Exports, Models};
use kfarm_ir::demangle;
use kfarm_telemetry::OrLog;
use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::path::Path;

/// The host launches a kernel through a function with this before the kernel's name.
const STUB: &str = "__device_stub__";

/// Clang adds a variable that starts so to each pass of a unit.
const UNIT_ID: &str = "__hip_cuid_";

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

/// Each architecture whose images lack a kernel that the host has, or a variable that the host and another image have.
fn missing(program: &Path) -> Result<BTreeSet<(String, Entry)>, Box<dyn Error>> {
    let mut present: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let inputs = inputs::read(program, Models::All)?;
    for image in inputs
        .iter()
        .flat_map(|input| &input.images)
        .filter(|image| image.is_elf())
    {
        let exports = Exports::of(&image.bytes)?;
        let own = present.entry(image.architecture().to_owned()).or_default();
        own.extend(exports.names().map(|name| plain_name(name).to_owned()));
    }
    let mut missing = BTreeSet::new();
    for Entry { name, is_kernel } in kfarm_image::definitions(fs_err::File::open(program)?)? {
        let names = if is_kernel && name.contains(STUB) {
            kernels_of(&name)
        } else if !is_kernel
            && !name.starts_with(UNIT_ID)
            && present.values().any(|own| own.contains(&name))
        {
            vec![name]
        } else {
            continue;
        };
        for (architecture, own) in &present {
            if !names.iter().any(|name| own.contains(name)) {
                let name = demangle(&names[0]);
                missing.insert((architecture.clone(), Entry { name, is_kernel }));
            }
        }
    }
    // A kernel's handle on the host is a variable with the kernel's name.
    let all = missing.clone();
    missing.retain(|(architecture, entry)| {
        entry.is_kernel
            || !all.contains(&(
                architecture.clone(),
                Entry {
                    is_kernel: true,
                    ..entry.clone()
                },
            ))
    });
    Ok(missing)
}

/// It only warns, since a source may leave a kernel out for a GPU on which it is never launched.
pub(super) fn warn_of_missing_code(program: &Path) {
    let missing = missing(program)
        .or_log("cannot look for HIP's kernels")
        .unwrap_or_default();
    for (architecture, entry) in missing.iter().take(MAX_LISTED) {
        let (program, entry) = (program.display(), describe_entry(entry));
        let line = format!(
            "{program}: warning: the {architecture} image lacks {entry} [missing-device-code]"
        );
        show(printable(&line) + "\n");
    }
}
