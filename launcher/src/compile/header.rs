//! The way of a header to its precompiled files, and from those into a source's frontends.

use super::{frontends, messages};
use crate::compiled::Compiled;
use crate::error::CompileError;
use crate::executor::Executor;
use crate::stats_delta::StatsDelta;
use kfarm_compiler::{Precompiled, Unit};
use kfarm_frontend::{PrecompiledHeader, Precompiling, Source};
use kfarm_inputs::Effects;
use kfarm_proto::Digest;

async fn conditions(
    executor: &Executor<'_>,
    unit: &Unit,
    source: &Source,
) -> Result<Digest, CompileError> {
    let clang = executor.tool_digest(&unit.clang).await?;
    let folder =
        std::env::current_dir().map_err(CompileError::environment("find the working folder"))?;
    Ok(kfarm_frontend::conditions(&clang, &folder, &source.passes))
}

/// The precompiled header that the unit's command names, if it is fit to use.
pub(super) async fn open(
    executor: &Executor<'_>,
    unit: &Unit,
    source: &Source,
) -> Result<Option<PrecompiledHeader>, CompileError> {
    let Some(Precompiled::Uses(path)) = &unit.precompiled else {
        return Ok(None);
    };
    let conditions = conditions(executor, unit, source).await?;
    Ok(PrecompiledHeader::open(
        path,
        &conditions,
        source.passes.len(),
        executor.session.cache.as_ref(),
    )
    .await)
}

pub(super) async fn precompile(
    executor: &Executor<'_>,
    unit: &Unit,
) -> Result<Compiled, CompileError> {
    let session = executor.session;
    let folder = session.folder()?;
    // Sources need the snapshot even where there is no cache.
    let observation = session.observe(kfarm_inputs::Subject::Frontends)?;
    let passes = frontends::watched(
        frontends::of_unit(executor, unit, folder.path())?,
        observation.as_ref(),
    );
    let made = Precompiling::run(&passes).await?;
    let mut diagnostics = messages::of_frontends(&made.passes).finish();
    if made.has_error() {
        return Err(CompileError::of_passes(&made.passes, diagnostics));
    }
    let depfiles = made
        .passes
        .iter()
        .map(|pass| pass.depfile.to_vec())
        .collect();
    let (snapshot, _) = frontends::snapshot(session, &passes, observation.as_ref()).await;

    let conditions = conditions(executor, unit, &passes.source).await?;
    let output = unit.outputs.object();
    let files = made.into_files(&snapshot, conditions, output);
    if let Some(flaw) = files.flaw {
        let output = output.display();
        diagnostics.extend(
            format!(
                "{output}: warning: kfarm does not precompile this header, since {flaw}\n\
                 {output}: note: each source includes its text instead\n"
            )
            .bytes(),
        );
    }
    Ok(Compiled {
        object: files.of_host,
        effects: Effects {
            written: files.of_devices,
            removed: Vec::new(),
        },
        depfiles,
        diagnostics,
        snapshot: Some(snapshot),
        delta: StatsDelta::of_plain_compile(&unit.source, false),
        ..Compiled::default()
    })
}
