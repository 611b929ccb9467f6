//! Says which kernel and which line a failure, a repair or a hazard belongs to.

mod backend;
mod locate;
mod memory;
mod message;

pub(crate) use backend::{Blame, is_explained};
pub(crate) use locate::{place_variables, with_lines};
pub(crate) use message::{Message, Printer, Severity, printable};

use kfarm_ir::{BackendLimitation, Place, Program, Site, demangle, kernel_origin};
use kfarm_proto::Finding;
use std::collections::{BTreeMap, HashMap};

/// A hazard in a header may be reached by every kernel.
const MAX_KERNELS_WARNED_OF: usize = 3;

/// What is known of where things are in one source.
#[derive(Default)]
pub(crate) struct SourceMap<'a> {
    /// The module with line info, or as the user wrote it.
    pub program: Option<Program<'a>>,
    /// The file of each kernel's pragma.
    pub files: HashMap<&'a str, &'a str>,
}

/// The functions that clang makes of a kernel's regions mean nothing to the user.
fn is_generated(function: &str) -> bool {
    function.contains("__omp_offloading_") || function.contains("omp_outlined") || function.starts_with("_omp_")
}

pub(crate) fn kernel_title(kernel: &str) -> String {
    kernel_origin(kernel).map_or_else(
        || format!("the kernel '{}'", demangle(kernel)),
        |(function, _)| format!("the kernel in '{function}'"),
    )
}

impl<'a> SourceMap<'a> {
    pub fn kernel_place(&self, kernel: &str) -> Place {
        let described = self.program.as_ref().and_then(|program| program.place_of(kernel)).unwrap_or_default();
        let file = self.files.get(kernel).filter(|file| !file.is_empty()).map(|file| file.to_string());
        match (kernel_origin(kernel), file.or(described.file.clone())) {
            (Some((_, line)), file @ Some(_)) => Place { file, line, column: 0 },
            _ => described,
        }
    }

    pub fn kernel_note(&self, kernel: &str) -> (Place, String) {
        (self.kernel_place(kernel), format!("in {}", kernel_title(kernel)))
    }

    /// The calls that lead from `root` to the site, the last first.
    pub fn calls(&self, root: &str, site: &Site) -> Vec<(Place, String)> {
        let steps = self.program.iter().flat_map(|program| program.chain(root, site));
        let note = |step: kfarm_ir::Step| {
            (
                step.place,
                format!("'{}' is {} here", demangle(&step.target), if step.is_call { "called" } else { "used" }),
            )
        };
        steps.filter(|step| !is_generated(&step.target)).map(note).collect()
    }

    /// Those calls for each kernel, each followed by its kernel. Without kernels, the site's own function.
    pub fn trail<'k>(&self, kernels: impl IntoIterator<Item = &'k String>, site: &Site) -> Vec<(Place, String)> {
        let of_kernel = |kernel: &String| self.calls(kernel, site).into_iter().chain([self.kernel_note(kernel)]);
        let mut notes: Vec<_> = kernels.into_iter().flat_map(of_kernel).collect();
        if let Some((program, function)) = self.program.as_ref().and_then(|at| Some((at, at.function_of(site)?)))
            && notes.is_empty()
        {
            notes.push((
                program.place_of(&function).unwrap_or_default(),
                format!("in the function '{}'", demangle(&function)),
            ));
        }
        notes
    }

    /// A message about kernels as a whole, at the first of them.
    fn at_kernels(&self, severity: Severity, kernels: &[String], text: String, advice: Vec<String>) -> Message {
        let place = kernels.first().map(|kernel| self.kernel_place(kernel)).unwrap_or_default();
        Message {
            severity,
            place,
            text,
            notes: kernels.iter().map(|kernel| self.kernel_note(kernel)).collect(),
            advice,
        }
    }

    /// One message for each site that the finding stands for. The agent saw optimised IR without lines, so the sites
    /// are those of the same kind that its kernels reach here.
    fn explain(&self, severity: Severity, finding: &Finding, advise: impl Fn(BackendLimitation) -> String) -> Vec<Message> {
        let Some(limitation) = BackendLimitation::of_code(&finding.code) else {
            return vec![self.at_kernels(severity, &finding.kernels, finding.detail.clone(), Vec::new())];
        };
        let text = |what: &str| format!("{} [{}]", limitation.cause(what), finding.code);
        let mut messages = Vec::new();
        if let Some(program) = &self.program {
            let guilty = |site: &Site| {
                let mut kernels = program.kernels_reaching(site);
                kernels.retain(|kernel| finding.kernels.contains(kernel));
                kernels
            };
            let mut sites = program.sites(limitation);
            sites.retain(|site| finding.kernels.is_empty() || !guilty(site).is_empty());
            for fits in
                [&(|site: &Site| site.what == finding.detail) as &dyn Fn(&Site) -> bool, &|site| !site.is_doubtful]
            {
                if sites.iter().any(fits) {
                    sites.retain(fits);
                }
            }
            let most = if severity == Severity::Error { usize::MAX } else { MAX_KERNELS_WARNED_OF };
            messages.extend(sites.iter().map(|site| Message {
                severity,
                place: program.place(site),
                text: text(&site.what),
                notes: self.trail(guilty(site).iter().take(most), site),
                advice: vec![advise(limitation)],
            }));
        }
        if messages.is_empty() {
            messages.push(self.at_kernels(severity, &finding.kernels, text(&finding.detail), vec![advise(limitation)]));
        }
        messages
    }

    pub fn warnings(&self, hazards: &[Finding]) -> Vec<Message> {
        hazards.iter().flat_map(|hazard| self.explain(Severity::Warning, hazard, |at| at.advice().to_owned())).collect()
    }

    /// One for each kernel, and one for the code that no kernel reaches.
    pub fn repair_notes(&self, repairs: &[Finding]) -> Vec<Message> {
        let mut by_kernel: BTreeMap<Option<&String>, Vec<&str>> = BTreeMap::new();
        for repair in repairs {
            for kernel in repair.kernels.iter().map(Some).chain(repair.kernels.is_empty().then_some(None)) {
                let done = by_kernel.entry(kernel).or_default();
                done.extend((!done.contains(&&*repair.detail)).then_some(&*repair.detail));
            }
        }
        let note = |(kernel, done): (Option<&String>, Vec<&str>)| Message {
            severity: Severity::Note,
            place: kernel.map(|kernel| self.kernel_place(kernel)).unwrap_or_default(),
            text: format!(
                "kfarm repaired {}: {}",
                kernel.map_or("device functions".into(), |at| kernel_title(at)),
                done.join("; ")
            ),
            notes: Vec::new(),
            advice: Vec::new(),
        };
        by_kernel.into_iter().map(note).collect()
    }
}
