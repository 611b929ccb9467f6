//! Compares the object that kfarm made of a source with the stock compiler's.

use super::report::{Check, Report};
use kfarm_image::Image;
use kfarm_ir::{kernel_origin, without_file_id};
use kfarm_launcher::blame::kernel_title;
use kfarm_target::KernelResources;
use kfarm_target::OffloadModel;
use kfarm_target::nvptx::{occupancy, ptx};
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
    loads: BTreeMap<String, Load>,
}

/// What a kernel's registers cost when it runs.
struct Load {
    registers: u32,
    warps: u32,
    spill_bytes: u32,
}

pub(super) fn label(architecture: &str, kernel: &str) -> String {
    let (_, line) = kernel_origin(kernel).unwrap_or_default();
    let mut label = format!("{architecture} {} at line {line}", kernel_title(kernel));
    // Kernels that share a line have a count after it.
    if let Some((_, count)) = kernel.rsplit_once(&format!("_l{line}_")) {
        label += &format!(" ({count})");
    }
    label.trim_start().to_owned()
}

impl Outputs {
    /// `ptx` has each architecture with a text of PTX for it.
    pub fn of(object: &[u8], ptx: &[(String, String)]) -> Result<Self, kfarm_image::Error> {
        let mut outputs = Self::default();
        let host = kfarm_image::symbols(object)?;
        // Whether an inline function is left in the object depends on where it was inlined.
        let lasting = host
            .defined
            .iter()
            .filter(|name| !host.weak.contains(name) || OffloadModel::names_a_kernel(name));
        for name in lasting.chain(&host.undefined) {
            outputs.host_symbols.insert(without_file_id(name));
        }
        for image in kfarm_image::unpack(kfarm_image::embedded(object)?)? {
            outputs.add_image(&image)?;
        }
        for (architecture, text) in ptx {
            for (kernel, kinds) in ptx::float_instructions(text) {
                outputs
                    .instructions
                    .insert(label(architecture, kernel), kinds);
            }
        }
        Ok(outputs)
    }

    /// Notes what the assembler reported of a kernel.
    pub fn add_load(&mut self, architecture: &str, kernel: &str, registers: u32, spill_bytes: u32) {
        let warps = occupancy::resident_warps(architecture, registers);
        self.loads.insert(
            label(architecture, kernel),
            Load {
                registers,
                warps,
                spill_bytes,
            },
        );
    }

    fn add_image(&mut self, image: &Image) -> Result<(), kfarm_image::Error> {
        let architecture = image.property("arch").unwrap_or_default();
        let symbols = kfarm_image::symbols(&image.bytes)?;
        for name in &symbols.defined {
            let is_entry = OffloadModel::is_kernel(name);
            // Each piece has its own copy of a weak symbol, and may inline what stock calls.
            if !name.contains("_kfarm") && (is_entry || !symbols.weak.contains(name)) {
                self.device_symbols
                    .insert(format!("{architecture} {}", without_file_id(name)));
            }
            if is_entry && kernel_origin(name).is_some() {
                self.kernels.insert(label(architecture, name));
            }
        }
        for kernel in kfarm_image::resources(&image.bytes)?.kernels {
            self.resources
                .insert(label(architecture, &kernel.name), kernel);
        }
        Ok(())
    }
}

pub(super) fn compare(stock: &Outputs, ours: &Outputs) -> Report {
    Report(vec![
        same_sets("kernels", &stock.kernels, &ours.kernels),
        same_sets("host symbols", &stock.host_symbols, &ours.host_symbols),
        same_sets(
            "device symbols",
            &stock.device_symbols,
            &ours.device_symbols,
        ),
        same_instructions(stock, ours),
        no_more_resources(stock, ours),
        no_heavier_loads(stock, ours),
    ])
}

pub(super) fn differences(stock: &BTreeSet<String>, ours: &BTreeSet<String>) -> Vec<String> {
    let only_stock = stock
        .difference(ours)
        .map(|item| format!("only stock has {item}"));
    let only_ours = ours
        .difference(stock)
        .map(|item| format!("only kfarm has {item}"));
    only_stock.chain(only_ours).collect()
}

fn same_sets(subject: &str, stock: &BTreeSet<String>, ours: &BTreeSet<String>) -> Check {
    Check::new(subject, stock.len(), differences(stock, ours))
}

fn same_instructions(stock: &Outputs, ours: &Outputs) -> Check {
    let mut faults = Vec::new();
    for (kernel, kinds) in &stock.instructions {
        let Some(our_kinds) = ours.instructions.get(kernel) else {
            continue;
        };
        let found = differences(kinds, our_kinds);
        if !found.is_empty() {
            faults.push(format!("{kernel}: {}", found.join(", ")));
        }
    }
    Check::new(
        "kernels' floating-point instructions",
        stock.instructions.len(),
        faults,
    )
}

/// The figures that have grown by more than a tenth.
pub(super) fn much_worse(old: &KernelResources, new: &KernelResources) -> Vec<String> {
    let figures = [
        ("registers", old.registers, new.registers),
        ("stack", old.stack_bytes, new.stack_bytes),
        ("shared", old.shared_bytes, new.shared_bytes),
    ];
    let mut worse = Vec::new();
    for (name, before, after) in figures {
        if after * 10 > before * WORSE {
            worse.push(format!("{name} {before} -> {after}"));
        }
    }
    worse
}

fn no_more_resources(stock: &Outputs, ours: &Outputs) -> Check {
    let mut faults = Vec::new();
    for (kernel, old) in &stock.resources {
        let Some(new) = ours.resources.get(kernel) else {
            continue;
        };
        let worse = much_worse(old, new);
        if !worse.is_empty() {
            faults.push(format!("{kernel}: {}", worse.join(", ")));
        }
    }
    Check {
        only_warns: true,
        ..Check::new("kernels' resources", stock.resources.len(), faults)
    }
}

fn no_heavier_loads(stock: &Outputs, ours: &Outputs) -> Check {
    let mut faults = Vec::new();
    for (kernel, old) in &stock.loads {
        let Some(new) = ours.loads.get(kernel) else {
            continue;
        };
        if new.warps < old.warps {
            faults.push(format!(
                "{kernel}: resident warps {} -> {} (registers {} -> {})",
                old.warps, new.warps, old.registers, new.registers
            ));
        }
        if new.spill_bytes > old.spill_bytes {
            faults.push(format!(
                "{kernel}: spills {} -> {} bytes",
                old.spill_bytes, new.spill_bytes
            ));
        }
    }
    Check {
        only_warns: true,
        ..Check::new("kernels' occupancy and spills", stock.loads.len(), faults)
    }
}
