//! Runs a client's frontends on an agent, which must show the client nothing outside its shared
//! roots.

use crate::workdir::Workdir;
use kfarm_compiler::clang::flags::Inputs;
use kfarm_frontend::{Frontends, Source};
use kfarm_inputs::{InputSnapshot, Observation, Scope, Subject};
use kfarm_process::Slots;
use kfarm_proto::{ActionResult, Check, Failure, FailureKind, FrontendsResult, Toolchain};
use kfarm_target::Role;
use prost::Message;
use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::{Component, Path, PathBuf};
use tracing::debug;

/// Where clang looks for the system's headers.
const SYSTEM: [&str; 2] = ["/usr", "/include"];

const MAX_PATH_BYTES: usize = 4096;

pub(crate) async fn run(
    workdir: &Workdir<'_>,
    toolchain: &Toolchain,
    job: &kfarm_proto::Frontends,
) -> Result<ActionResult, Failure> {
    let agent = workdir.agent;
    let clang = agent.tools.find(&Role::CLANG, toolchain)?;
    kfarm_frontend::check_flags(job)?;
    let source = Source::of_job(&clang.program, job)?;
    let roots = admit(workdir, &source)?;

    let folder = Path::new(&job.folder);
    let Some(method) = agent.watch_method else {
        return Err(Failure::new(
            FailureKind::NotCacheable,
            "the agent cannot watch what compilers read",
        ));
    };
    let scope = Scope {
        subject: Subject::Frontends,
        folder: folder.to_owned(),
        scratch: Some(workdir.path().to_owned()),
        base: None,
        in_key: HashSet::new(),
    };
    let observation = Observation::new(method, scope);
    // The job has one of the agent's slots, so its passes take turns.
    let one_slot = Slots::new(NonZeroUsize::MIN, None, None);
    let readable = if agent.confine && clang.files.is_some() {
        Some(&roots[..])
    } else {
        None
    };
    let runner = workdir
        .runner()
        .in_slot(&one_slot)
        .confined_to(readable)
        .watched_by(Some(observation.watch()));
    let frontends = Frontends {
        source,
        scratch: workdir.path(),
        store: workdir.store,
        runner,
    };
    // Without Landlock, an error's text could quote any file. The client gets its errors from its
    // own compile.
    let mut result = run_passes(&frontends, job.to_object)
        .await
        .map_err(|failure| Failure {
            diagnostics: String::new(),
            ..failure
        })?;

    let snapshot = frontends
        .snapshot(&observation, None)
        .await
        .map_or_else(InputSnapshot::unknown, |(snapshot, _)| snapshot);
    for path in snapshot.revealed_paths() {
        check_inside(&roots, &folder.join(path))?;
    }
    if snapshot.is_doubtful() {
        return Err(Failure::new(
            FailureKind::NotCacheable,
            "the files changed during the compile, or are no regular files",
        ));
    }
    result.facts = Some(snapshot.as_message().clone());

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
    Ok(ended)
}

/// Checks every path that the job names, and returns the folders that its passes may read.
fn admit(workdir: &Workdir<'_>, source: &Source) -> Result<Vec<PathBuf>, Failure> {
    let Inputs {
        folders,
        resources,
        forced,
        data,
        ..
    } = Inputs::of(&source.passes);
    let named: Vec<PathBuf> = [folders, resources, forced, data]
        .into_iter()
        .flatten()
        .chain([source.path.clone()])
        .collect();
    if named
        .iter()
        .chain([&source.folder])
        .any(|path| path.as_os_str().len() > MAX_PATH_BYTES)
    {
        return Err(Failure::invalid("the action has a path that cannot be one"));
    }

    let mut roots: Vec<PathBuf> = workdir
        .agent
        .shares
        .iter()
        .map(|share| resolve(share))
        .collect();
    check_inside(&roots, &source.folder)?;

    for tool in workdir.agent.tools.all() {
        roots.extend(tool.files.iter().flatten().map(|file| resolve(file)));
    }
    roots.extend(SYSTEM.map(Path::new).map(resolve));
    for path in named {
        check_inside(&roots, &source.folder.join(path))?;
    }
    Ok(roots)
}

/// The path without links or `..`, as far as it exists.
fn resolve(path: &Path) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    match (path.parent(), path.components().next_back()) {
        (Some(parent), Some(Component::ParentDir)) => resolve(parent)
            .parent()
            .unwrap_or(Path::new("/"))
            .to_owned(),
        (Some(parent), Some(last)) => resolve(parent).join(last),
        _ => path.to_owned(),
    }
}

fn check_inside(roots: &[PathBuf], path: &Path) -> Result<(), Failure> {
    let real = resolve(path);
    if !path.is_absolute() || !roots.iter().any(|root| real.starts_with(root)) {
        return Err(Failure::invalid(format!(
            "{} is outside what the agent shares",
            path.display()
        )));
    }
    Ok(())
}

async fn run_passes(
    frontends: &Frontends<'_>,
    to_object: bool,
) -> Result<FrontendsResult, Failure> {
    let mut result = FrontendsResult::default();
    if to_object {
        result
            .passes
            .push(frontends.compile_whole(&["-emit-obj".into()]).await?);
    } else if let Ok(host) = kfarm_frontend::run_host(frontends).await? {
        let devices = kfarm_frontend::run_devices(frontends, &host).await?;
        result = host.result;
        result.passes.extend(devices);
    }
    if result.passes.is_empty() || result.passes.iter().any(|pass| pass.output.is_none()) {
        return Err(Failure::new(
            FailureKind::Compiler,
            "the source has an error",
        ));
    }
    Ok(result)
}
