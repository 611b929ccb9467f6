//! Compares the object that kfarm made of a source with the stock compiler's.

use super::report::{Check, Report};
use crate::blame::kernel_title;
use kfarm_image::KernelResources;
use kfarm_ir::{kernel_origin, without_file_id};
use kfarm_toolchain::ptx;
use std::collections::{BTreeMap, BTreeSet};

/// A kernel that needs this many tenths of stock's resources is pointed out.
const WORSE: u32 = 11;

/// What one way of compiling gave. Each device's entries start with its architecture.
#[derive(Default)]
pub(super) struct Outputs {
    host_symbols: BTreeSet<String>,
    device_symbols: BTreeSet<String>,
    kernels: BTreeSet<String>,
    resources: BTreeMap<String, KernelResources>,
    instructions: BTreeMap<String, BTreeSet<String>>,
}

fn label(architecture: &str, kernel: &str) -> String {
    let (_, line) = kernel_origin(kernel).unwrap_or_default();
    // Kernels that share a line have a count after it.
    let turn = kernel.rsplit_once(&format!("_l{line}_")).map(|(_, count)| format!(" ({count})")).unwrap_or_default();
    format!("{architecture} {} at line {line}{turn}", kernel_title(kernel)).trim_start().to_owned()
}

impl Outputs {
    pub fn of(object: &[u8], ptx: &[(String, String)]) -> Result<Self, kfarm_image::Error> {
        let host = kfarm_image::symbols(object)?;
        let host_symbols = host.defined.iter().chain(&host.undefined).map(|name| without_file_id(name)).collect();
        let mut outputs = Self { host_symbols, ..Self::default() };
        for image in kfarm_image::unpack(kfarm_image::embedded(object)?)? {
            let architecture = image.property("arch").unwrap_or_default();
            let symbols = kfarm_image::symbols(&image.bytes)?;
            // Each piece has its own of the weak ones, and may inline what stock calls.
            let must_match = |name: &&String| {
                !name.contains("_kfarm") && (!symbols.weak.contains(name) || name.starts_with("__omp_offloading_"))
            };
            outputs.device_symbols.extend(
                symbols
                    .defined
                    .iter()
                    .filter(must_match)
                    .map(|name| format!("{architecture} {}", without_file_id(name))),
            );
            outputs.kernels.extend(
                symbols
                    .defined
                    .iter()
                    .filter(|name| name.starts_with("__omp_offloading_") && kernel_origin(name).is_some())
                    .map(|name| label(architecture, name)),
            );
            outputs.resources.extend(
                kfarm_image::resources(&image.bytes)?
                    .kernels
                    .into_iter()
                    .map(|kernel| (label(architecture, &kernel.name), kernel)),
            );
        }
        for (architecture, text) in ptx {
            outputs.instructions.extend(
                ptx::float_instructions(text).into_iter().map(|(kernel, kinds)| (label(architecture, kernel), kinds)),
            );
        }
        Ok(outputs)
    }
}

fn differences<'a>(stock: &'a BTreeSet<String>, ours: &'a BTreeSet<String>) -> impl Iterator<Item = String> + 'a {
    let only = |who: &'static str| move |item: &String| format!("only {who} has {item}");
    stock.difference(ours).map(only("stock")).chain(ours.difference(stock).map(only("kfarm")))
}

pub(super) fn compare(stock: &Outputs, ours: &Outputs) -> Report {
    let floats = stock.instructions.iter().flat_map(|(kernel, kinds)| {
        let found: Vec<String> = differences(kinds, ours.instructions.get(kernel).unwrap_or(kinds)).collect();
        (!found.is_empty()).then(|| format!("{kernel}: {}", found.join(", ")))
    });
    let grown = stock.resources.iter().filter_map(|(kernel, theirs)| {
        let figures = |at: &KernelResources| [at.registers, at.stack_bytes, at.shared_bytes];
        let pairs = ["registers", "stack", "shared"]
            .into_iter()
            .zip(figures(theirs).into_iter().zip(figures(ours.resources.get(kernel)?)));
        let worse: Vec<String> = pairs
            .filter(|(_, (old, new))| new * 10 > old * WORSE)
            .map(|(name, (old, new))| format!("{name} {old} -> {new}"))
            .collect();
        (!worse.is_empty()).then(|| format!("{kernel}: {}", worse.join(", ")))
    });
    let same = |subject, stock, ours| Check::new(subject, BTreeSet::len(stock), differences(stock, ours).collect());
    Report(vec![
        same("kernels", &stock.kernels, &ours.kernels),
        same("host symbols", &stock.host_symbols, &ours.host_symbols),
        same("device symbols", &stock.device_symbols, &ours.device_symbols),
        Check::new("kernels' floating-point instructions", stock.instructions.len(), floats.collect()),
        Check { only_warns: true, ..Check::new("kernels' resources", stock.resources.len(), grown.collect()) },
    ])
}
