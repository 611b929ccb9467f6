//! A build's kernels, each beside what it was in the last build that had it.

use kfarm_proto::Span;
use kfarm_telemetry::names::*;
use kfarm_telemetry::{Build, Tree};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Figures {
    pub seconds: Option<f64>,
    pub registers: Option<f64>,
    pub scalar_registers: Option<f64>,
    pub stack_bytes: Option<f64>,
    pub spill_bytes: Option<f64>,
    pub shared_bytes: Option<f64>,
    pub occupancy: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Kernel {
    /// The id of the command that made it.
    command: String,
    /// This tells apart two compiles of one source into one object.
    #[serde(skip)]
    flags: String,
    pub line: f64,
    cache: String,
    repairs: String,
    /// How many kernels share this kernel's piece, and so its compile time.
    piece_kernels: Option<f64>,
    #[serde(flatten)]
    pub figures: Figures,
}

/// An edit moves lines, so a kernel is known by its place among those of its function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Identity {
    pub file: String,
    pub kernel: String,
    pub architecture: String,
    /// The command's `-o`, and the folder that it ran in.
    pub output: String,
    pub folder: String,
    #[serde(skip)]
    pub ordinal: usize,
}

/// A kernel is there once for each set of flags.
pub(crate) type Kernels = BTreeMap<Identity, Vec<Kernel>>;

#[derive(Serialize)]
pub(crate) struct Row<'a> {
    #[serde(flatten)]
    pub identity: &'a Identity,
    #[serde(flatten)]
    pub now: &'a Kernel,
    pub previous: Option<&'a Figures>,
}

impl Kernel {
    fn of(span: &Span, command: &Span) -> Self {
        Self {
            command: command.id.clone(),
            flags: command.texts.get(FLAGS).unwrap_or(&command.id).clone(),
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
                occupancy: span.number(OCCUPANCY),
            },
        }
    }

    /// Which of another build's copies of this kernel to compare it with.
    pub fn counterpart<'a>(&self, copies: &'a [Self]) -> Option<&'a Self> {
        match copies {
            [only] => Some(only),
            _ => copies.iter().find(|copy| copy.flags == self.flags),
        }
    }
}

pub(crate) fn of(build: &Build) -> Kernels {
    let tree = Tree::of(&build.spans);
    let mut kernels = Kernels::new();
    for command in build.commands() {
        let mut spans = tree.descendants(command);
        spans.retain(|span| span.name == KERNEL);
        spans.sort_by_key(|span| (span.number(LINE).unwrap_or(0.0) as u32, span.start));
        let mut seen: HashMap<[&str; 3], usize> = HashMap::new();
        for span in spans {
            let names = [FILE, KERNEL, ARCHITECTURE].map(|key| span.text(key));
            let count = seen.entry(names).or_default();
            let [file, kernel, architecture] = names.map(str::to_owned);
            let identity = Identity {
                file,
                kernel,
                architecture,
                output: command.text(OUTPUT).to_owned(),
                folder: command.text(FOLDER).to_owned(),
                ordinal: *count,
            };
            *count += 1;
            // Of two equal commands, the later counts.
            let found = Kernel::of(span, command);
            let copies = kernels.entry(identity).or_default();
            copies.retain(|copy| copy.flags != found.flags);
            copies.push(found);
        }
    }
    kernels
}

/// `earlier` has the latest build first.
pub(crate) fn rows<'a>(kernels: &'a Kernels, earlier: &[&'a Kernels]) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for (identity, copies) in kernels {
        let before = earlier.iter().find_map(|kernels| kernels.get(identity));
        for now in copies {
            let previous = before.and_then(|before| now.counterpart(before));
            rows.push(Row {
                identity,
                now,
                // A second set of flags is no change to the first.
                previous: previous
                    .filter(|previous| copies.len() == 1 || previous.flags == now.flags)
                    .map(|previous| &previous.figures),
            });
        }
    }
    rows
}
