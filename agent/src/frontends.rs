//! Runs a client's frontends on an agent: in a shared folder, or on files that the client has sent.
//! Either way they must show the client none of the agent's other files.

use crate::workdir::Workdir;
use crate::{sent_files, shares};
use kfarm_frontend::NoModule;
use kfarm_frontend::{Frontends, Source};
use kfarm_inputs::{InputSnapshot, Observation, Scope, Subject};
use kfarm_process::Slots;
use kfarm_proto::{ActionResult, Check, Digest, Failure, FrontendsResult, Toolchain};
use kfarm_target::Role;
use kfarm_watch::Stops;
use prost::Message;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;
use tracing::debug;

const REJECTED: &str = "the source has an error";

pub(crate) async fn run(
    workdir: &Workdir<'_>,
    toolchain: &Toolchain,
    job: &kfarm_proto::Frontends,
) -> Result<(ActionResult, Vec<Digest>), Failure> {
    let start = Instant::now();
    let clang = workdir.agent.tools.find(&Role::CLANG, toolchain)?;
    kfarm_frontend::check_flags(job)?;
    let mut source = Source::of_job(&clang.program, job)?;

    let (mut result, snapshot) = if job.files.is_some() {
        if !workdir.agent.takes_files() || source.has_profile() {
            return Err(Failure::invalid(
                "the agent cannot run these frontends on sent files",
            ));
        }
        let view = std::sync::Arc::new(
            sent_files::unpack(workdir, job.files.as_ref(), &source.folder).await?,
        );
        source.view = Some(view.clone());
        let ended = observe(workdir, source, job.to_object, Some(&clang.files)).await?;
        sent_files::check_outputs(workdir.store, job, &view, &ended.0).await?;
        ended
    } else {
        let roots = shares::admit(workdir.agent, &source)?;
        let readable = (!clang.is_script).then_some(&roots[..]);
        let ended = observe(workdir, source, job.to_object, readable).await?;
        for path in ended.1.revealed_paths() {
            shares::check_inside(&roots, &Path::new(&job.folder).join(path))?;
        }
        ended
    };
    if snapshot.is_doubtful() {
        return Err(Failure::not_cacheable(
            "the files changed during the compile, or are no regular files",
        ));
    }
    result.facts = Some(snapshot.as_message().clone());
    result.millis = start.elapsed().as_millis() as u64;

    let output = workdir
        .store
        .put_blob(result.encode_to_vec().into())
        .await?;
    let mut ended = ActionResult {
        output: Some(output),
        ..ActionResult::default()
    };
    match snapshot.why_unrepeatable() {
        Some(reason) => debug!(
            "the farm's manifest will not keep these frontends: {}",
            reason.message
        ),
        None => ended.push_checks(Check::Repeatable),
    }
    Ok((
        ended,
        result
            .passes
            .into_iter()
            .filter_map(|pass| pass.output)
            .collect(),
    ))
}

/// Runs the passes, and says what they read. `readable` is `None` for a clang that cannot be
/// confined.
async fn observe(
    workdir: &Workdir<'_>,
    source: Source,
    to_object: bool,
    readable: Option<&[PathBuf]>,
) -> Result<(FrontendsResult, InputSnapshot), Failure> {
    let agent = workdir.agent;
    let Some(method) = agent.watch_method else {
        return Err(Failure::not_cacheable(
            "the agent cannot watch what compilers read",
        ));
    };
    let scratch = workdir.path().join("passes");
    fs_err::create_dir(&scratch)?;
    let scope = Scope {
        folder: source.folder.clone(),
        view: source.view.clone(),
        ..Scope::new(Subject::Frontends, Some(&scratch))
    };
    let mut readable = readable.filter(|_| agent.confine).map(<[PathBuf]>::to_vec);
    if let Some((readable, view)) = readable.as_mut().zip(source.view.as_ref()) {
        readable.push(view.root().to_owned());
    }
    let observation = Observation::new(Stops::Filtered(method), scope);
    // The job has one of the agent's slots, so its passes take turns.
    let one_slot = Slots::new(NonZeroUsize::MIN, None, None);
    let runner = workdir
        .runner()
        .with_temporary_folder(&scratch)
        .in_slot(&one_slot)
        .confined_to(readable.as_deref())
        .watched_by(Some(observation.watch()));
    let frontends = Frontends {
        source,
        scratch: &scratch,
        store: workdir.store,
        runner,
    };
    // Without Landlock, an error's text could quote any file. The client gets its errors from its
    // own compile.
    let result = run_passes(&frontends, to_object)
        .await
        .map_err(|failure| Failure {
            diagnostics: String::new(),
            ..failure
        })?;
    Ok((
        result,
        frontends.observed(&observation, None).await.snapshot,
    ))
}

async fn run_passes(
    frontends: &Frontends<'_>,
    to_object: bool,
) -> Result<FrontendsResult, Failure> {
    let mut result = FrontendsResult::default();
    if to_object {
        let (mut pass, object) = frontends.compile_plain(&["-emit-obj".into()]).await?;
        if let Some(object) = object {
            let object = fs_err::read(object)?;
            kfarm_image::symbols(&object).map_err(Failure::environment)?;
            pass.output = Some(frontends.store.put_blob(object.into()).await?);
        }
        result.passes.push(pass);
    } else {
        let host = match kfarm_frontend::run_host(frontends).await {
            Ok(host) => host,
            Err(NoModule::Rejected(_)) => return Err(Failure::compiler(REJECTED)),
            Err(NoModule::Failed(failure)) => return Err(failure),
        };
        let devices = kfarm_frontend::run_devices(frontends, &host).await?;
        result = host.result;
        result.passes.extend(devices);
    }
    if result.passes.iter().any(|pass| pass.output.is_none()) {
        return Err(Failure::compiler(REJECTED));
    }
    Ok(result)
}
