//! The way of a header to its precompiled files, and from those into a source's frontends.

use super::{frontends, messages};
use crate::error::CompileError;
use crate::executor::Executor;
use crate::step::{DEPFILE, MESSAGES, Made, OBJECT};

use kfarm_compiler::{Precompiled, Unit, depfile};
use kfarm_frontend::{PrecompiledHeader, Precompiling, Source};
use kfarm_process::Spool;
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

pub(super) async fn precompile(executor: &Executor<'_>, unit: &Unit) -> Result<Made, CompileError> {
    let session = executor.session;
    let folder = session.folder()?;
    // Sources need the snapshot even where there is no cache.
    let observation = session.observe(kfarm_inputs::Subject::Frontends, 0)?;
    let passes = frontends::watched(executor, unit, folder.path(), &observation)?;
    let ended = Precompiling::run(&passes).await?;
    let mut diagnostics = messages::of_frontends(&ended.passes).finish();
    if ended.has_error() {
        return Err(CompileError::of_passes(&ended.passes, diagnostics));
    }
    let mut made = frontends::made(session, &passes, &observation)
        .await
        .with(DEPFILE, Spool::of(depfile::union(&ended.passes)));

    let conditions = conditions(executor, unit, &passes.source).await?;
    let output = unit.outputs.object.as_path();
    let files = ended.into_files(&made.snapshot, conditions, output);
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
    made.effects.written = files.of_devices;
    Ok(made
        .with(OBJECT, Spool::of(files.of_host))
        .with(MESSAGES, Spool::of(diagnostics)))
}
