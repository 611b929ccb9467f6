//! What `kfarm headers` prints.

use super::weigh::{Header, Weights};
use kfarm_launcher::console::printable;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;

/// A header with less than this share of the text is not worth a line.
const LEAST_SHARE: f64 = 0.005;

#[derive(Serialize)]
pub struct Report {
    sources: usize,
    /// The largest share comes first.
    headers: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    is_system: bool,
    /// How many sources include it.
    sources: usize,
    /// Of the preprocessed text of all sources, from 0 to 1.
    share: f64,
}

impl Report {
    pub(super) fn of(sources: &[Weights]) -> Self {
        let all: u64 = sources.iter().map(|source| source.bytes).sum();
        let mut sums: BTreeMap<&Header, (usize, u64)> = BTreeMap::new();
        for (header, bytes) in sources.iter().flat_map(|source| &source.headers) {
            let sum = sums.entry(header).or_default();
            *sum = (sum.0 + 1, sum.1 + bytes);
        }
        let mut headers: Vec<Row> = sums
            .into_iter()
            .map(|(header, (sources, bytes))| Row {
                name: header.name.clone(),
                is_system: header.is_system,
                sources,
                share: bytes as f64 / all.max(1) as f64,
            })
            .filter(|row| row.share >= LEAST_SHARE && row.sources >= sources.len().min(2))
            .collect();
        headers.sort_by(|a, b| b.share.total_cmp(&a.share));
        Self {
            sources: sources.len(),
            headers,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.headers.is_empty() {
            return writeln!(
                out,
                "No header is worth precompiling in these {} sources.",
                self.sources
            );
        }
        writeln!(out, "share  sources  header")?;
        for row in &self.headers {
            writeln!(
                out,
                "{:4.0}%  {:7}  {}",
                100.0 * row.share,
                row.sources,
                printable(&row.name)
            )?;
        }
        writeln!(
            out,
            "\nA share is of the preprocessed text of {} sources with offload flags.",
            self.sources
        )?;

        // CMake would read any other sign in a name as its own.
        let is_plain = |name: &str| {
            name.chars()
                .all(|sign| sign.is_ascii_alphanumeric() || "<>/._+-".contains(sign))
        };
        let system = self
            .headers
            .iter()
            .filter(|row| row.is_system && is_plain(&row.name));
        let names: Vec<&str> = system.map(|row| row.name.as_str()).collect();
        if !names.is_empty() {
            writeln!(
                out,
                "KFARM_HEADERS=auto needs no change to the project. For OpenMP, CMake can name the headers instead.\n\
                 Start with the system's, and add those of your own that you seldom edit:\n"
            )?;
            writeln!(
                out,
                "  target_precompile_headers(YOUR_TARGET PRIVATE {})",
                names.join(" ")
            )?;
        }
        Ok(())
    }
}
