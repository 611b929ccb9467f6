//! Prints a report as a table.

use super::report::{Kernel, Report};
use std::fmt;
use std::ops::Range;

const TITLES: [&str; 9] = [
    "source",
    "arch",
    "registers",
    "spills",
    "stack",
    "shared",
    "seconds",
    "repairs",
    "function",
];
/// The columns of figures, which are aligned to the right.
const FIGURES: Range<usize> = 2..7;
const UNKNOWN: &str = "?";

fn row(kernel: &Kernel) -> [String; 9] {
    let repairs = match kernel.repairs.as_deref() {
        None => UNKNOWN.to_owned(),
        Some([]) => "-".to_owned(),
        Some(repairs) => repairs.join(","),
    };
    let cells = [
        kernel.place(),
        kernel.architecture.clone(),
        kernel.registers.to_string(),
        kernel
            .spill_bytes()
            .map_or(UNKNOWN.to_owned(), |bytes| bytes.to_string()),
        kernel.stack_bytes.to_string(),
        kernel.shared_bytes.to_string(),
        kernel
            .compile_seconds
            .map_or(UNKNOWN.to_owned(), |time| format!("{time:.2}")),
        repairs,
        kernel.function.clone(),
    ];
    cells.map(|cell| cell.replace(char::is_control, "?"))
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![TITLES.map(str::to_owned)];
        rows.extend(self.kernels.iter().map(row));
        let mut widths = [0; TITLES.len()];
        for row in &rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        for [cells @ .., function] in &rows {
            for (column, (cell, width)) in cells.iter().zip(widths).enumerate() {
                if FIGURES.contains(&column) {
                    write!(out, "{cell:>width$}  ")?;
                } else {
                    write!(out, "{cell:<width$}  ")?;
                }
            }
            writeln!(out, "{function}")?;
        }
        Ok(())
    }
}
