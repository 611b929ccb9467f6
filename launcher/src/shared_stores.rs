//! The stores behind a command's cache: those of `KFARM_REMOTE`, and then its farm.

use crate::console::show;
use crate::executor::first_answer;
use kfarm_cache::shared::SharedStore;
use kfarm_settings::Settings;
use kfarm_telemetry::stats::Stats;
use kfarm_transport::FarmStore;
use std::sync::Arc;

pub(crate) struct SharedStores {
    pub all: Arc<[SharedStore]>,
    pub farm: Option<Arc<FarmStore>>,
}

impl SharedStores {
    pub fn new(settings: &Settings) -> Self {
        let mut all = settings.shared_stores();
        let mut farm = None;
        if let Some(url) = &settings.url {
            let store = farm.insert(Arc::new(FarmStore::new(
                settings.dialer(url, false),
                first_answer(settings, url),
            )));
            let notes = settings.folder_for_notes();
            all.push(SharedStore::new(
                format!("the farm at {url}"),
                Ok(store.clone()),
                settings.remote_read_only,
                notes.as_deref(),
            ));
        }
        Self {
            all: all.into(),
            farm,
        }
    }

    /// Warns of the stores that have failed, and returns what the command adds to the statistics.
    pub fn report(&self, settings: &Settings) -> Stats {
        let mut stats = Stats::default();
        for (number, store) in self.all.iter().enumerate() {
            let usage = store.usage();
            stats.remote_writes += usage.writes;
            // The jobs for a farm that cannot be reached tell of that.
            let read_fault = usage.read_fault.filter(|_| number < settings.remote.len());
            let faults = [("read from", read_fault), ("write to", usage.write_fault)];
            if let Some((verb, fault)) = faults
                .into_iter()
                .find_map(|(verb, fault)| Some((verb, fault?)))
            {
                stats.remote_errors.insert(store.name.clone(), 1);
                if store.is_first_to_warn() {
                    let fault = fault.replace(char::is_control, " ");
                    show(format!(
                        "kfarm: warning: cannot {verb} {}: {fault}\n",
                        store.name
                    ));
                }
            }
        }
        stats
    }
}
