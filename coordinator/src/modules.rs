//! Splits a device module, and collects the results of its pieces.

use crate::Coordinator;
use kfarm_ir::{Piece, Split, UnitId, WholeReason};
use kfarm_proto::action::Kind;
use kfarm_proto::{Action, Codegen, Failure, ModuleRequest, ModuleResult, PieceResult, Reason, Replacement};

impl Coordinator {
    pub async fn compile_module(&self, request: &ModuleRequest) -> Result<ModuleResult, Failure> {
        let Split { pieces, mut whole } = self.split(request, request.whole).await?;
        let mut pieces = self.compile_pieces(request, pieces).await?;
        let on_gpu = request.options.as_ref().is_some_and(|options| !options.ptxas_flags.is_empty());
        if on_gpu && pieces.len() > 1 {
            let results = pieces.iter().filter_map(|piece| piece.outcome.as_ref()?.result.as_ref());
            let undefined = results.flat_map(|result| &result.undefined_symbols);
            whole = kfarm_ir::needs_whole_module(undefined.map(String::as_str));
            if whole.is_some() {
                pieces = self.compile_pieces(request, self.split(request, true).await?.pieces).await?;
            }
        }
        let describe = |reason: WholeReason| Reason { code: reason.code().to_owned(), message: reason.to_string() };
        Ok(ModuleResult { pieces, whole_reason: whole.map(describe) })
    }

    async fn split(&self, request: &ModuleRequest, whole: bool) -> Result<Split, Failure> {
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

    async fn compile_pieces(&self, request: &ModuleRequest, pieces: Vec<Piece>) -> Result<Vec<PieceResult>, Failure> {
        let toolchain = request.toolchain.as_ref().ok_or_else(|| Failure::invalid("the request has no toolchain"))?;
        let mut actions = Vec::new();
        let mut results = Vec::new();
        for Piece { text, renames, kernels, weight } in pieces {
            let piece = Some(self.store.put_blob(text.into()).await);
            let codegen = Codegen { piece, options: request.options.clone() };
            actions.push((Action::new(toolchain.clone(), Kind::Codegen(codegen)), weight));
            let debug_ids = renames.debug_ids.into_iter().map(|(stand_in, real)| Replacement { stand_in, real });
            results.push(PieceResult {
                outcome: None,
                kernels,
                symbols: renames.symbols,
                debug_ids: debug_ids.collect(),
            });
        }
        for (result, outcome) in results.iter_mut().zip(self.execute_all(actions).await?) {
            result.outcome = Some(outcome);
        }
        Ok(results)
    }
}
