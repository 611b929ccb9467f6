//! Finds the kernels that got worse between two reports.

use super::report::{Kernel, Report};
use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub struct Comparison {
    /// How many kernels are in both reports.
    pub matched: usize,
    /// A line for each kernel that got worse.
    pub worse: Vec<String>,
}

/// Names and lines change with every edit, so a kernel is known by its object, its function and its
/// position in that function. Where a function gained or lost kernels, only the line is left to go
/// by.
pub fn compare(old: &Report, new: &Report) -> Comparison {
    // A lone object may have been renamed.
    let ignores_objects = has_one_object(old) && has_one_object(new);
    let before = by_function(old, ignores_objects);
    let mut comparison = Comparison::default();
    for (key @ [architecture, function, _], kernels) in by_function(new, ignores_objects) {
        let Some(olds) = before.get(&key) else {
            continue;
        };
        for (position, kernel) in kernels.iter().enumerate() {
            let old = if olds.len() == kernels.len() {
                olds.get(position)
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

fn has_one_object(report: &Report) -> bool {
    report
        .kernels
        .windows(2)
        .all(|pair| pair[0].object == pair[1].object)
}

/// Groups the kernels by architecture, function and object.
fn by_function(report: &Report, ignores_objects: bool) -> BTreeMap<[&str; 3], Vec<&Kernel>> {
    let mut groups: BTreeMap<_, Vec<&Kernel>> = BTreeMap::new();
    for kernel in &report.kernels {
        let object = if ignores_objects { "" } else { &kernel.object };
        groups
            .entry([&*kernel.architecture, &kernel.function, object])
            .or_default()
            .push(kernel);
    }
    groups
}

fn regressions(old: &Kernel, new: &Kernel) -> Vec<String> {
    let figures = [
        ("registers", Some(old.registers), Some(new.registers)),
        ("SGPRs", old.scalar_registers, new.scalar_registers),
        ("spills", old.spill_bytes(), new.spill_bytes()),
        ("stack", Some(old.stack_bytes), Some(new.stack_bytes)),
        ("shared", Some(old.shared_bytes), Some(new.shared_bytes)),
    ];
    let mut changes = Vec::new();
    for (name, before, after) in figures {
        if let (Some(before), Some(after)) = (before, after)
            && after > before
        {
            changes.push(format!("{name} {before} -> {after}"));
        }
    }
    if let (Some(before), Some(after)) = (old.occupancy, new.occupancy)
        && after < before
    {
        changes.push(format!("occupancy {before} -> {after}"));
    }
    if let (Some(before), Some(after)) = (&old.repairs, &new.repairs) {
        for repair in after.iter().filter(|repair| !before.contains(repair)) {
            changes.push(format!("now needs the repair {repair}"));
        }
    }
    changes
}
