//! Lays out the files that a client has sent for its frontends.

use crate::workdir::Workdir;
use bstr::ByteSlice;
use kfarm_cache::Store;
use kfarm_frontend::Source;
use kfarm_inputs::{BASE_STAND_IN, View, contents_of};
use kfarm_proto::action::Kind;
use kfarm_proto::{Action, Digest, Failure, FileTree, Frontends, FrontendsResult};
use prost::Message;
use std::sync::Arc;

async fn tree(store: &Store, job: &Frontends) -> Result<FileTree, Failure> {
    FileTree::decode(store.blob(job.files.as_ref()).await?).map_err(Failure::invalid)
}

/// The blobs of the files that were sent with the action. `store` has the action's own inputs.
pub(crate) async fn contents(store: &Store, action: &Action) -> Result<Vec<Digest>, Failure> {
    match &action.kind {
        Some(Kind::Frontends(job)) if job.files.is_some() => contents_of(&tree(store, job).await?),
        _ => Ok(Vec::new()),
    }
}

pub(crate) async fn unpack(
    workdir: &Workdir<'_>,
    job: &Frontends,
    source: &Source,
) -> Result<Arc<View>, Failure> {
    if !workdir.agent.takes_files() || !source.folder.is_absolute() || source.has_profile() {
        return Err(Failure::invalid(
            "the agent cannot run these frontends on sent files",
        ));
    }
    let tree = tree(workdir.store, job).await?;
    // A tool learns its working folder without links.
    let parent = fs_err::canonicalize(workdir.path())?;
    let view = View::unpack(&tree, workdir.store, parent.join("client")).await?;
    if !view.reach(&source.folder).is_dir() {
        return Err(Failure::invalid("the sent files lack the working folder"));
    }
    Ok(Arc::new(view))
}

/// Fails if an output names a folder that the client does not have.
pub(crate) async fn check_outputs(
    store: &Store,
    job: &Frontends,
    view: &View,
    result: &FrontendsResult,
) -> Result<(), Failure> {
    let mut folders = vec![view.root().as_os_str().as_encoded_bytes()];
    if job.base == BASE_STAND_IN {
        folders.push(BASE_STAND_IN.as_bytes());
    }
    for pass in &result.passes {
        let output = store.blob(pass.output.as_ref()).await?;
        for text in [&output, &pass.diagnostics, &pass.depfile] {
            if folders.iter().any(|folder| text.contains_str(folder)) {
                let message = "an output names the folder that the frontends ran in";
                return Err(Failure::not_cacheable(message));
            }
        }
    }
    Ok(())
}
