//! Watches one or more runs of tools, and says at the end what they read and wrote.

use crate::effects::{self, Effects};
use crate::gather::gather;
use crate::record::Record;
use crate::scope::Scope;
use crate::snapshot::InputSnapshot;
use crate::uncached::Cause;
use kfarm_cache::DiskCache;
use kfarm_watch::{Method, Watch};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

pub struct Observation {
    /// It is taken at the end. Later runs are not recorded.
    record: Arc<Mutex<Option<Record>>>,
    watch: Watch,
}

pub struct Observed {
    pub snapshot: InputSnapshot,
    pub effects: Effects,
    /// The real path of the program that made the last call.
    pub last_program: PathBuf,
    /// The tools changed a file in a way that `effects` does not cover.
    pub has_side_effect: bool,
    /// Some process changed its working folder.
    pub has_moved: bool,
    /// A program wanted to change its user or group, which a watched one cannot.
    pub has_set_id_program: bool,
}

impl Observation {
    pub fn new(method: Method, scope: Scope) -> Self {
        let with_view = scope.view.is_some().then(|| scope.clone());
        let record = Arc::new(Mutex::new(Some(Record::new(scope))));
        let shared = record.clone();
        let mut watch = Watch::new(method, move |event| {
            if let Some(record) = &mut *shared.lock().unwrap_or_else(PoisonError::into_inner) {
                record.note(event);
            }
        });
        if let Some(scope) = with_view {
            watch = watch.redirected(move |path| scope.redirect(path));
        }
        Self { record, watch }
    }

    /// Give this to the runner of each tool whose inputs count.
    pub fn watch(&self) -> &Watch {
        &self.watch
    }

    /// The files that the tools have read so far, in order, each with the time of its first read.
    pub fn reads(&self) -> Vec<(Instant, PathBuf)> {
        let record = self.record.lock().unwrap_or_else(PoisonError::into_inner);
        let looks = record.iter().flat_map(|record| &record.looks);
        let mut reads: Vec<(Instant, PathBuf)> = looks
            .filter(|(_, look)| look.found.is_some())
            .filter_map(|(path, look)| Some((look.first_read_at?, path.into())))
            .collect();
        reads.sort();
        reads
    }

    /// Call this when the tools have ended. A second call returns `None`. `cache` remembers the
    /// digests of large files.
    pub async fn finish(&self, cache: Option<&DiskCache>) -> Option<Observed> {
        let mut record = self
            .record
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()?;
        let effects = effects::take(&mut record);
        let has_side_effect = matches!(record.flaw, Some((Cause::SideEffect, _)));
        let facts = gather(&mut record, cache).await;
        Some(Observed {
            snapshot: facts.into(),
            effects,
            has_side_effect,
            last_program: record.last_program,
            has_moved: record.has_moved,
            has_set_id_program: record.has_set_id_program,
        })
    }
}
