//! Runs a plain file's frontend, and then its backend as a step that is named by the bitcode. An edit that leaves the
//! IR as it was so skips the backend.

use super::frontends;
use crate::console::FAILURE;
use crate::error::CompileError;
use crate::executor::Executor;
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use crate::step::{self, Ingredients, Key, Made, OBJECT, Step};
use kfarm_compiler::Unit;
use kfarm_compiler::clang::BACKEND_FLAGS;
use kfarm_inputs::{Cause, Observation, Subject};
use kfarm_process::Spool;
use std::path::Path;
use tokio::process::Command;
use tracing::debug;

struct Backend<'a> {
    session: &'a Session<'a>,
    executor: &'a Executor<'a>,
    unit: &'a Unit,
    module: &'a Path,
    /// They turn on every warning, so a silent run is right for any choice of the user's.
    flags: Vec<String>,
    key: Key,
}

impl Step for Backend<'_> {
    type Error = CompileError;

    fn key(&self) -> &Key {
        &self.key
    }

    /// The run is watched, since assembly in the source may include a file.
    async fn run(&self, _: bool) -> Result<Made, CompileError> {
        let Self { session, unit, .. } = self;
        let object = self.module.with_extension("o");
        let mut command = Command::new(&unit.clang);
        command.args(BACKEND_FLAGS).args(&self.flags);
        command
            .args(["-emit-obj", "-o"])
            .arg(&object)
            .args(["-x", "ir"])
            .arg(self.module);
        let observation = session.observe(Subject::Frontends, 0)?;
        let runner = session
            .runner()?
            .watched_by(observation.as_ref().map(Observation::watch));
        let finished = runner.capture("the host backend", &mut command).await?;

        let mut made = Made::from(session.observed(observation.as_ref()).await);
        if !self.executor.has_same_tools() {
            made.snapshot
                .spoil(Cause::Changed.because("a tool was replaced during the compile"));
        }
        // An object that a full disk has cut short lacks its table of sections.
        let is_whole = |object: &Spool| {
            matches!(
                object.open(|file| Ok(kfarm_image::shows_its_text(file))),
                Ok(Ok(_))
            )
        };
        let object = Spool::of_file(&object).ok().filter(is_whole);
        if !finished.status.success() || !finished.stderr.is_empty() || object.is_none() {
            made.status = FAILURE;
        }
        Ok(made.with(OBJECT, object))
    }
}

/// Returns `None` if the file must be compiled in one step.
pub(super) async fn run(
    executor: &Executor<'_>,
    unit: &Unit,
) -> Result<Option<Made>, CompileError> {
    let session = executor.session;
    let folder = session.folder()?;
    let observation = frontends::observe(session, unit, false)?;
    let frontends = frontends::watched(executor, unit, folder.path(), &observation)?;
    let (pass, module) = frontends
        .compile_plain(&["-emit-llvm-bc", "-disable-llvm-passes"].map(Into::into))
        .await?;
    let Some(module) = module else {
        return Err(kfarm_frontend::NoModule::Rejected(pass).into());
    };
    let mut made = frontends::made(session, &frontends, &observation).await;

    let mut list = Ingredients::new();
    list.add_contents("clang", &executor.tool_digest(&unit.clang).await?);
    list.add_contents(
        "the bitcode",
        &kfarm_inputs::digest_of(&module)
            .ok_or_else(|| CompileError::unreadable("the bitcode is gone"))?,
    );
    let flags = kfarm_coordinator::every_warning(&unit.backend_flags)
        .unwrap_or_else(|| unit.backend_flags.clone());
    list.add_words(&flags);
    let key = Key::new("backend", list.identity());
    let backend = Backend {
        session,
        executor,
        unit,
        module: &module,
        flags,
        key,
    };
    let mut compiled = step::obtain(session, &backend).await?;
    if compiled.status != 0 {
        debug!(
            "compiling in one step, since only a backend that has the source can place its messages"
        );
        return Ok(None);
    }

    made.snapshot.depend_on(&compiled.snapshot);
    let delta = made
        .delta
        .insert(StatsDelta::of_plain_compile(&unit.source, false));
    if let Some(saved) = compiled.saved {
        delta.stats.host_hits = 1;
        delta.stats.time_saved_seconds = saved.as_secs_f64();
        made.work
            .push("reused the object, since the IR is unchanged".to_owned());
    }
    Ok(Some(
        frontends::with_passes(made, &[pass]).with(OBJECT, compiled.parts.remove(OBJECT)),
    ))
}
