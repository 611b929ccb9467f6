//! Has a module compiled, here or on the farm, and puts the user's names back into the results.

use super::backend::Backend;
use crate::device_code::{CompiledPiece, DeviceCode};
use crate::error::{CompileError, WorkError};
use crate::executor::{Executor, result_of};
use crate::stats_delta::DEVICE_PRICE;
use crate::{restore, spans};
use kfarm_proto::StandIns;
use kfarm_proto::action::Kind;
use kfarm_proto::{Action, ActionResult, Codegen, Digest, ModuleRequest, Output, PieceResult};
use tracing::debug;

/// About how much of a module's text has one operation.
const BYTES_PER_WEIGHT: u64 = 200;

/// Compiles a module, as LLVM prints it, in pieces. Each is cached apart from its kernels' names. `unit` tells
/// the module's private symbols from those of other sources.
///
/// `WorkError::Own` is the fault of the module's own code, for `blame` to explain.
pub async fn in_pieces(
    executor: &Executor<'_>,
    backend: &Backend,
    text: Digest,
    unit: u64,
    output: Output,
) -> Result<DeviceCode, WorkError> {
    let request = ModuleRequest {
        module: Some(text),
        toolchain: Some(backend.toolchain.clone()),
        options: Some(backend.options.clone()),
        unit,
        whole: !executor.session.settings.split,
        is_closed: backend.is_closed,
        output: output.into(),

        ..ModuleRequest::default()
    };
    let module = executor.compile_module(&request).await?;
    let mut pieces = Vec::new();
    for piece in module.pieces {
        pieces.push(restore_piece(executor, piece, output).await?);
    }
    let code = DeviceCode {
        pieces,
        whole_reason: module.whole_reason,
    };
    spans::note_whole_module(&code);
    Ok(code)
}

/// As `in_pieces`, but in one piece and under its own names.
pub async fn whole(
    executor: &Executor<'_>,
    backend: &Backend,
    text: &str,
    kernels: Vec<String>,
    output: Output,
) -> Result<DeviceCode, WorkError> {
    let codegen = Codegen {
        piece: Some(executor.store().put_blob(text.to_owned().into()).await?),
        options: Some(backend.options.clone()),
        output: output.into(),
    };
    let action = Action::new(backend.toolchain.clone(), Kind::Codegen(codegen));
    let (origin, result) = result_of(
        executor
            .execute(action, text.len() as u64 / BYTES_PER_WEIGHT)
            .await?,
        0,
    )?;
    let contents = executor.store().blob(result.output.as_ref()).await?.into();
    Ok(DeviceCode {
        pieces: vec![CompiledPiece {
            kernels,
            origin,
            result,
            contents,
        }],
        whole_reason: None,
    })
}

async fn restore_piece(
    executor: &Executor<'_>,
    piece: PieceResult,
    output: Output,
) -> Result<CompiledPiece, CompileError> {
    let (origin, result) = result_of(piece.outcome.unwrap_or_default(), DEVICE_PRICE)?;
    debug!(kernels = ?piece.kernels, "a piece's origin is {origin:?}");
    let stand_ins = piece.stand_ins.unwrap_or_default();
    let stored = executor.store().blob(result.output.as_ref()).await?;
    let contents = if output == Output::Image {
        restore::file(&stored, &stand_ins)?
    } else {
        stand_ins
            .restore(&String::from_utf8_lossy(&stored))
            .into_bytes()
    };
    Ok(CompiledPiece {
        kernels: piece.kernels,
        origin,
        result: restore_result(result, &stand_ins),
        contents,
    })
}

fn restore_result(mut result: ActionResult, stand_ins: &StandIns) -> ActionResult {
    result.diagnostics = stand_ins.restore(&result.diagnostics);
    for usage in &mut result.kernels {
        usage.name = stand_ins.restore(&usage.name);
    }
    for finding in result.hazards.iter_mut().chain(&mut result.repairs) {
        *finding = std::mem::take(finding).renamed(|text| stand_ins.restore(text));
    }
    result
}
