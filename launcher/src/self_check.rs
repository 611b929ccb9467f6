//! Compares a hit with the same work done afresh, for the share of commands that `KFARM_CHECK` gives.

use crate::console::{FAILURE, show};
use bstr::ByteSlice;
use kfarm_compiler::{depfile, nvcc};
use kfarm_process::{Invocation, Spool};
use kfarm_proto::Digest;
use kfarm_settings::Settings;
use kfarm_telemetry::OrLog;
use kfarm_telemetry::stats::Stats;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use tracing::debug;

/// The outputs of some work, by name. Work that failed has none.
pub(crate) type Outputs = BTreeMap<PathBuf, Spool>;

/// The waits before the further runs that tell whether an output varies by itself. The last is for one
/// that holds the time in seconds.
const WAITS: [Duration; 3] = [Duration::ZERO, Duration::ZERO, Duration::from_millis(1100)];

struct Difference {
    name: PathBuf,
    cached: Option<Spool>,
    fresh: Option<Spool>,
}

pub(crate) struct SelfCheck {
    /// The command's hits are to be checked.
    pub is_on: bool,
    has_checked: Cell<bool>,
    differences: RefCell<Vec<Difference>>,
}

/// What counts of an output.
fn digests(output: &Spool) -> Vec<Digest> {
    let parts = output.parts().map_while(Result::ok).map(|mut part| {
        nvcc::hide_process_ids(&mut part);
        // The lengths of its paths decide where a depfile's lines are broken.
        if depfile::is_depfile(&part) {
            part = part.replace(" \\\n", "");
        }
        Digest::of(&part)
    });
    parts.collect()
}

fn agree(name: &Path, first: &Outputs, second: &Outputs) -> bool {
    first.get(name).map(digests) == second.get(name).map(digests)
}

impl SelfCheck {
    pub fn new(settings: &Settings) -> Self {
        Self {
            is_on: settings.writes_outputs() && fastrand::f64() < settings.check,
            has_checked: Cell::default(),
            differences: RefCell::default(),
        }
    }

    /// Returns whether the hit is wrong. `again` does the work once more. A check that finds nothing is counted
    /// only if `counts` says so.
    pub async fn finds_wrong(
        &self,
        cached: &Outputs,
        fresh: &Outputs,
        again: impl AsyncFn() -> Outputs,
        counts: bool,
    ) -> bool {
        let mut names: BTreeSet<&PathBuf> = cached.keys().chain(fresh.keys()).collect();
        names.retain(|name| !agree(name, cached, fresh));
        for wait in WAITS {
            if names.is_empty() {
                break;
            }
            debug!("doing the work again, since {names:?} may vary from run to run");
            tokio::time::sleep(wait).await;
            let other = again().await;
            names.retain(|name| agree(name, &other, fresh));
        }
        debug!("the check of a hit found {} wrong outputs", names.len());
        self.has_checked
            .update(|before| before || counts || !names.is_empty());
        self.differences
            .borrow_mut()
            .extend(names.iter().map(|&name| Difference {
                name: name.clone(),
                cached: cached.get(name).cloned(),
                fresh: fresh.get(name).cloned(),
            }));
        !names.is_empty()
    }

    /// What the command adds to the statistics, if it had a hit to check.
    pub fn counts(&self) -> Option<Stats> {
        self.has_checked.get().then(|| Stats {
            checked_hits: 1,
            wrong_hits: (!self.differences.borrow().is_empty()).into(),
            ..Stats::default()
        })
    }

    /// Tells the user of any wrong hit, and returns the command's exit status.
    pub fn report(&self, settings: &Settings, command: &Invocation, status: u8) -> u8 {
        let differences = self.differences.borrow();
        let Some(first) = differences.first() else {
            return status;
        };
        let severity = if settings.strict { "error" } else { "warning" };
        let name = first.name.display();
        show(format!(
            "kfarm: {severity}: the cache had a wrong {name}, and no longer has it, for: {command}\n"
        ));
        if let Some(folder) =
            keep(settings, command, &differences).or_log("cannot keep the outputs")
        {
            let folder = folder.display();
            show(format!(
                "kfarm: hint: the build has the fresh output; please report this, with both outputs in {folder}\n"
            ));
        }
        if settings.strict {
            status.max(FAILURE)
        } else {
            status
        }
    }
}

/// Returns a new folder that has the command, and both forms of each output.
fn keep(
    settings: &Settings,
    command: &Invocation,
    differences: &[Difference],
) -> io::Result<PathBuf> {
    let parent = match settings.writable_dir() {
        Some(dir) => dir.join("wrong-hits"),
        None => std::env::temp_dir(),
    };
    kfarm_telemetry::shared_folder::make(&parent)?;
    let time = humantime::format_rfc3339_seconds(SystemTime::now());
    let folder = tempfile::Builder::new()
        .prefix(&format!("{time}-"))
        .tempdir_in(parent)?
        .keep();
    let working = std::env::current_dir()?;
    fs_err::write(
        folder.join("command"),
        format!("# in {working:?}\n{command}\n"),
    )?;
    for (number, difference) in differences.iter().enumerate() {
        let name = difference.name.file_name().unwrap_or_default().display();
        for (side, contents) in [("cached", &difference.cached), ("fresh", &difference.fresh)] {
            if let Some(contents) = contents {
                contents.copy_to(&mut fs_err::File::create(
                    folder.join(format!("{number}-{side}-{name}")),
                )?)?;
            }
        }
    }
    Ok(folder)
}
