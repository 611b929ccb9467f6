//! Turns the failure of pieces into errors. Each of their kernels is compiled again alone, so that
//! every guilty one is named and no innocent one is.

use super::message::{Message, Severity};
use super::source_map::SourceMap;
use crate::device_backend::{self, Backend};
use crate::error::{CompileError, Fallback};
use crate::executor::Executor;
use futures::future::join_all;
use kfarm_compiler::complaint;
use kfarm_ir::{BackendLimitation, Piece, Program, Site};
use kfarm_proto::{Failure, FailureKind, Output};
use kfarm_settings::{MEMORY_LIMIT, REPAIR, TIME_LIMIT};
use kfarm_target::Role;

/// Each variable costs a short run of the backend.
const MAX_VARIABLES_TRIED: usize = 200;

pub struct Blame<'a> {
    pub executor: &'a Executor<'a>,
    pub backend: &'a Backend,
    pub source_map: &'a SourceMap<'a>,
}

/// The printed errors stand if the stock compiler would fail too, whatever the split. If not, it
/// gets a try, and `cause` is the reason for that fallback.
pub(crate) fn verdict(errors: Vec<u8>, pieces: &[Failure], cause: &str) -> CompileError {
    if pieces.iter().any(is_explained) {
        return CompileError::Rejected(errors);
    }
    CompileError::Unexplained {
        errors,
        fallback: Fallback::new("compiler-failed", cause),
    }
}

fn is_at_a_limit(failure: &Failure) -> bool {
    matches!(
        failure.kind(),
        FailureKind::MemoryLimit | FailureKind::TimeLimit
    ) || !complaint::overflows(&failure.diagnostics).is_empty()
}

fn is_explained(failure: &Failure) -> bool {
    failure.kind() != FailureKind::Compiler
        || !failure.causes.is_empty()
        || !complaint::overflows(&failure.diagnostics).is_empty()
}

/// Whether what failed alone is why the piece failed. Code without a kernel can be in any piece, so
/// there the messages must agree.
fn accounts_for(alone: &Failure, piece: &Failure) -> bool {
    if alone.kernels.is_empty() && !piece.kernels.is_empty() {
        return complaint::first(&alone.diagnostics) == complaint::first(&piece.diagnostics);
    }
    alone
        .kernels
        .iter()
        .all(|kernel| piece.kernels.contains(kernel))
}

fn is_reached_by_all(program: &Program<'_>, site: &Site, kernels: &[String]) -> bool {
    let reaching = program.kernels_reaching(site);
    kernels.iter().all(|kernel| reaching.contains(kernel))
}

fn complaint_and_place(failure: &Failure) -> String {
    complaint::first(&failure.diagnostics) + &failure.place
}

impl Blame<'_> {
    /// `module` is what the pieces were cut from, as LLVM prints it.
    pub async fn errors(&self, pieces: &[Failure], module: Option<&Program<'_>>) -> Vec<Message> {
        let mut messages = Vec::new();
        for failure in &self.narrow(pieces, module).await {
            let overflows = complaint::overflows(&failure.diagnostics);
            match failure.kind() {
                FailureKind::MemoryLimit => {
                    messages.push(self.at_limit(failure, MEMORY_LIMIT.name))
                }
                FailureKind::TimeLimit => messages.push(self.at_limit(failure, TIME_LIMIT.name)),
                _ if overflows.is_empty() => {
                    let mut described = self.describe(failure);
                    if let [message] = &mut described[..] {
                        self.blame_variable(failure, message).await;
                    }
                    messages.extend(described);
                }
                _ => messages.extend(
                    overflows
                        .iter()
                        .map(|overflow| self.source_map.overflow(overflow)),
                ),
            }
        }
        messages
    }

    /// The failures of the guilty kernels, and of each piece that those do not account for.
    pub(crate) async fn narrow(
        &self,
        pieces: &[Failure],
        module: Option<&Program<'_>>,
    ) -> Vec<Failure> {
        let (at_limit, mut unexplained): (Vec<&Failure>, Vec<&Failure>) =
            pieces.iter().partition(|piece| is_at_a_limit(piece));
        let guilty = match module {
            Some(module) if !unexplained.is_empty() => self.find_guilty(module, &unexplained).await,
            _ => Vec::new(),
        };
        unexplained.retain(|piece| !guilty.iter().any(|alone| accounts_for(alone, piece)));
        at_limit
            .into_iter()
            .chain(&guilty)
            .chain(unexplained)
            .cloned()
            .collect()
    }

    /// Compiles each kernel of the failed pieces alone, and returns the failures.
    async fn find_guilty(&self, module: &Program<'_>, failed: &[&Failure]) -> Vec<Failure> {
        let mut alone = module.isolate();
        alone.retain(|piece| {
            piece.kernels.iter().all(|kernel| {
                failed
                    .iter()
                    .any(|failure| failure.kernels.contains(kernel))
            })
        });
        tracing::debug!(
            "compiling {} parts of the failed pieces alone, to find the guilty ones",
            alone.len()
        );
        let ended = join_all(
            alone
                .iter()
                .map(|piece| self.failure_of(self.backend, piece)),
        )
        .await;
        let mut guilty: Vec<Failure> = ended.into_iter().flatten().collect();
        // What fails in an exported function fails in each kernel that calls it too.
        let of_kernels = guilty.iter().filter(|failure| !failure.kernels.is_empty());
        let told: Vec<String> = of_kernels.map(complaint_and_place).collect();
        guilty.retain(|failure| {
            !failure.kernels.is_empty()
                || !failure.causes.is_empty()
                || !told.contains(&complaint_and_place(failure))
        });
        guilty
    }

    async fn failure_of(&self, backend: &Backend, piece: &Piece) -> Option<Failure> {
        let ended = device_backend::whole(
            self.executor,
            backend,
            &piece.text,
            Vec::new(),
            Output::Image,
        )
        .await;
        let Err(crate::error::WorkError::Own(failure)) = ended else {
            return None;
        };
        Some(Failure {
            kernels: piece.kernels.clone(),
            ..failure.renamed(|text| piece.stand_ins.restore(text))
        })
    }

    /// Moves the message of a failure that has no place to the variable that fails in the same way
    /// alone, if one does.
    async fn blame_variable(&self, failure: &Failure, message: &mut Message) {
        let Some(program) = &self.source_map.program else {
            return;
        };
        if !failure.causes.is_empty() || !failure.place.is_empty() {
            return;
        }
        // The optimiser would drop a variable that no code uses.
        let mut backend = self.backend.clone();
        backend.options.as_it_is = true;
        backend
            .options
            .libraries
            .remove(kfarm_target::Role::RUNTIME.name());
        let mut variables = program.isolate_variables();
        variables.retain(|(site, _)| is_reached_by_all(program, site, &failure.kernels));
        for (site, piece) in variables.into_iter().take(MAX_VARIABLES_TRIED) {
            if let Some(alone) = self.failure_of(&backend, &piece).await
                && complaint::signature(&alone.diagnostics)
                    == complaint::signature(&failure.diagnostics)
            {
                message.place = program.place(&site);
                message.text += &format!(", in {}", site.what);
                message.notes = self
                    .source_map
                    .trail(&program.kernels_reaching(&site), &site);
                return;
            }
        }
    }

    fn at_limit(&self, piece: &Failure, variable: &str) -> Message {
        let advice = format!(
            "raise {variable}, or make the kernel smaller, as with less unrolling and inlining"
        );
        let text = piece.message.clone();
        self.source_map
            .at_kernels(Severity::Error, &piece.kernels, text, &[&advice])
    }

    fn advice(&self, limitation: BackendLimitation) -> String {
        if limitation.has_repair() && self.backend.options.repair_rules == 0 {
            return format!("without {}=0, kfarm would try to repair this", REPAIR.name);
        }
        limitation.advice().to_owned()
    }

    fn describe(&self, failure: &Failure) -> Vec<Message> {
        if failure.causes.is_empty() {
            return vec![self.describe_unknown(failure)];
        }
        let mut messages = Vec::new();
        for cause in &failure.causes {
            messages.extend(
                self.source_map
                    .explain(Severity::Error, cause, |limitation| self.advice(limitation)),
            );
        }
        messages
    }

    /// The error for a failure that is none of the backend's known limitations.
    fn describe_unknown(&self, failure: &Failure) -> Message {
        let assembler = self
            .backend
            .options
            .target()
            .and_then(|target| target.assembler);
        let assembler = assembler
            .map(|assembler| assembler.role())
            .filter(|role| failure.message.starts_with(role.name()));
        let mut advice = Vec::new();
        if assembler.is_some() {
            advice.push("check any inline assembly, and that the GPU has the feature");
        }
        advice.push(
            "`kfarm reduce`, with this command after it, makes a small input for a bug report",
        );
        let text = word_failure(failure, assembler);
        let mut message =
            self.source_map
                .at_kernels(Severity::Error, &failure.kernels, text, &advice);
        if let Some(program) = &self.source_map.program
            && let Some(site) = find_site(program, failure)
        {
            message.place = program.place(&site);
            message.notes = self.source_map.trail(&failure.kernels, &site);
        }
        message
    }
}

/// `assembler` is the tool that failed, if that was not the backend itself.
fn word_failure(failure: &Failure, assembler: Option<Role>) -> String {
    let complaint = complaint::first(&failure.diagnostics);
    let without_place = complaint.strip_suffix(&failure.place).unwrap_or(&complaint);
    let said = without_place.split(" @[").next().unwrap_or_default();
    let said = complaint::unsupported(said).unwrap_or(said);
    if said.is_empty() {
        return match failure.diagnostics.lines().next() {
            Some(line) if !line.starts_with("PLEASE submit") => {
                format!("{}: {line}", failure.message)
            }
            _ => failure.message.clone(),
        };
    }
    if let Some(assembler) = assembler {
        return format!("{assembler} rejects this code: {said}");
    }
    let said = said
        .trim_end_matches(&failure.place)
        .trim_end_matches([',', ' ']);
    format!("the device backend cannot compile this code: {said}")
}

/// The message for an intrinsic that the GPU lacks has no place. It has the intrinsic's name, or that
/// of its operation, as `ftan` for `llvm.tan.f64`.
fn named_intrinsics(complaint: &str) -> Vec<String> {
    if let Some((_, operation)) = complaint.split_once("no libcall available for f") {
        return ["f64", "f32"]
            .map(|kind| format!("llvm.{operation}.{kind}"))
            .into();
    }
    Vec::from_iter(
        complaint
            .split_once("intrinsic %")
            .map(|(_, name)| name.to_owned()),
    )
}

/// The instruction that the tool's message points at.
fn find_site<'a>(program: &'a Program<'_>, failure: &Failure) -> Option<Site<'a>> {
    let sites = match complaint::split_place(&failure.place) {
        Some((file, line, column)) => program.sites_at(file, line, column),
        None => {
            let intrinsics = named_intrinsics(&complaint::first(&failure.diagnostics));
            intrinsics
                .iter()
                .flat_map(|name| program.uses(name))
                .collect()
        }
    };
    sites
        .into_iter()
        .find(|site| is_reached_by_all(program, site, &failure.kernels))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guilty_export_hides_no_other_failure() {
        let failure = |kernels: &[&str], said: &str| Failure {
            kernels: kernels.iter().map(|&kernel| kernel.to_owned()).collect(),
            diagnostics: format!("fatal error: error in backend: {said}"),
            ..Failure::default()
        };
        let export = failure(&[], "one");
        let group = failure(&["a", "b"], "two");
        assert!(!accounts_for(&export, &group) && !accounts_for(&failure(&["c"], "two"), &group));
        assert!(
            accounts_for(&export, &failure(&["a"], "one"))
                && accounts_for(&failure(&["a"], "one"), &group)
        );
    }
}
