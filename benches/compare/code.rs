//! Compares each kernel's resources with stock's.

use crate::failure::Result;
use crate::rounds::Round;
use crate::tools::Tool;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;

/// An image does not say how much a kernel spills, but spills are part of its stack.
const FIGURES: [&str; 3] = ["registers", "stack_bytes", "shared_bytes"];

fn name(kernel: &Value) -> String {
    let object = kernel["object"].as_str().unwrap_or_default();
    let symbol = kernel["name"].as_str().unwrap_or_default();
    format!("{object} {}", kfarm_ir::without_file_id(symbol))
}

fn by_name(report: &Value) -> BTreeMap<String, &Value> {
    report["kernels"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|kernel| (name(kernel), kernel))
        .collect()
}

/// Writes a row for every kernel into `results`, and returns those that are over a tenth worse.
pub fn compare(name: &str, round: &Round, results: &Path) -> Result<String> {
    let [(stock, stock_bytes), (ours, our_bytes)] =
        [Tool::Stock, Tool::Kfarm].map(|tool| &round.code[&tool]);
    let stock = by_name(stock);
    let ours = by_name(ours);
    if !stock.keys().eq(ours.keys()) {
        return Err(format!(
            "stock has {} kernels and kfarm {}, and their names differ",
            stock.len(),
            ours.len()
        )
        .into());
    }
    let columns: String = FIGURES
        .iter()
        .map(|figure| format!("\tstock {figure}\tkfarm {figure}"))
        .collect();
    let mut rows = format!("kernel{columns}\tkfarm spill_store_bytes\n");
    let mut worse = Vec::new();
    let mut better = 0;
    for ((kernel, theirs), own) in stock.iter().zip(ours.values()) {
        let pairs = FIGURES.map(|figure| {
            (
                figure,
                theirs[figure].as_u64().unwrap_or(0),
                own[figure].as_u64().unwrap_or(0),
            )
        });
        rows += &format!(
            "{kernel}{}\t{}\n",
            pairs
                .map(|(_, old, new)| format!("\t{old}\t{new}"))
                .concat(),
            own["spill_store_bytes"]
        );
        let grown: Vec<String> = pairs
            .iter()
            .filter(|(_, old, new)| new * 10 > old * 11)
            .map(|(figure, old, new)| format!("{figure} {old} to {new}"))
            .collect();
        if !grown.is_empty() {
            worse.push(format!("  {kernel}: {}\n", grown.join(", ")));
        }
        better += usize::from(pairs.iter().any(|(_, old, new)| old * 10 > new * 11));
    }
    std::fs::write(results.join(format!("{name}.tsv")), rows)?;
    let spilling = ours
        .values()
        .filter(|kernel| kernel["spill_store_bytes"].as_u64() > Some(0))
        .count();
    let count = ours.len();
    let size = *our_bytes as f64 / *stock_bytes as f64;
    Ok(format!(
        "{name}: {count} kernels, {} over 10% worse, {better} over 10% better, {spilling} that spill; images {size:.2} times stock's size\n{}",
        worse.len(),
        worse.concat()
    ))
}
