//! Prints a report as a table.

use super::report::{Kernel, Report};
use std::fmt;

const TITLES: &str = "source arch registers spills stack shared seconds repairs function";
const MIXED_TITLES: &str =
    "source arch registers sgprs spills stack shared seconds repairs function";
const AMD_TITLES: &str = "source arch vgprs sgprs spills scratch lds seconds repairs function";
/// So many columns of text stand on each side of the figures, which are aligned to the right.
const TEXT_COLUMNS: usize = 2;
const UNKNOWN: &str = "?";

fn row(kernel: &Kernel, has_scalars: bool) -> Vec<String> {
    let repairs = match kernel.repairs.as_deref() {
        None => UNKNOWN.to_owned(),
        Some([]) => "-".to_owned(),
        Some(repairs) => repairs.join(","),
    };
    let mut cells = vec![
        kernel.place(),
        kernel.architecture.clone(),
        kernel.registers.to_string(),
    ];
    if has_scalars {
        cells.push(
            kernel
                .scalar_registers
                .map_or("-".to_owned(), |count| count.to_string()),
        );
    }
    cells.extend([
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
    ]);
    cells
        .iter()
        .map(|cell| cell.replace(char::is_control, "?"))
        .collect()
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let for_amd = self
            .kernels
            .iter()
            .filter(|kernel| kernel.scalar_registers.is_some())
            .count();
        let titles = match for_amd {
            0 => TITLES,
            all if all == self.kernels.len() => AMD_TITLES,
            _ => MIXED_TITLES,
        };
        let mut rows: Vec<Vec<String>> = vec![titles.split(' ').map(str::to_owned).collect()];
        rows.extend(self.kernels.iter().map(|kernel| row(kernel, for_amd > 0)));
        let mut widths = vec![0; rows[0].len()];
        for row in &rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        let figures = TEXT_COLUMNS..widths.len() - TEXT_COLUMNS;
        for (function, cells) in rows.iter().filter_map(|row| row.split_last()) {
            for (column, (cell, &width)) in cells.iter().zip(&widths).enumerate() {
                if figures.contains(&column) {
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
