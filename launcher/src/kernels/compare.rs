//! Finds the kernels that got worse between two reports.

use super::{Kernel, Report};
use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub struct Comparison {
    /// How many kernels are in both reports.
    pub matched: usize,
    /// A line for each that got worse.
    pub worse: Vec<String>,
}

fn by_function(report: &Report, is_alone: bool) -> BTreeMap<[&str; 3], Vec<&Kernel>> {
    let mut groups: BTreeMap<_, Vec<&Kernel>> = BTreeMap::new();
    for kernel in &report.kernels {
        let object = if is_alone { "" } else { &kernel.object };
        groups.entry([&*kernel.architecture, &kernel.function, object]).or_default().push(kernel);
    }
    groups
}

fn regressions(old: &Kernel, new: &Kernel) -> Vec<String> {
    let figures = |at: &Kernel| [Some(at.registers), at.spill_bytes(), Some(at.stack_bytes), Some(at.shared_bytes)];
    let pairs = ["registers", "spills", "stack", "shared"].into_iter().zip(figures(old).into_iter().zip(figures(new)));
    let grown = pairs.filter_map(|(name, (old, new))| Some((name, old?, new?))).filter(|(_, old, new)| new > old);
    let grown = grown.map(|(name, old, new)| format!("{name} {old} -> {new}"));
    let added =
        new.repairs.iter().flatten().filter(|repair| old.repairs.as_ref().is_some_and(|old| !old.contains(repair)));
    grown.chain(added.map(|repair| format!("now needs the repair {repair}"))).collect()
}

/// Names and lines change with every edit, so a kernel is known by its object, its function and its turn in that. Where
/// a function gained or lost kernels, only the line is left to go by.
pub fn compare(old: &Report, new: &Report) -> Comparison {
    // A lone object may have been renamed.
    let is_alone =
        [old, new].iter().all(|report| report.kernels.windows(2).all(|pair| pair[0].object == pair[1].object));
    let before = by_function(old, is_alone);
    let mut comparison = Comparison::default();
    for (key @ [architecture, function, _], kernels) in by_function(new, is_alone) {
        let Some(olds) = before.get(&key) else { continue };
        for (turn, kernel) in kernels.iter().enumerate() {
            let old = if olds.len() == kernels.len() {
                olds.get(turn)
            } else {
                olds.iter().find(|old| old.line == kernel.line)
            };
            let Some(old) = old else { continue };
            comparison.matched += 1;
            let changes = regressions(old, kernel);
            if !changes.is_empty() {
                let line = format!(
                    "{}: error: the kernel in '{function}' got worse on {architecture}: {}",
                    kernel.place(),
                    changes.join(", ")
                );
                comparison.worse.push(line.replace(char::is_control, "?"));
            }
        }
    }
    comparison
}
