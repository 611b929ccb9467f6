//! Compares the device code that kfarm made with the stock compiler's, of a source or of a link.

use super::report::Check;
use kfarm_image::Image;
use kfarm_ir::{kernel_origin, without_file_id};
use kfarm_launcher::blame::kernel_title;
use kfarm_target::{KernelResources, OffloadModel, Target};
use std::collections::{BTreeMap, BTreeSet};

type Names = BTreeSet<String>;

/// What one way of building gave. Each device's entries start with its architecture.
#[derive(Default)]
pub(super) struct Code {
    /// It is a link's, so both ways give a kernel the same name, and no host code is compared.
    pub is_linked: bool,
    pub host_symbols: Names,
    pub device_symbols: Names,
    /// By title.
    pub kernels: BTreeMap<String, Kernel>,
    /// The kinds of floating-point instruction in each kernel, or in all of an architecture's code.
    pub rounding: BTreeMap<String, Names>,
}

#[derive(Default)]
pub(super) struct Kernel {
    pub resources: KernelResources,
    pub occupancy: u32,
    /// An image does not tell NVIDIA's spills, so for a link this is all of the stack.
    pub spill_bytes: u32,
    /// Empty unless the code was disassembled.
    pub instructions: Vec<String>,
    pub makes_calls: bool,
}

impl Code {
    pub fn title(&self, architecture: &str, kernel: &str) -> String {
        let (_, line) = kernel_origin(kernel).unwrap_or_default();
        let mut title = format!("{architecture} {}", kernel_title(kernel));
        if line > 0 {
            title += &format!(" at line {line}");
        }
        if self.is_linked {
            title += &format!(" ({kernel})");
        } else if let Some((_, count)) = kernel.rsplit_once(&format!("_l{line}_")) {
            // Kernels that share a line have a count after it.
            title += &format!(" ({count})");
        }
        title
    }

    pub fn kernel(&mut self, architecture: &str, name: &str) -> &mut Kernel {
        let title = self.title(architecture, name);
        self.kernels.entry(title).or_default()
    }

    pub fn add_image(&mut self, image: &Image) -> Result<(), kfarm_image::Error> {
        let architecture = image.architecture();
        let symbols = kfarm_image::symbols(&image.bytes)?;
        for name in &symbols.defined {
            let is_entry = OffloadModel::is_kernel(name);
            // Each piece has its own copy of a weak symbol, and may inline what stock calls.
            if !name.contains("_kfarm") && (is_entry || !symbols.weak.contains(name)) {
                let name = if self.is_linked {
                    name
                } else {
                    &without_file_id(name)
                };
                self.device_symbols.insert(format!("{architecture} {name}"));
            }
            if is_entry && kernel_origin(name).is_some() {
                self.kernel(architecture, name);
            }
        }
        for resources in kfarm_image::resources(&image.bytes)?.kernels {
            let is_linked = self.is_linked;
            if is_linked || OffloadModel::is_kernel(&resources.name) {
                let kernel = self.kernel(architecture, &resources.name);
                kernel.occupancy = Target::occupancy_on(architecture, &resources).unwrap_or(0);
                if is_linked {
                    kernel.spill_bytes = resources.stack_bytes;
                }
                kernel.resources = resources;
            }
        }
        Ok(())
    }
}

pub(super) fn compare(stock: &Code, ours: &Code) -> Vec<Check> {
    let [old, new] = [stock, ours].map(|code| Names::from_iter(code.kernels.keys().cloned()));
    let mut checks = vec![same_sets("kernels", &old, &new)];
    let mut symbols = ours.device_symbols.clone();
    if stock.is_linked {
        // Pieces share symbols that the stock link keeps private.
        symbols = &symbols & &stock.device_symbols;
    } else {
        checks.push(same_sets(
            "host symbols",
            &stock.host_symbols,
            &ours.host_symbols,
        ));
    }
    checks.push(same_sets("device symbols", &stock.device_symbols, &symbols));
    if !stock.is_linked || !stock.rounding.is_empty() {
        checks.push(same_rounding(stock, ours));
    }
    let pairs = stock.kernels.iter();
    let pairs = pairs.filter_map(|(title, old)| Some((title, old, ours.kernels.get(title)?)));
    let warn = |subject: &str, find: &dyn Fn(&Kernel, &Kernel) -> Vec<String>| {
        let found = pairs
            .clone()
            .map(|(title, old, new)| (title, find(old, new)));
        Check {
            only_warns: true,
            ..Check::of_each(subject, found)
        }
    };
    let listed = pairs
        .clone()
        .filter(|(_, old, _)| !old.instructions.is_empty());
    if listed.clone().next().is_some() {
        let equal = listed.filter(|(_, old, new)| old.instructions == new.instructions);
        let equal = equal.count();
        let subject = format!("kernels' instructions, of which {equal} have stock's sequence");
        checks.push(warn(&subject, &much_longer));
    }
    checks.push(warn("kernels' resources", &much_larger));
    let spills = if stock.is_linked { "stack" } else { "spills" };
    let subject = format!("kernels' occupancy and {spills}");
    checks.push(warn(&subject, &|old, new| heavier(old, new, spills)));
    checks
}

fn differences(stock: &Names, ours: &Names) -> Vec<String> {
    let only_stock = (stock - ours)
        .into_iter()
        .map(|item| format!("only stock has {item}"));
    let only_ours = (ours - stock)
        .into_iter()
        .map(|item| format!("only kfarm has {item}"));
    only_stock.chain(only_ours).collect()
}

fn same_sets(subject: &str, stock: &Names, ours: &Names) -> Check {
    Check::new(subject, stock.len(), differences(stock, ours))
}

fn same_rounding(stock: &Code, ours: &Code) -> Check {
    let found = stock
        .rounding
        .iter()
        .filter_map(|(title, kinds)| Some((title, differences(kinds, ours.rounding.get(title)?))));
    Check {
        count: stock.kernels.len(),
        ..Check::of_each("kernels' floating-point instructions", found)
    }
}

/// The figure, if it has grown by more than a tenth.
fn grown(name: &str, before: u32, after: u32) -> Option<String> {
    (after * 10 > before * 11).then(|| format!("{name} {before} -> {after}"))
}

fn much_larger(old: &Kernel, new: &Kernel) -> Vec<String> {
    let (old, new) = (&old.resources, &new.resources);
    let figures = [
        grown("registers", old.registers, new.registers),
        grown("stack", old.stack_bytes, new.stack_bytes),
        grown("shared", old.shared_bytes, new.shared_bytes),
    ];
    figures.into_iter().flatten().collect()
}

/// A kernel that makes calls in only one of the links has had them inlined in the other.
fn much_longer(old: &Kernel, new: &Kernel) -> Vec<String> {
    let [before, after] = [old, new].map(|kernel| kernel.instructions.len() as u32);
    let longer = grown("instructions", before, after);
    Vec::from_iter(longer.filter(|_| old.makes_calls == new.makes_calls))
}

fn heavier(old: &Kernel, new: &Kernel, spills: &str) -> Vec<String> {
    let mut faults = Vec::new();
    if new.occupancy < old.occupancy {
        faults.push(format!("occupancy {} -> {}", old.occupancy, new.occupancy));
    }
    if new.spill_bytes > old.spill_bytes {
        let (before, after) = (old.spill_bytes, new.spill_bytes);
        faults.push(format!("{spills} {before} -> {after} bytes"));
    }
    faults
}
