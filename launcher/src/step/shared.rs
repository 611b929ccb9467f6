//! A step's results in a shared store. One entry has its manifest, its results, and the newest one's outputs.

use super::key::Key;
use super::made::Made;
use super::record;
use super::stores::{ResultStore, StoreKind};
use crate::session::Session;
use kfarm_cache::shared::SharedStore;
use kfarm_cache::{Area, with_newest};
use kfarm_inputs::{InputSnapshot, names_private_folder, path_of};
use kfarm_proto::{Digest, Manifest, ObjectReport, SharedEntry, StepOutput, StepResult};
use kfarm_telemetry::OrLog;
use prost::Message;
use prost::bytes::Bytes;
use std::cell::RefCell;
use std::io;
use std::time::Duration;
use tracing::debug;

/// The part in which an object's `ObjectReport` travels.
const REPORT: &str = "report";

/// The entry that was read, or that is to be written.
pub(super) struct Entry<'a> {
    session: &'a Session<'a>,
    store: &'a SharedStore,
    entry: RefCell<SharedEntry>,
}

impl<'a> Entry<'a> {
    pub fn new(session: &'a Session<'a>, store: &'a SharedStore) -> Self {
        Self {
            session,
            store,
            entry: RefCell::default(),
        }
    }
}

fn names_in(entry: &SharedEntry) -> Vec<Digest> {
    Manifest::decode(entry.record.clone())
        .unwrap_or_default()
        .results
}

fn writes_only_outputs<'p>(
    session: &Session<'_>,
    mut paths: impl Iterator<Item = &'p std::path::Path>,
) -> bool {
    let stray = paths.find(|path| !session.may_write(path));
    stray
        .inspect(|path| {
            debug!("a shared result cannot write {path:?}, which the command does not ask for")
        })
        .is_none()
}

impl ResultStore for Entry<'_> {
    const KIND: StoreKind = StoreKind::Shared;

    async fn list(&self, key: &Digest) -> Vec<Digest> {
        self.entry
            .replace(self.store.entry(key).await.unwrap_or_default());
        names_in(&self.entry.borrow())
    }

    async fn result(&self, name: &Digest) -> Option<StepResult> {
        let mut result =
            StepResult::decode(self.get(name).await?).or_log("cannot decode a result")?;
        result.facts = Some(InputSnapshot::from(result.facts.take()?).unpack()?.into());
        let paths = result
            .files
            .iter()
            .map(|file| &file.name)
            .chain(&result.removed);
        writes_only_outputs(self.session, paths.map(|path| path_of(path))).then_some(result)
    }

    async fn get(&self, blob: &Digest) -> Option<Bytes> {
        let entry = self.entry.borrow().clone();
        self.store.blob(&entry, blob).await
    }

    async fn put(&self, blob: Vec<u8>) -> io::Result<Digest> {
        let mut entry = self.entry.take();
        let digest = self.store.add_blob(&mut entry, blob.into()).await;
        self.entry.replace(entry);
        digest
    }

    /// The outputs of the result that was the newest become entries of their own. Two writers at once may lose one
    /// result, which costs only a later hit.
    async fn add(&self, key: &Digest, name: Digest) -> io::Result<()> {
        let old = self.store.entry(key).await.unwrap_or_default();
        let old_names = names_in(&old);
        let manifest = with_newest(old_names.clone(), name);
        let mut entry = self.entry.take();
        for blob in old.blobs {
            let digest = blob.digest.clone().unwrap_or_default();
            if entry.blobs.iter().any(|own| own.digest == blob.digest) {
                continue;
            } else if manifest.results.contains(&digest) {
                entry.blobs.push(blob);
            } else if !old_names.contains(&digest) {
                self.store.write_blob(blob).await?;
            }
        }
        entry.record = manifest.encode_to_vec().into();
        self.store.write(key, &entry).await
    }
}

pub(super) async fn publish(session: &Session<'_>, key: &Key, made: &Made, worked: Duration) {
    for store in session
        .shared()
        .all
        .iter()
        .filter(|store| store.takes_entries())
    {
        if writes_only_outputs(session, made.paths().into_iter()) {
            let published = publish_in(&Entry::new(session, store), key, made, worked).await;
            published.or_log("cannot share the result");
        }
    }
}

async fn publish_in(entry: &Entry<'_>, key: &Key, made: &Made, worked: Duration) -> io::Result<()> {
    let mut result = record::of_made(Some(entry), made, worked).await?;
    let mut snapshot = made.snapshot.clone();
    snapshot.pack();
    result.facts = Some(snapshot.into());
    if let Some((cache, name)) = entry.session.cache.as_ref().zip(made.report.as_ref())
        && let Some(mut report) = cache.read_record::<ObjectReport>(Area::Objects, name).await
    {
        report
            .frontends
            .take_if(|job| names_private_folder(&job.encode_to_vec()));
        if let Some(job) = &mut report.frontends {
            job.folder.clear();
            job.base.clear();
        }
        result.parts.push(StepOutput {
            name: REPORT.into(),
            contents: report.encode_to_vec().into(),
            ..StepOutput::default()
        });
    }
    let name = entry.put(result.encode_to_vec()).await?;
    entry.add(&key.digest(), name).await
}

/// Moves a shared hit's report into the cache, as if this folder had made the object.
pub(super) async fn take_report(session: &Session<'_>, hit: &mut Made) -> Option<()> {
    let mut report = ObjectReport::decode(&hit.parts.remove(REPORT)?.to_vec().ok()?[..]).ok()?;
    if let Some(job) = &mut report.frontends {
        job.folder = std::env::current_dir().ok()?.display().to_string();
    }
    let written = session
        .cache
        .as_ref()?
        .write_record(Area::Objects, hit.report.as_ref()?, &report)
        .await;
    written.or_log("cannot keep the object's report")
}
