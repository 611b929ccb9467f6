//! A build's kernels, each beside what it was in the last build that had it.

use kfarm_proto::Span;
use kfarm_telemetry::Build;
use kfarm_telemetry::names::*;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Figures {
    seconds: Option<f64>,
    registers: Option<f64>,
    scalar_registers: Option<f64>,
    stack_bytes: Option<f64>,
    spill_bytes: Option<f64>,
    shared_bytes: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Kernel {
    line: f64,
    cache: String,
    repairs: String,
    /// How many kernels share this kernel's piece, and so its compile time.
    piece_kernels: Option<f64>,
    #[serde(flatten)]
    figures: Figures,
}

/// An edit moves lines, so a kernel is known by its place among those of its function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Identity {
    file: String,
    kernel: String,
    architecture: String,
    #[serde(skip)]
    ordinal: usize,
}

pub(crate) type Kernels = BTreeMap<Identity, Kernel>;

#[derive(Serialize)]
pub(crate) struct Row {
    #[serde(flatten)]
    identity: Identity,
    #[serde(flatten)]
    now: Kernel,
    previous: Option<Figures>,
}

pub(crate) fn of(build: &Build) -> Kernels {
    let mut by_source: HashMap<&str, Vec<&Span>> = HashMap::new();
    let mut order = Vec::new();
    for span in build.spans.iter().filter(|span| span.name == KERNEL) {
        if !by_source.contains_key(&*span.parent) {
            order.push(&*span.parent);
        }
        by_source.entry(&span.parent).or_default().push(span);
    }
    // Of two compiles of one file, the later counts.
    let mut kernels = Kernels::new();
    for mut spans in order
        .into_iter()
        .filter_map(|source| by_source.remove(source))
    {
        spans.sort_by_key(|span| span.number(LINE).unwrap_or(0.0) as u32);
        let mut seen: HashMap<[&str; 3], usize> = HashMap::new();
        for span in spans {
            let names = [FILE, KERNEL, ARCHITECTURE].map(|key| span.text(key));
            let ordinal = *seen
                .entry(names)
                .and_modify(|count| *count += 1)
                .or_default();
            let [file, kernel, architecture] = names.map(str::to_owned);
            let found = Kernel {
                line: span.number(LINE).unwrap_or(0.0),
                cache: span.text(CACHE).to_owned(),
                repairs: span.text(REPAIRS).to_owned(),
                piece_kernels: span.number(KERNELS),
                figures: Figures {
                    seconds: span.number(SECONDS),
                    registers: span.number(REGISTERS),
                    scalar_registers: span.number(SCALAR_REGISTERS),
                    stack_bytes: span.number(STACK_BYTES),
                    spill_bytes: span.number(SPILL_BYTES),
                    shared_bytes: span.number(SHARED_BYTES),
                },
            };
            kernels.insert(
                Identity {
                    file,
                    kernel,
                    architecture,
                    ordinal,
                },
                found,
            );
        }
    }
    kernels
}

/// `earlier` has the latest build first, and is read only as far as is needed.
pub(crate) fn rows(build: &Build, mut earlier: impl Iterator<Item = Arc<Kernels>>) -> Vec<Row> {
    let mut rows: Vec<Row> = of(build)
        .into_iter()
        .map(|(identity, now)| Row {
            identity,
            now,
            previous: None,
        })
        .collect();
    while rows.iter().any(|row| row.previous.is_none())
        && let Some(kernels) = earlier.next()
    {
        let open = rows.iter_mut().filter(|row| row.previous.is_none());
        for row in open {
            row.previous = kernels
                .get(&row.identity)
                .map(|kernel| kernel.figures.clone());
        }
    }
    rows
}
