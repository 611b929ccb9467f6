//! Turns the failure of pieces into errors. Each of their kernels is compiled again alone, so that every guilty one
//! is named and no innocent one is.

use super::{SourceMap, Message, Severity};
use crate::executor::Executor;
use crate::settings::{MEMORY_LIMIT, REPAIR, TIME_LIMIT};
use kfarm_ir::{BackendLimitation, Program};
use kfarm_proto::{DeviceOptions, Failure, FailureKind, Output, Toolchain};
use kfarm_toolchain::complaint;

/// Each costs a short run of the backend.
const MAX_VARIABLES_TRIED: usize = 200;

pub(crate) struct Blame<'a> {
    pub executor: &'a Executor<'a>,
    pub toolchain: &'a Toolchain,
    pub options: &'a DeviceOptions,
    pub source_map: &'a SourceMap<'a>,
}

/// Whether the stock compiler would end the same way, whatever the split.
pub(crate) fn is_explained(failure: &Failure) -> bool {
    failure.kind() != FailureKind::Compiler
        || !failure.causes.is_empty()
        || !complaint::overflows(&failure.diagnostics).is_empty()
}

/// Whether what failed alone is why the piece failed. Code without a kernel can be in any piece, so there the
/// messages must agree.
fn accounts_for(alone: &Failure, piece: &Failure) -> bool {
    match alone.kernels.is_empty() && !piece.kernels.is_empty() {
        true => complaint::first(&alone.diagnostics) == complaint::first(&piece.diagnostics),
        false => alone.kernels.iter().all(|kernel| piece.kernels.contains(kernel)),
    }
}

impl Blame<'_> {
    /// `module` is what the pieces were cut from, as LLVM prints it.
    pub async fn errors(&self, pieces: &[Failure], module: Option<&Program<'_>>) -> Vec<Message> {
        let mut messages = Vec::new();
        let mut open = Vec::new();
        for piece in pieces {
            let overflows = complaint::overflows(&piece.diagnostics);
            match piece.kind() {
                FailureKind::MemoryLimit => messages.push(self.at_limit(piece, MEMORY_LIMIT.name)),
                FailureKind::TimeLimit => messages.push(self.at_limit(piece, TIME_LIMIT.name)),
                _ if overflows.is_empty() => open.push(piece),
                _ => messages.extend(self.source_map.overflows(&overflows)),
            }
        }
        let mut alone = module.filter(|_| !open.is_empty()).map(Program::isolate).unwrap_or_default();
        alone.retain(|piece| {
            piece.kernels.iter().all(|kernel| open.iter().any(|failed| failed.kernels.contains(kernel)))
        });
        let compile = async |piece: &kfarm_ir::Piece| {
            let failure =
                self.executor.compile_piece(self.toolchain, self.options, &piece.text, Output::Image).await.ok()?.err()?;
            Some(Failure { kernels: piece.kernels.clone(), ..failure.renamed(|text| piece.renames.restore(text)) })
        };
        let mut guilty: Vec<Failure> =
            futures::future::join_all(alone.iter().map(compile)).await.into_iter().flatten().collect();
        // What fails in an exported function fails in each kernel that calls it too.
        let is_told = |own: &Failure| complaint::first(&own.diagnostics) + &own.place;
        let told: Vec<String> = guilty.iter().filter(|own| !own.kernels.is_empty()).map(is_told).collect();
        guilty.retain(|own| !own.kernels.is_empty() || !own.causes.is_empty() || !told.contains(&is_told(own)));
        let is_settled = |piece: &&Failure| guilty.iter().any(|own| accounts_for(own, piece));
        let unsettled = open.into_iter().filter(|piece| !is_settled(piece));
        let mut failures: Vec<&Failure> = guilty.iter().collect();
        failures.extend(unsettled);
        for failure in failures {
            let mut described = self.describe(failure);
            if let [message] = &mut described[..] {
                self.blame_variable(failure, message).await;
            }
            messages.extend(described);
        }
        messages
    }

    /// Moves the message of a failure that has no place to the variable that fails in the same way alone, if one does.
    async fn blame_variable(&self, failure: &Failure, message: &mut Message) {
        let Some(program) = &self.source_map.program else { return };
        if !failure.causes.is_empty() || !failure.place.is_empty() {
            return;
        }
        // Without the optimiser, which would drop a variable that no code uses.
        let options = DeviceOptions { as_it_is: true, runtime: None, ..self.options.clone() };
        let mut variables = program.isolate_variables();
        variables
            .retain(|(site, _)| failure.kernels.iter().all(|kernel| program.kernels_reaching(site).contains(kernel)));
        for (site, piece) in variables.into_iter().take(MAX_VARIABLES_TRIED) {
            let ended = self.executor.compile_piece(self.toolchain, &options, &piece.text, Output::Image).await;
            if let Ok(Err(alone)) = ended
                && complaint::signature(&alone.diagnostics) == complaint::signature(&failure.diagnostics)
            {
                message.place = program.place(&site);
                message.text += &format!(", in {}", site.what);
                message.notes = self.source_map.trail(&program.kernels_reaching(&site), &site);
                return;
            }
        }
    }

    fn at_limit(&self, piece: &Failure, variable: &str) -> Message {
        let advice = format!("raise {variable}, or make the kernel smaller, as with less unrolling and inlining");
        self.source_map.at_kernels(Severity::Error, &piece.kernels, piece.message.clone(), vec![advice])
    }

    fn describe(&self, failure: &Failure) -> Vec<Message> {
        let advise = |limitation: BackendLimitation| match limitation.has_repair() && self.options.repair_rules == 0 {
            true => format!("without {}=0, kfarm would try to repair this", REPAIR.name),
            false => limitation.advice().to_owned(),
        };
        if !failure.causes.is_empty() {
            return failure
                .causes
                .iter()
                .flat_map(|cause| self.source_map.explain(Severity::Error, cause, advise))
                .collect();
        }
        let complaint = complaint::first(&failure.diagnostics);
        let is_ptxas = failure.message.starts_with("ptxas");
        let text = match complaint.strip_suffix(&failure.place).unwrap_or(&complaint).split(" @[").next() {
            Some("") | None => {
                match failure.diagnostics.lines().next().filter(|line| !line.starts_with("PLEASE submit")) {
                    Some(said) => format!("{}: {said}", failure.message),
                    None => failure.message.clone(),
                }
            }
            Some(said) if is_ptxas => format!("ptxas rejects this code: {said}"),
            Some(said) => format!(
                "the device backend cannot compile this code: {}",
                said.trim_end_matches(&failure.place).trim_end_matches([',', ' '])
            ),
        };
        let mut advice =
            vec!["`kfarm reduce`, with this command after it, makes a small input for a bug report".to_owned()];
        advice.splice(0..0, is_ptxas.then(|| "check any inline assembly, and that the GPU has the feature".to_owned()));
        let mut message = self.source_map.at_kernels(Severity::Error, &failure.kernels, text, advice);
        if let Some(program) = &self.source_map.program {
            // The message for an intrinsic that the GPU lacks has its name, and no place.
            let sites = match (complaint::split_place(&failure.place), complaint.split_once("intrinsic %")) {
                (Some((file, line, column)), _) => program.sites_at(file, line, column),
                (None, Some((_, intrinsic))) => program.uses(intrinsic),
                (None, None) => Vec::new(),
            };
            let is_reached = |site: &kfarm_ir::Site| {
                failure.kernels.iter().all(|kernel| program.kernels_reaching(site).contains(kernel))
            };
            if let Some(site) = sites.into_iter().find(is_reached) {
                (message.place, message.notes) = (program.place(&site), self.source_map.trail(&failure.kernels, &site));
            }
        }
        vec![message]
    }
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
        let (export, group) = (failure(&[], "one"), failure(&["a", "b"], "two"));
        assert!(!accounts_for(&export, &group) && !accounts_for(&failure(&["c"], "two"), &group));
        assert!(accounts_for(&export, &failure(&["a"], "one")) && accounts_for(&failure(&["a"], "one"), &group));
    }
}
