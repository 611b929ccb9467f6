//! Keeps a client's frontends to the folders that the agent shares.

use crate::agent::Agent;
use kfarm_compiler::clang::flags::Inputs;
use kfarm_frontend::Source;
use kfarm_proto::Failure;
use std::path::{Component, Path, PathBuf};

/// Where clang looks for the system's headers.
const SYSTEM: [&str; 2] = ["/usr", "/include"];

const MAX_PATH_BYTES: usize = 4096;

/// Checks every path that the job names, and returns the folders that its passes may read.
pub(crate) fn admit(agent: &Agent, source: &Source) -> Result<Vec<PathBuf>, Failure> {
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

    let mut roots: Vec<PathBuf> = agent.shares.iter().map(|share| resolve(share)).collect();
    check_inside(&roots, &source.folder)?;

    for tool in agent.tools.all() {
        roots.extend(tool.files.iter().map(|file| resolve(file)));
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

pub(crate) fn check_inside(roots: &[PathBuf], path: &Path) -> Result<(), Failure> {
    let real = resolve(path);
    if !path.is_absolute() || !roots.iter().any(|root| real.starts_with(root)) {
        return Err(Failure::invalid(format!(
            "{} is outside what the agent shares",
            path.display()
        )));
    }
    Ok(())
}
