//! Finds the files that a unit's frontends read, and uploads those that the farm lacks.
//!
//! The preprocessor finds them, in about a tenth of a compile's time. Its list need not be right:
//! the agent's result is checked against this machine's files as any other is.

use crate::error::CompileError;
use crate::session::Session;
use kfarm_cache::Store;
use kfarm_compiler::Unit;
use kfarm_compiler::clang::flags::Inputs;
use kfarm_frontend::Source;
use kfarm_inputs::{InputSnapshot, Listing, Observation, Scope, Subject, contents_of};
use kfarm_proto::{Digest, Digests, Frontends};
use kfarm_telemetry::OrLog;
use kfarm_transport::{Connection, Fault};
use kfarm_watch::Stops;
use prost::Message;
use std::path::{Path, PathBuf};
use tracing::debug;

const NOT_SENT: &str = "not sending the files";

pub(super) struct SentFiles {
    /// The frontends as the agent is to run them.
    pub job: Frontends,
    pub listing: Listing,
}

/// What the preprocessor saw in each pass. Returns `None` if it fails, or cannot be watched.
async fn preprocess(
    session: &Session<'_>,
    source: &Source,
) -> Result<Option<InputSnapshot>, CompileError> {
    let Some(method) = session.watch_method() else {
        return Ok(None);
    };
    let scope = Scope {
        base: None,
        ..session.scope(Subject::Frontends, Some(session.scratch()?))
    };
    let observation = Observation::new(Stops::Filtered(method), scope);
    let folder = session.folder()?;
    let passes = kfarm_frontend::Frontends {
        source: source.clone(),
        scratch: folder.path(),
        store: &Store::local(None),
        runner: session.runner()?.watched_by(Some(observation.watch())),
    };
    if passes.preprocess().await.is_none() {
        return Ok(None);
    }
    let observed = observation.finish(session.cache.as_ref()).await;
    Ok(Some(observed.snapshot))
}

/// The files that flags name and that the preprocessor does not read, such as libdevice.
async fn data_files(session: &Session<'_>, source: &Source) -> Vec<(PathBuf, Digest)> {
    let mut files = Vec::new();
    for path in Inputs::of(&source.passes).data {
        let digest = kfarm_inputs::file_digest(session.cache.as_ref(), &path).await;
        files.extend(
            digest
                .or_log("cannot read a flag's file")
                .map(|digest| (path, digest)),
        );
    }
    files
}

impl SentFiles {
    /// Returns `None` if the frontends must run here.
    pub async fn of(session: &Session<'_>, unit: &Unit, job: Frontends) -> Option<Self> {
        let source = Source::of_unit(unit);
        if job.contents.is_none() || source.has_profile() {
            debug!("{NOT_SENT}, since the source is a stream, or a profile holds its inode");
            return None;
        }
        let Some(snapshot) = preprocess(session, &source).await.or_log(NOT_SENT)? else {
            debug!("{NOT_SENT}, since the preprocessor has an error or cannot be watched");
            return None;
        };
        // An agent has its own clock, time zone and times of files.
        if let Some(reason) = snapshot.why_unrepeatable() {
            debug!("{NOT_SENT}: {}", reason.message);
            return None;
        }
        let listing = Listing::of(
            snapshot.as_message(),
            &data_files(session, &source).await,
            Path::new(&job.folder),
            source.base.as_deref(),
        );
        contents_of(&listing.tree).or_log(NOT_SENT)?;
        let job = Frontends {
            files: Some(Digest::of(&listing.tree.encode_to_vec())),
            folder: listing.folder.to_str()?.to_owned(),
            base: listing
                .base
                .as_deref()
                .map_or(Some(""), Path::to_str)?
                .to_owned(),
            ..job
        };
        Some(Self { job, listing })
    }
}

/// Returns how many files the farm lacked. One that has changed since it was listed stays
/// missing, which fails the job.
pub(super) async fn upload(listing: &Listing, connection: &Connection) -> Result<u64, Fault> {
    let store = Store::local(None);
    let tree = store.put_blob(listing.tree.encode_to_vec().into()).await?;
    let mut digests = contents_of(&listing.tree)?;
    digests.sort_by(|a, b| a.hash.cmp(&b.hash));
    digests.dedup();
    let wanted = Digests {
        are_common: true,
        ..digests.into()
    };
    let mut uploads = vec![tree];
    for digest in connection.missing(wanted).await? {
        let path = listing.sources.get(&digest);
        let contents = path.and_then(|path| kfarm_inputs::text_of(path));
        uploads.push(store.put_blob(contents.unwrap_or_default().into()).await?);
    }
    let count = uploads.len() as u64 - 1;
    connection.upload(&store, uploads).await.map(|()| count)
}
