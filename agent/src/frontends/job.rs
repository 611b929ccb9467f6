//! Runs a client's frontends on an agent, which must show the client nothing outside its shared roots.

use super::passes::Frontends;
use super::source::Source;
use super::survey::{Survey, named_paths};
use crate::workdir::Workdir;
use kfarm_proto::{ActionResult, Failure, FailureKind, FrontendsResult, Toolchain};
use kfarm_toolchain::Slots;
use prost::Message;
use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Component, Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

/// Where clang looks for the system's headers.
const SYSTEM: [&str; 2] = ["/usr", "/include"];

/// The path without links or `..`, as far as it exists.
fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.components().next_back()) {
        (Some(parent), Some(Component::ParentDir)) => resolve(parent).parent().unwrap_or(Path::new("/")).to_owned(),
        (Some(parent), Some(last)) => resolve(parent).join(last),
        _ => path.to_owned(),
    })
}

fn check_inside(roots: &[PathBuf], path: &Path) -> Result<(), Failure> {
    let real = resolve(path);
    match path.is_absolute() && roots.iter().any(|root| real.starts_with(root)) {
        true => Ok(()),
        false => Err(Failure::invalid(format!("{} is outside what the agent shares", path.display()))),
    }
}

pub(crate) async fn run_job(
    workdir: &Workdir<'_>,
    toolchain: &Toolchain,
    job: &kfarm_proto::Frontends,
) -> Result<ActionResult, Failure> {
    let agent = workdir.agent;
    let clang = agent.tools.find("clang", toolchain.clang.as_ref())?;
    let paths = named_paths(job)?;
    let source = Source::of_job(&clang.program, job)?;
    let named = || paths.folders.iter().chain(&paths.forced).chain([&job.source]);
    if named().chain([&job.folder]).any(|path| path.len() > 4096) {
        return Err(Failure::invalid("the action has a path that cannot be one"));
    }
    let folder = Path::new(&job.folder);
    let mut roots: Vec<PathBuf> = agent.shares.iter().map(|share| resolve(share)).collect();
    check_inside(&roots, folder)?;
    let of_tools = agent.tools.all().iter().flat_map(|tool| tool.files.iter().flatten().map(PathBuf::as_path));
    roots.extend(of_tools.chain(SYSTEM.map(Path::new)).map(resolve));
    named().try_for_each(|path| check_inside(&roots, &folder.join(path)))?;

    let start = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i128;
    // The job has one of the agent's slots, so its passes take turns.
    let slots = &Slots::new(NonZeroUsize::MIN, None, None);
    let readable = (agent.confine && clang.files.is_some()).then(|| roots.clone());
    let frontends =
        Frontends { source, scratch: workdir.path(), store: workdir.store, slots, limits: agent.limits, readable };
    // Without Landlock, an error's text could quote any file. The client gets its errors from its own compile.
    let mut result = run_passes(&frontends, job.to_object)
        .await
        .map_err(|failure| Failure { diagnostics: String::new(), ..failure })?;

    let mut files: BTreeSet<PathBuf> = [PathBuf::from(&job.source)].into();
    for pass in 0..result.passes.len() {
        files.extend(frontends.included(pass)?);
    }
    let places = || paths.folders.iter().map(Path::new).chain([Path::new("")]);
    files.extend(paths.forced.iter().flat_map(|name| places().map(move |place| place.join(name))));
    files.retain(|file| folder.join(file).exists());
    files.iter().try_for_each(|file| check_inside(&roots, &folder.join(file)))?;
    let files: Option<Vec<String>> = files.into_iter().map(|file| file.into_os_string().into_string().ok()).collect();
    result.files = files.ok_or_else(|| Failure::invalid("a header's name is not UTF-8"))?;

    let survey = Survey::take(folder, &paths.folders, &result.files);
    if survey.last_change >= start || job.to_object && survey.has_incbin {
        return Err(Failure::new(FailureKind::NotCacheable, "the files changed during the compile, or include others"));
    }
    result.survey = Some(survey.digest);
    Ok(ActionResult {
        output: Some(workdir.store.put_blob(result.encode_to_vec().into()).await?),
        ..ActionResult::default()
    })
}

async fn run_passes(frontends: &Frontends<'_>, to_object: bool) -> Result<FrontendsResult, Failure> {
    let mut result = FrontendsResult::default();
    if to_object {
        result.passes.push(frontends.object().await?);
    } else if let (pass, Some(host)) = frontends.host().await? {
        result = host.result(pass);
        result.passes.extend(frontends.devices(&host).await?);
    }
    match !result.passes.is_empty() && result.passes.iter().all(|pass| pass.output.is_some()) {
        true => Ok(result),
        false => Err(Failure::new(FailureKind::Compiler, "the source has an error")),
    }
}
