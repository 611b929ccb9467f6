//! Finds the source lines of kernels, and of what the backend found in them.

use super::message::{Message, Severity, kernel_title};
use crate::object_report::KernelFiles;
use kfarm_ir::{BackendLimitation, Place, Program, Site, demangle, kernel_origin};
use kfarm_proto::Finding;
use kfarm_target::OffloadModel;
use kfarm_telemetry::OrLog;
use std::collections::BTreeMap;

/// A hazard in a header may be reached by every kernel.
const MAX_KERNELS_WARNED_OF: usize = 3;

/// What is known of where things are in one source.
#[derive(Default)]
pub struct SourceMap<'a> {
    /// The module with line info, or as the user wrote it.
    pub program: Option<Program<'a>>,
    pub files: KernelFiles<'a>,
}

/// The functions that clang makes of a kernel's regions mean nothing to the user.
fn is_generated(function: &str) -> bool {
    OffloadModel::names_a_kernel(function)
        || function.contains("omp_outlined")
        || function.starts_with("_omp_")
}

/// Keeps the sites that fit, unless none does.
fn prefer(sites: &mut Vec<Site<'_>>, fits: impl Fn(&Site<'_>) -> bool) {
    if sites.iter().any(&fits) {
        sites.retain(fits);
    }
}

/// The finding's kernels that reach the site.
fn guilty_kernels(program: &Program<'_>, finding: &Finding, site: &Site) -> Vec<String> {
    let mut kernels = program.kernels_reaching(site);
    kernels.retain(|kernel| finding.kernels.contains(kernel));
    kernels
}

impl<'a> SourceMap<'a> {
    pub fn new(module: Option<&'a str>, files: KernelFiles<'a>) -> Self {
        let program =
            module.and_then(|text| Program::parse(text).or_log("messages will lack their lines"));
        Self { program, files }
    }

    pub(super) fn kernel_place(&self, kernel: &str) -> Place {
        let described = self
            .program
            .as_ref()
            .and_then(|program| program.place_of(kernel))
            .unwrap_or_default();
        let file = self
            .files
            .get(kernel)
            .filter(|file| !file.is_empty())
            .map(|file| file.to_string());
        match (kernel_origin(kernel), file.or(described.file.clone())) {
            (Some((_, line)), file @ Some(_)) => Place {
                file,
                line,
                column: 0,
            },
            _ => described,
        }
    }

    fn kernel_note(&self, kernel: &str) -> (Place, String) {
        let place = self.kernel_place(kernel);
        let mut text = format!("in {}", kernel_title(kernel));
        // Without debug info, another compiler's object tells the line and not the file.
        if let (None, Some((_, line))) = (&place.file, kernel_origin(kernel)) {
            text += &format!(" at line {line}");
        }
        (place, text)
    }

    /// The calls that lead from `root` to the site, the last first.
    fn calls(&self, root: &str, site: &Site) -> Vec<(Place, String)> {
        let Some(program) = &self.program else {
            return Vec::new();
        };
        let mut notes = Vec::new();
        for step in program.chain(root, site) {
            if !is_generated(&step.target) {
                let how = if step.is_call { "called" } else { "used" };
                notes.push((
                    step.place,
                    format!("'{}' is {how} here", demangle(&step.target)),
                ));
            }
        }
        notes
    }

    /// For each kernel, the calls that lead to the site and then the kernel itself. Without
    /// kernels, the trail is the site's own function.
    pub(crate) fn trail(&self, kernels: &[String], site: &Site) -> Vec<(Place, String)> {
        let mut notes = Vec::new();
        for kernel in kernels {
            notes.extend(self.calls(kernel, site));
            notes.push(self.kernel_note(kernel));
        }
        if notes.is_empty()
            && let Some(program) = &self.program
            && let Some(function) = program.function_of(site)
        {
            let place = program.place_of(&function).unwrap_or_default();
            notes.push((place, format!("in the function '{}'", demangle(&function))));
        }
        notes
    }

    /// A message about kernels as a whole, placed at the first of them.
    pub(super) fn at_kernels(
        &self,
        severity: Severity,
        kernels: &[String],
        text: String,
        advice: &[&str],
    ) -> Message {
        let place = kernels
            .first()
            .map(|kernel| self.kernel_place(kernel))
            .unwrap_or_default();
        let mut message = Message::new(severity, place, text, advice);
        message
            .notes
            .extend(kernels.iter().map(|kernel| self.kernel_note(kernel)));
        message
    }

    /// One message for each site that the finding stands for. The agent saw optimised IR without
    /// lines, so the sites are those of the same kind that the finding's kernels reach here.
    pub(super) fn explain(
        &self,
        severity: Severity,
        finding: &Finding,
        advise: impl Fn(BackendLimitation) -> String,
    ) -> Vec<Message> {
        let Some(limitation) = BackendLimitation::of_code(&finding.code) else {
            return vec![self.at_kernels(severity, &finding.kernels, finding.detail.clone(), &[])];
        };
        let mut messages = Vec::new();
        if let Some(program) = &self.program {
            let mut sites = program.sites(limitation);
            sites.retain(|site| {
                finding.kernels.is_empty() || !guilty_kernels(program, finding, site).is_empty()
            });
            prefer(&mut sites, |site| site.what == finding.detail);
            prefer(&mut sites, |site| !site.is_doubtful);
            for site in &sites {
                let mut kernels = guilty_kernels(program, finding, site);
                if severity != Severity::Error {
                    kernels.truncate(MAX_KERNELS_WARNED_OF);
                }
                messages.push(Message {
                    severity,
                    place: program.place(site),
                    text: format!("{} [{}]", limitation.cause(&site.what), finding.code),
                    notes: self.trail(&kernels, site),
                    advice: vec![advise(limitation)],
                });
            }
        }
        if messages.is_empty() {
            let text = format!("{} [{}]", limitation.cause(&finding.detail), finding.code);
            let advice = advise(limitation);
            messages.push(self.at_kernels(severity, &finding.kernels, text, &[&advice]));
        }
        messages
    }

    pub fn warnings(&self, hazards: &[Finding]) -> Vec<Message> {
        let mut messages = Vec::new();
        for hazard in hazards {
            messages.extend(self.explain(Severity::Warning, hazard, |limitation| {
                limitation.advice().to_owned()
            }));
        }
        messages
    }

    /// One note for each repaired kernel, and one for the repaired code that no kernel reaches.
    pub fn repair_notes(&self, repairs: &[Finding]) -> Vec<Message> {
        let mut by_kernel: BTreeMap<Option<&String>, Vec<&str>> = BTreeMap::new();
        for repair in repairs {
            let mut kernels: Vec<Option<&String>> = repair.kernels.iter().map(Some).collect();
            if kernels.is_empty() {
                kernels.push(None);
            }
            for kernel in kernels {
                let done = by_kernel.entry(kernel).or_default();
                if !done.contains(&repair.detail.as_str()) {
                    done.push(&repair.detail);
                }
            }
        }
        let mut notes = Vec::new();
        for (kernel, done) in by_kernel {
            let (place, subject) = match kernel {
                Some(kernel) => (self.kernel_place(kernel), kernel_title(kernel)),
                None => (Place::default(), "device functions".to_owned()),
            };
            let text = format!("kfarm repaired {subject}: {}", done.join("; "));
            notes.push(Message::new(Severity::Note, place, text, &[]));
        }
        notes
    }
}
