//! Splits a device module, and collects the results of its pieces.

use crate::actions::Work;
use crate::{Caller, Coordinator};
use kfarm_ir::{Piece, Split, SplitOptions, UnitId, WholeReason};
use kfarm_proto::Output;
use kfarm_proto::action::Kind;
use kfarm_proto::{
    Action, Codegen, Digest, Failure, FailureKind, ModuleRequest, ModuleResult, Outcome,
    PieceResult, Reason, Task,
};
use kfarm_target::Role;
use tracing::debug;

/// A module's failure holds that of every piece, and must fit in a message.
const MAX_DIAGNOSTICS_BYTES: usize = 16 << 10;

type Ending = Result<PieceResult, Failure>;

fn ending(piece: &Piece, ended: Result<Outcome, Failure>) -> Ending {
    let kernels = piece.kernels.clone();
    let outcome = ended.map_err(|mut failure| {
        failure.diagnostics = failure
            .diagnostics
            .chars()
            .take(MAX_DIAGNOSTICS_BYTES)
            .collect();
        Failure {
            kernels: kernels.clone(),
            ..failure.renamed(|text| piece.stand_ins.restore(text))
        }
    })?;
    Ok(PieceResult {
        outcome: Some(outcome),
        kernels,
        stand_ins: Some(piece.stand_ins.clone()),
    })
}

/// What a piece's image shows to be wrong with the split.
fn objection(piece: &Piece, compiled: &Ending) -> Option<WholeReason> {
    let result = compiled.as_ref().ok()?.outcome.as_ref()?.result.as_ref()?;
    piece.needs_whole_module(&result.undefined_symbols)
}

impl Coordinator {
    pub async fn compile_module(
        &self,
        request: &ModuleRequest,
        caller: &Caller,
    ) -> Result<ModuleResult, Failure> {
        let size = request.module.as_ref().map_or(0, |module| module.size);
        let largest = self.policy.max_module_bytes;
        if size > largest {
            let message =
                format!("a module of {size} bytes is past the limit of {largest} (--max-module)");
            return Err(Failure::new(FailureKind::OverLimit, message));
        }
        let Split { pieces, whole } = self.split(request, request.whole).await?;
        match &whole {
            Some(reason) => debug!("keeping the module whole: {reason}"),
            None => debug!("the module has {} pieces", pieces.len()),
        }
        let (mut endings, objection) = self.compile_apart(request, &pieces, caller).await?;
        if let Some(reason) = &objection {
            debug!("compiling the module again, whole: {reason}");
            let Split { pieces, .. } = self.split(request, true).await?;
            endings = self.compile_pieces(request, &pieces, caller).await?;
        }
        let failures: Vec<Failure> = endings
            .iter()
            .filter_map(|ending| ending.clone().err())
            .collect();
        if let Some(first) = failures.first().cloned() {
            return Err(Failure {
                pieces: failures,
                ..first
            });
        }
        let pieces = endings.into_iter().flatten().collect();
        let whole_reason = objection.or(whole).map(|reason| Reason {
            code: reason.code().to_owned(),
            message: reason.to_string(),
        });
        Ok(ModuleResult {
            pieces,
            whole_reason,
        })
    }

    /// The pieces' results, and anything that their images show to be wrong with the split.
    async fn compile_apart(
        &self,
        request: &ModuleRequest,
        pieces: &[Piece],
        caller: &Caller,
    ) -> Result<(Vec<Ending>, Option<WholeReason>), Failure> {
        // The checks are left out only for a target that is known not to need them.
        let target = request
            .options
            .as_ref()
            .and_then(|options| options.target());
        let on_gpu = target.is_none_or(|target| target.is_gpu);

        // A piece without the runtime is the one that is likely to undo the split, so the others
        // wait for it.
        let (rest, doubtful) = pieces.split_at(
            pieces
                .iter()
                .take_while(|piece| !piece.without_runtime)
                .count(),
        );
        let mut all = Vec::new();
        for batch in [doubtful, rest] {
            let results = self.compile_pieces(request, batch, caller).await?;
            for (piece, compiled) in batch.iter().zip(&results) {
                if on_gpu
                    && pieces.len() > 1
                    && let Some(reason) = objection(piece, compiled)
                {
                    return Ok((all, Some(reason)));
                }
            }
            all.splice(0..0, results);
        }
        Ok((all, None))
    }

    async fn split(&self, request: &ModuleRequest, whole: bool) -> Result<Split, Failure> {
        let _core = self.splits.acquire().await;
        let _span = kfarm_telemetry::open("split");
        let module = self.store.blob(request.module.as_ref()).await?;
        let unit = UnitId(request.unit);
        let device = request.options.clone().unwrap_or_default();
        // Unoptimised, the pieces of a closed module would share their functions. PTX with debug info cannot be joined.
        let has_debug_info = device
            .flags
            .iter()
            .any(|flag| flag.starts_with("-debug-info-kind="));
        let cannot_be_joined =
            device.level() == "0" || has_debug_info && request.output() == Output::Ptx;
        // What is added for code generation would outlast an optimiser that generates none.
        let is_before_lto = request.output() == Output::Ir;
        let options = SplitOptions {
            whole: whole || request.is_closed && cannot_be_joined,
            is_closed: request.is_closed,
            hides_positions: request.output() == Output::Image,
            gets_whole_runtime: is_before_lto || !device.linker_flags.is_empty(),
            is_for_lto: is_before_lto || device.link_time,
            is_unoptimised: is_before_lto
                || device.level() == "0"
                || device.link_time && device.level() == "1"
                || device.ptxas_flags.iter().any(|flag| flag == "-O0"),
        };
        let splitting = tokio::task::spawn_blocking(move || split_text(&module, unit, options));
        splitting
            .await
            .map_err(|error| Failure::invalid(format!("the splitter failed: {error}")))?
    }

    async fn compile_pieces(
        &self,
        request: &ModuleRequest,
        pieces: &[Piece],
        caller: &Caller,
    ) -> Result<Vec<Ending>, Failure> {
        let toolchain = request
            .toolchain
            .as_ref()
            .ok_or_else(|| Failure::invalid("the request has no toolchain"))?;
        let mut actions = Vec::new();
        for piece in pieces {
            let mut options = request.options.clone().unwrap_or_default();
            if piece.without_runtime {
                options.libraries.remove(Role::RUNTIME.name());
            }
            let codegen = Codegen {
                piece: Some(Digest::of(piece.text.as_bytes())),
                options: Some(options),
                output: request.output,
            };
            let task = Task {
                memory: 0,
                action: Some(Action::new(toolchain.clone(), Kind::Codegen(codegen))),
                weight: piece.weight,
                afresh: request.afresh,
            };
            actions.push(Work {
                task,
                input: Some(piece.text.clone().into()),
                kernels: piece.kernels.clone(),
            });
        }
        let ended = self.execute_work(actions, caller).await?;
        Ok(pieces
            .iter()
            .zip(ended)
            .map(|(piece, ended)| ending(piece, ended))
            .collect())
    }
}

fn split_text(module: &[u8], unit: UnitId, options: SplitOptions) -> Result<Split, Failure> {
    let text = str::from_utf8(module).map_err(|_| Failure::invalid("the module is not text"))?;
    kfarm_ir::split(text, unit, options).map_err(Failure::invalid)
}
