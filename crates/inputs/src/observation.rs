//! Watches one or more runs of tools, and says at the end what they read and wrote.

use crate::copies::one_name;
use crate::effects::{self, Effects};
use crate::gather::gather;
use crate::look::{Look, Who};
use crate::places;
use crate::record::Record;
use crate::scope::{Scope, Subject};
use crate::snapshot::InputSnapshot;

use kfarm_cache::DiskCache;
use kfarm_watch::{Answer, Stops, Watch};
use parking_lot::Mutex;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Observation {
    /// It is taken at the end. Later runs are not recorded.
    record: Arc<Mutex<Option<Record>>>,
    watch: Watch,
}

#[derive(Default)]
pub struct Observed {
    pub snapshot: InputSnapshot,
    pub effects: Effects,
}

impl Observation {
    pub fn new(stops: Stops, scope: Scope) -> Self {
        let guide = (scope.view.is_some() || scope.hides_scratch).then(|| scope.clone());
        let record = Record::new(scope, matches!(stops, Stops::Filtered(_)));
        let old_before = matches!(record.scope.subject, Subject::Command | Subject::Frontends)
            .then(|| record.start.old_before());
        let record = Arc::new(Mutex::new(Some(record)));
        let shared = record.clone();
        let mut watch = Watch::new(stops, move |event| match &mut *shared.lock() {
            Some(record) => record.note(event),
            None => Answer::GoOn,
        });
        if let Some(guide) = guide {
            watch = watch.redirected(guide);
        } else if let Some(old_before) = old_before {
            watch = watch.with_log(old_before);
        }
        Self { record, watch }
    }

    /// Give this to the runner of each tool whose inputs count.
    pub fn watch(&self) -> &Watch {
        &self.watch
    }

    /// Makes a program or a library count that the tools have not read.
    pub fn add_code(&self, path: &Path) {
        if let Some(record) = &mut *self.record.lock() {
            record.add_code(path);
            if let Some(look) = record.looks.get_mut(path.as_os_str()) {
                look.is_added = true;
            }
        }
    }

    /// Takes a path for the output of a part that was not run. What was there before is no input, unless a tool read it.
    pub fn overlook_output(&self, output: &Path) {
        if let Some(Record { looks, scope, .. }) = &mut *self.record.lock() {
            let name = |path: &Path| one_name(&scope.reach(path));
            let is_output =
                |path: &Path| path.file_name() == output.file_name() && name(path) == name(output);
            looks.retain(|path, look| look.first_read.is_some() || !is_output(Path::new(path)));
        }
    }

    /// Whether a program so far wanted to change its user or group, or to trace, which a watched one cannot.
    pub fn lacked_privileges(&self) -> bool {
        let record = self.record.lock();
        record
            .as_ref()
            .is_some_and(|record| record.lacked_privileges)
    }

    fn paths_where(&self, counts: impl Fn(&Look) -> bool) -> Vec<PathBuf> {
        let record = self.record.lock();
        let looks = record.iter().flat_map(|record| &record.looks);
        let own = looks
            .filter(|(_, look)| counts(look) && !look.is_code && look.looked_by != Who::Loader);
        let mut paths = Vec::from_iter(
            own.map(|(path, _)| PathBuf::from(path))
                .filter(|path| !places::is_of_a_locale(path)),
        );
        paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        paths
    }

    /// The paths at which the tools' own code has found nothing so far. Those of a locale are left out, also below.
    pub fn missed(&self) -> Vec<PathBuf> {
        self.paths_where(|look| look.found.is_none())
    }

    /// The files and folders that it has used.
    pub fn found(&self) -> Vec<PathBuf> {
        self.paths_where(|look| look.found.is_some() && look.needs_identity)
    }

    /// Call this once, when the tools have ended. `cache` remembers the digests of large files.
    pub async fn finish(&self, cache: Option<&DiskCache>) -> Observed {
        let record = self.record.lock().take();
        let Some(mut record) = record else {
            return Observed::unknown();
        };
        let effects = effects::take(&mut record);
        let snapshot = gather(&mut record, cache).await.into();
        Observed { snapshot, effects }
    }
}

impl Observed {
    /// Stands for a run that nothing watched.
    pub fn unknown() -> Self {
        Self {
            snapshot: InputSnapshot::unknown(),
            effects: Effects::default(),
        }
    }
}
