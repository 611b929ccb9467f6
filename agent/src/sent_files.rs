//! Lays out the files that a client has sent.

use crate::workdir::Workdir;
use bstr::ByteSlice;
use kfarm_cache::Store;
use kfarm_inputs::{BASE_STAND_IN, View, contents_of};
use kfarm_proto::{Action, Digest, Failure, FileTree, Frontends, FrontendsResult};
use prost::Message;
use std::path::Path;

async fn tree(store: &Store, files: Option<&Digest>) -> Result<FileTree, Failure> {
    FileTree::decode(store.blob(files).await?).map_err(Failure::invalid)
}

/// The blobs of the files that were sent with the action. `store` has the action's own inputs.
pub(crate) async fn contents(store: &Store, action: &Action) -> Result<Vec<Digest>, Failure> {
    match action.sent_files() {
        Some(files) => contents_of(&tree(store, Some(files)).await?),
        None => Ok(Vec::new()),
    }
}

/// `folder` is the client's working folder.
pub(crate) async fn unpack(
    workdir: &Workdir<'_>,
    files: Option<&Digest>,
    folder: &Path,
) -> Result<View, Failure> {
    let (tree, store) = (tree(workdir.store, files).await?, workdir.store.clone());
    // A tool learns its working folder without links.
    let root = fs_err::canonicalize(workdir.path())?.join("client");
    // One thread starts the tools of all jobs, and must not write their files too.
    let unpacked = tokio::spawn(async move { View::unpack(&tree, &store, root).await });
    let view = unpacked.await.map_err(Failure::environment)??;
    if !folder.is_absolute() || !view.reach(folder).is_dir() {
        return Err(Failure::invalid("the sent files lack the working folder"));
    }
    Ok(view)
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
