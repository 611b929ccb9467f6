//! Compiles a host module as cached pieces, and merges their objects into one.

use crate::error::{CompileError, WorkError};
use crate::executor::{Executor, result_of};
use crate::restore;
use crate::stats_delta::{HOST_PRICE, less_price};
use futures::future::try_join_all;
use kfarm_compiler::clang::flags::first_module_wide;
use kfarm_compiler::{BundlePlace, Unit, UnknownFlag};
use kfarm_ir::{Aliases, HostPiece};
use kfarm_process::Spool;
use kfarm_proto::action::Kind;
use kfarm_proto::{Action, Digest, Failure, FrontendsResult, HostBackend, Origin};
use kfarm_target::OffloadModel;
use std::collections::{HashMap, HashSet};
use tracing::debug;

/// About how much of a host module's text the backend gets through for one unit of weight.
const BYTES_PER_WEIGHT: u64 = 500;

/// A smaller module compiles in about the time that a few pieces take to start.
const MIN_BYTES: u64 = 128 << 10;

pub(super) struct HostCode {
    pub object: Vec<u8>,
    /// This is the cache only if it had every piece.
    pub origin: Origin,
    pub split_debug: Option<Spool>,
    pub diagnostics: String,
    /// What the pieces that came from the cache had taken.
    pub reused_millis: u64,
}

/// The action for a host module, and its weight. The object gets a stub for the device images if
/// `has_stub` says so.
pub(super) async fn action(
    executor: &Executor<'_>,
    unit: &Unit,
    module: Option<Digest>,
    has_stub: bool,
) -> Result<(Action, u64), CompileError> {
    let toolchain = executor.toolchain(&unit.host_tools()).await?;
    let weight = module
        .as_ref()
        .map_or(0, |module| module.size / BYTES_PER_WEIGHT);
    let backend = HostBackend {
        module,
        flags: unit.backend_flags.clone(),
        plain: !has_stub,
    };
    Ok((Action::new(toolchain, Kind::HostBackend(backend)), weight))
}

/// Compiles an offload source's host module, in pieces where that gains.
pub(super) async fn compile(
    executor: &Executor<'_>,
    unit: &Unit,
    host: &FrontendsResult,
) -> Result<HostCode, CompileError> {
    let mut failure = None;
    if let Some(pieces) = split(executor, unit, host).await? {
        debug!("the host module has {} pieces", pieces.len());
        match in_pieces(executor, unit, &pieces).await {
            Ok(Some(object)) => return Ok(object),
            Ok(None) => {}
            Err(WorkError::Own(of_piece)) => failure = Some(of_piece),
            Err(WorkError::Other(error)) => return Err(error),
        }
    }
    // An error of the user's is reported from here, in the words that stock clang has for it.
    let whole = one_module(
        executor,
        unit,
        host.passes[0].output.clone(),
        unit.bundle_place() == BundlePlace::Package,
    )
    .await?;
    match failure {
        Some(failure) if executor.session.settings.strict => Err(failure.into()),
        Some(failure) => {
            debug!("compiled the host module whole: {}", failure.message);
            Ok(whole)
        }
        None => Ok(whole),
    }
}

async fn split(
    executor: &Executor<'_>,
    unit: &Unit,
    host: &FrontendsResult,
) -> Result<Option<Vec<HostPiece>>, CompileError> {
    let module = host.passes[0].output.as_ref();
    let flags = &unit.backend_flags;
    let level = flags.iter().rfind(|flag| flag.starts_with("-O"));
    if let Some(UnknownFlag(flag)) = first_module_wide(flags) {
        debug!("not splitting the host module, since {flag} may act on all of it");
        return Ok(None);
    }
    if !executor.session.settings.split
        || host.entries.is_empty()
        || unit.bundler.is_some()
        || level.is_none_or(|level| level == "-O0")
        || module.is_none_or(|module| module.size < MIN_BYTES)
    {
        return Ok(None);
    }
    let _span = kfarm_telemetry::open("split");
    let text = executor.blob(module).await?;
    let entries = host.entries.clone();
    tokio::task::spawn_blocking(move || {
        kfarm_ir::split_host(str::from_utf8(&text).ok()?, &Aliases::of(&entries))
    })
    .await
    .map_err(CompileError::unreadable)
}

async fn one_module(
    executor: &Executor<'_>,
    unit: &Unit,
    module: Option<Digest>,
    has_stub: bool,
) -> Result<HostCode, WorkError> {
    let (action, weight) = action(executor, unit, module, has_stub).await?;
    let (origin, result) = result_of(executor.execute(action, weight).await?, HOST_PRICE)?;
    Ok(HostCode {
        object: executor.store().blob(result.output.as_ref()).await?.into(),
        origin,
        split_debug: None,
        diagnostics: result.diagnostics,
        reused_millis: if origin == Origin::Cache {
            less_price(result.millis, HOST_PRICE)
        } else {
            0
        },
    })
}

/// Returns `None` if the pieces' objects show that the module must be compiled whole.
async fn in_pieces(
    executor: &Executor<'_>,
    unit: &Unit,
    pieces: &[HostPiece],
) -> Result<Option<HostCode>, WorkError> {
    let each = pieces.iter().enumerate().map(async |(number, piece)| {
        let module = executor.store().put_blob(piece.text.clone().into()).await?;
        one_module(executor, unit, Some(module), number == 0).await
    });
    merge(pieces, &try_join_all(each).await?)
        .map_err(|error| WorkError::Own(Failure::invalid(error)))
}

fn merge(
    pieces: &[HostPiece],
    compiled: &[HostCode],
) -> Result<Option<HostCode>, kfarm_image::Error> {
    let mut objects = Vec::new();
    let mut diagnostics = String::new();
    for (piece, done) in pieces.iter().zip(compiled) {
        debug!(copies = ?piece.copies, "a host piece's origin is {:?}", done.origin);
        objects.push(restore::file(&done.object, &piece.stand_ins)?);
        diagnostics += &piece.stand_ins.restore(&done.diagnostics);
    }
    if has_needy_dead_copy(pieces, &objects)? {
        debug!("compiling the host module whole, since it never calls one of its kernels");
        return Ok(None);
    }
    let copies = pieces
        .iter()
        .flat_map(|piece| &piece.copies)
        .map(String::as_str);
    let mut origins = compiled.iter().map(|done| done.origin);
    let object = match kfarm_image::merge_objects(&objects, &copies.collect()) {
        Err(error @ kfarm_image::Error::UnknownSection(_)) => {
            debug!("compiling the host module whole: {error}");
            return Ok(None);
        }
        merged => merged?,
    };
    Ok(Some(HostCode {
        object,
        origin: origins
            .find(|origin| *origin != Origin::Cache)
            .unwrap_or(Origin::Cache),
        split_debug: None,
        diagnostics,
        reused_millis: HashMap::<_, _>::from_iter(
            compiled
                .iter()
                .map(|done| (&done.object, done.reused_millis)),
        )
        .values()
        .sum(),
    }))
}

/// The optimiser drops a copy that it finds dead, and with it the need for whatever that calls. A
/// piece keeps the copy, which could fail the link.
fn has_needy_dead_copy(
    pieces: &[HostPiece],
    objects: &[Vec<u8>],
) -> Result<bool, kfarm_image::Error> {
    let rest = kfarm_image::symbols(&objects[0])?;
    let known: HashSet<&String> = rest.undefined.iter().chain(&rest.defined).collect();
    for (piece, object) in pieces.iter().zip(objects) {
        if piece.copies.iter().any(|copy| !known.contains(copy)) {
            let needs = kfarm_image::symbols(object)?.undefined;
            if needs.iter().any(|name| {
                !name.starts_with(OffloadModel::OPENMP.runtime_prefix) && !known.contains(name)
            }) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
