//! Runs a client's frontends on an agent, which must show the client nothing outside its shared roots.

use super::passes::Frontends;
use super::source::Source;
use crate::facts::{Start, path_of};
use crate::workdir::Workdir;
use kfarm_proto::{ActionResult, Check, Failure, FailureKind, FrontendsResult, Presence, Toolchain};
use kfarm_toolchain::Slots;
use kfarm_toolchain::flags::{self, Inputs, Side};
use prost::Message;
use std::num::NonZeroUsize;
use std::path::{Component, Path, PathBuf};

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

/// Accepts only flags that may travel.
pub fn check_flags(job: &kfarm_proto::Frontends) -> Result<(), Failure> {
    let sides = [Side::Host].into_iter().chain(std::iter::repeat(Side::Device));
    job.passes
        .iter()
        .zip(sides)
        .try_for_each(|(pass, side)| flags::check_frontend(&pass.flags, side))
        .map_err(Failure::invalid)
}

pub(crate) async fn run_job(
    workdir: &Workdir<'_>,
    toolchain: &Toolchain,
    job: &kfarm_proto::Frontends,
) -> Result<ActionResult, Failure> {
    let agent = workdir.agent;
    let clang = agent.tools.find("clang", toolchain.clang.as_ref())?;
    check_flags(job)?;
    let source = Source::of_job(&clang.program, job)?;
    let (inputs, path) = (Inputs::of(&source.passes), source.path.clone());
    let named =
        || [&inputs.folders, &inputs.resources, &inputs.forced, &inputs.data].into_iter().flatten().chain([&path]);
    if named().chain([&source.folder]).any(|path| path.as_os_str().len() > 4096) {
        return Err(Failure::invalid("the action has a path that cannot be one"));
    }
    let folder = Path::new(&job.folder);
    let mut roots: Vec<PathBuf> = agent.shares.iter().map(|share| resolve(share)).collect();
    check_inside(&roots, folder)?;
    let of_tools = agent.tools.all().iter().flat_map(|tool| tool.files.iter().flatten().map(PathBuf::as_path));
    roots.extend(of_tools.chain(SYSTEM.map(Path::new)).map(resolve));
    named().try_for_each(|path| check_inside(&roots, &folder.join(path)))?;

    let start = Start::now(folder);
    // The job has one of the agent's slots, so its passes take turns.
    let slots = &Slots::new(NonZeroUsize::MIN, None, None);
    let readable = (agent.confine && clang.files.is_some()).then(|| roots.clone());
    let frontends =
        Frontends { source, scratch: workdir.path(), store: workdir.store, slots, limits: agent.limits, readable };
    // Without Landlock, an error's text could quote any file. The client gets its errors from its own compile.
    let mut result = run_passes(&frontends, job.to_object)
        .await
        .map_err(|failure| Failure { diagnostics: String::new(), ..failure })?;

    let facts = frontends.facts(&result.passes, start, job.to_object)?;
    let probes = facts.probes.iter().chain(facts.folders.iter().flat_map(|at| &at.present));
    let present = probes.filter(|probe| probe.presence() != Presence::Missing).map(|probe| &probe.path);
    let seen =
        facts.files.iter().map(|file| &file.path).chain(present).chain(facts.folders.iter().map(|at| &at.folder));
    seen.into_iter().try_for_each(|path| check_inside(&roots, &folder.join(path_of(path))))?;
    if facts.is_doubtful {
        return Err(Failure::new(FailureKind::NotCacheable, "the files changed during the compile, or include others"));
    }
    let checks = facts.unrepeatable.is_empty().then(|| Check::Repeatable.into()).into_iter().collect();
    result.facts = Some(facts);
    let output = Some(workdir.store.put_blob(result.encode_to_vec().into()).await?);
    Ok(ActionResult { output, checks, ..ActionResult::default() })
}

async fn run_passes(frontends: &Frontends<'_>, to_object: bool) -> Result<FrontendsResult, Failure> {
    let mut result = FrontendsResult::default();
    if to_object {
        result.passes.push(frontends.object(&["-emit-obj".into()]).await?);
    } else if let (pass, Some(host)) = frontends.host().await? {
        result = host.result(pass);
        result.passes.extend(frontends.devices(&host).await?);
    }
    match !result.passes.is_empty() && result.passes.iter().all(|pass| pass.output.is_some()) {
        true => Ok(result),
        false => Err(Failure::new(FailureKind::Compiler, "the source has an error")),
    }
}
