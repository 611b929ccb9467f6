//! Splits a device module, and collects the results of its pieces.

use crate::actions::Work;
use crate::{Caller, Coordinator};
use kfarm_ir::{Piece, Renames, Split, UnitId, WholeReason};
use kfarm_proto::action::Kind;
use kfarm_proto::{
    Action, Codegen, Digest, Failure, FailureKind, ModuleRequest, ModuleResult, PieceResult, Reason, Replacement, Task,
};

impl Coordinator {
    pub async fn compile_module(&self, request: &ModuleRequest, caller: &Caller) -> Result<ModuleResult, Failure> {
        let (size, largest) = (request.module.as_ref().map_or(0, |module| module.size), self.policy.largest_module);
        if size > largest {
            let message = format!("a module of {size} bytes is past the limit of {largest} (--max-module)");
            return Err(Failure::new(FailureKind::OverLimit, message));
        }
        let Split { pieces, whole } = self.split(request, request.whole).await?;
        let (pieces, whole) = match self.compile_apart(request, &pieces, caller).await? {
            Ok(results) => (results, whole),
            Err(reason) => {
                (self.compile_pieces(request, &self.split(request, true).await?.pieces, caller).await?, Some(reason))
            }
        };
        let describe = |reason: WholeReason| Reason { code: reason.code().to_owned(), message: reason.to_string() };
        Ok(ModuleResult { pieces, whole_reason: whole.map(describe) })
    }

    /// The pieces' results, or what their images show to be wrong with the split.
    async fn compile_apart(
        &self,
        request: &ModuleRequest,
        pieces: &[Piece],
        caller: &Caller,
    ) -> Result<Result<Vec<PieceResult>, WholeReason>, Failure> {
        let on_gpu = request.options.as_ref().is_some_and(|options| !options.ptxas_flags.is_empty());
        // A piece without the runtime is the one that is likely to undo the split, so the others wait for it.
        let (rest, doubtful) = pieces.split_at(pieces.iter().take_while(|piece| !piece.without_runtime).count());
        let mut all = Vec::new();
        for batch in [doubtful, rest] {
            let results = self.compile_pieces(request, batch, caller).await?;
            let objection = |(piece, compiled): (&Piece, &PieceResult)| {
                piece.needs_whole_module(&compiled.outcome.as_ref()?.result.as_ref()?.undefined_symbols)
            };
            if let Some(reason) = batch.iter().zip(&results).find_map(objection).filter(|_| on_gpu && pieces.len() > 1)
            {
                return Ok(Err(reason));
            }
            all.splice(0..0, results);
        }
        Ok(Ok(all))
    }

    async fn split(&self, request: &ModuleRequest, whole: bool) -> Result<Split, Failure> {
        let _core = self.splits.acquire().await;
        let module = self.store.blob(request.module.as_ref()).await?;
        let unit = UnitId(request.unit);
        let work = move || {
            let text = str::from_utf8(&module).map_err(|_| Failure::invalid("the module is not text"))?;
            let split = match whole {
                true => kfarm_ir::whole(text, unit).map(|piece| Split { pieces: vec![piece], whole: None }),
                false => kfarm_ir::split(text, unit),
            };
            split.map_err(Failure::invalid)
        };
        tokio::task::spawn_blocking(work).await.map_err(|_| Failure::invalid("the splitter failed"))?
    }

    async fn compile_pieces(
        &self,
        request: &ModuleRequest,
        pieces: &[Piece],
        caller: &Caller,
    ) -> Result<Vec<PieceResult>, Failure> {
        let toolchain = request.toolchain.as_ref().ok_or_else(|| Failure::invalid("the request has no toolchain"))?;
        let mut actions = Vec::new();
        let mut results = Vec::new();
        for piece in pieces {
            let mut options = request.options.clone().unwrap_or_default();
            options.runtime.take_if(|_| piece.without_runtime);
            let codegen = Codegen { piece: Some(Digest::of(piece.text.as_bytes())), options: Some(options) };
            let task =
                Task { action: Some(Action::new(toolchain.clone(), Kind::Codegen(codegen))), weight: piece.weight };
            actions.push(Work { task, input: Some(piece.text.clone().into()) });
            let Renames { symbols, debug_ids } = piece.renames.clone();
            let debug_ids = debug_ids.into_iter().map(|(stand_in, real)| Replacement { stand_in, real }).collect();
            results.push(PieceResult { outcome: None, kernels: piece.kernels.clone(), symbols, debug_ids });
        }
        for (result, outcome) in results.iter_mut().zip(self.execute_work(actions, caller).await?) {
            result.outcome = Some(outcome);
        }
        Ok(results)
    }
}
