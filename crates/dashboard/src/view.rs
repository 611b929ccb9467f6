//! Finds builds in a history, and gives what the pages show of them as JSON.

use crate::advice::{self, Advice, Sources};
use crate::commands;
use crate::comparison::Comparison;
use crate::kernels::{self, Kernels};
use crate::timeline::Timeline;
use kfarm_telemetry::{Build, History, OrLog, Stored, Summary};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::Arc;

/// How far back a kernel or a source is looked for.
const MAX_EARLIER: usize = 20;

/// What later builds need to know of one.
struct Earlier {
    kernels: Kernels,
    sources: Sources,
}

/// Reads a build again only once its file has grown.
pub struct Viewer {
    history: History,
    summaries: HashMap<String, (u64, Summary)>,
    /// The earlier builds that the last view needed.
    earlier: HashMap<(String, u64), Arc<Earlier>>,
}

fn read(stored: &Stored) -> Option<Build> {
    Build::read(stored).or_log("cannot read a build")
}

fn came_before(other: &Summary, build: &Summary) -> bool {
    other.started < build.started && other.user == build.user && other.compiles + other.links > 0
}

/// A build is named by the start of its id or of its batch's id. `last` fits any build.
fn has_name(build: &Summary, name: &str) -> bool {
    name == "last"
        || build.id.starts_with(name)
        || build
            .batch
            .as_ref()
            .is_some_and(|batch| batch.starts_with(name))
}

impl Viewer {
    pub fn new(history: History) -> Self {
        Self {
            history,
            summaries: HashMap::new(),
            earlier: HashMap::new(),
        }
    }

    fn list(&mut self) -> Vec<(Stored, Summary)> {
        let mut known = std::mem::take(&mut self.summaries);
        let mut all = Vec::new();
        for stored in self.history.list() {
            let summary = match known.remove(&stored.log.id) {
                Some((size, summary)) if size == stored.size => summary,
                _ => {
                    let Some(build) = read(&stored) else { continue };
                    build.summary
                }
            };
            self.summaries
                .insert(stored.log.id.clone(), (stored.size, summary.clone()));
            let summary = summary.at_present(&stored);
            if summary.started > 0.0 {
                all.push((stored, summary));
            }
        }
        all.sort_by(|a, b| b.1.started.total_cmp(&a.1.started));
        all
    }

    /// Every build, the latest first.
    pub fn summaries(&mut self) -> Vec<Summary> {
        self.list()
            .into_iter()
            .map(|(_, summary)| summary)
            .collect()
    }

    fn latest(&mut self, fits: impl Fn(&Summary) -> bool) -> Option<Build> {
        read(&self.list().iter().find(|(_, summary)| fits(summary))?.0)
    }

    /// The latest build of that name.
    pub fn find(&mut self, name: &str) -> Option<Build> {
        self.latest(|summary| has_name(summary, name))
    }

    /// The same user's last build in the same folder before this one.
    pub fn previous(&mut self, build: &Summary) -> Option<Build> {
        self.latest(|other| came_before(other, build) && other.folder == build.folder)
    }

    /// The latest first.
    fn earlier(&mut self, build: &Summary) -> Vec<Arc<Earlier>> {
        let mut known = std::mem::take(&mut self.earlier);
        let mut before = self.list();
        before.retain(|(_, other)| came_before(other, build));
        let mut all = Vec::new();
        for (stored, _) in before.iter().take(MAX_EARLIER) {
            let key = (stored.log.id.clone(), stored.size);
            let found = known.remove(&key).or_else(|| {
                let build = read(stored)?;
                Some(Arc::new(Earlier {
                    kernels: kernels::of(&build),
                    sources: Sources::of(&build),
                }))
            });
            all.extend(found.clone());
            self.earlier.extend(found.map(|found| (key, found)));
        }
        all
    }

    pub fn compare(&mut self, before: &Build, after: &Build) -> Comparison {
        let earlier = self.earlier(&before.summary);
        Comparison::of(
            before,
            after,
            &Vec::from_iter(earlier.iter().map(|earlier| &earlier.kernels)),
        )
    }

    /// What would shorten the build, the most first. A build that still runs gets none.
    pub fn advice(&mut self, build: &Build) -> Vec<Advice> {
        if build.summary.state == "running" {
            return Vec::new();
        }
        let earlier = self.earlier(&build.summary);
        advice::on(
            build,
            &Vec::from_iter(earlier.iter().map(|earlier| &earlier.sources)),
        )
    }

    pub(crate) fn page_of(&mut self, build: &Build) -> Value {
        let earlier = self.earlier(&build.summary);
        let earlier = Vec::from_iter(earlier.iter().map(|earlier| &earlier.kernels));
        let timeline = Timeline::of(build);
        json!({
            "summary": build.summary,
            "error": build.error(),
            "lanes": timeline.lanes,
            "jobs": timeline.jobs,
            "path": timeline.path,
            "waiting": timeline.waiting,
            "activities": commands::activities(build),
            "files": Vec::from_iter(build.commands().map(commands::ended)),
            "kernels": kernels::rows(&kernels::of(build), &earlier),
            "advice": self.advice(build),
        })
    }

    /// `against` names a build to compare with, or is `previous`.
    pub(crate) fn page_with_comparison(&mut self, build: &Build, against: &str) -> Value {
        let other = match against {
            "previous" => self.previous(&build.summary),
            name => self.find(name),
        };
        let mut others = self.summaries();
        others.retain(|other| other.id != build.summary.id);
        let mut page = self.page_of(build);
        page["comparison"] = json!(other.map(|other| self.compare(&other, build)));
        page["others"] = json!(others);
        page
    }
}
