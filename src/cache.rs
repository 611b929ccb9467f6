//! `kfarm stats`, `kfarm explain` and `kfarm gc`

use crate::output::Form;
use crate::output::{Outcome, print};
use kfarm_cache::{Amount, DiskCache};
use kfarm_commands::explain::Explanation;
use kfarm_commands::stats::Report;
use kfarm_settings::Settings;
use kfarm_telemetry::stats;
use std::io;
use std::path::{Path, PathBuf};

pub fn folder(settings: &Settings) -> Outcome<&Path> {
    Ok(settings
        .dir
        .as_deref()
        .ok_or("there is no cache folder\nkfarm: hint: set KFARM_DIR")?)
}

fn writable(settings: &Settings) -> Outcome<&Path> {
    if settings.read_only {
        return Err("the cache is read-only\nkfarm: hint: unset KFARM_READ_ONLY".into());
    }
    folder(settings)
}

pub async fn show_stats(settings: Settings, form: Form, reset: bool) -> Outcome {
    let dir = folder(&settings)?;
    let place = dir.display();
    if reset {
        stats::reset(writable(&settings)?)
            .map_err(|error| format!("cannot write the statistics in {place}: {error}"))?;
    }
    let hint = "kfarm: hint: `kfarm stats --reset` starts them afresh";
    let stats = stats::load(dir)
        .map_err(|error| format!("cannot read the statistics in {place}: {error}\n{hint}"))?;
    let held = DiskCache::read_only(dir).measure().await;
    let held = held.map_err(|error| format!("cannot measure the cache in {place}: {error}"))?;
    form.show(&Report::new(stats, held, settings.max_size));
    Ok(())
}

pub async fn explain(settings: Settings, object: PathBuf, form: Form) -> Outcome {
    let cache = DiskCache::read_only(folder(&settings)?);
    let Some(explanation) = Explanation::of(&cache, &object).await else {
        let hint = "kfarm: hint: name an object that kfarm compiled. \
            `kfarm stats` lists the compiles that fell back";
        return Err(format!("the cache knows no compile of {}\n{hint}", object.display()).into());
    };
    form.show(&explanation);
    Ok(())
}

/// Returns what the cache held, before and after.
async fn shrink(dir: &Path, limit: Amount) -> io::Result<[Amount; 2]> {
    let cache = DiskCache::in_folder(dir);
    Ok([
        cache.evict(Amount::UNLIMITED).await?,
        cache.evict(limit).await?,
    ])
}

fn mebibytes(amount: Amount) -> f64 {
    amount.bytes as f64 / f64::from(1 << 20)
}

pub async fn collect_garbage(settings: Settings, max_size: Option<u64>, all: bool) -> Outcome {
    kfarm_process::sweep_scratch_folders();
    let dir = writable(&settings)?;
    let place = dir.display();
    let limit = if all {
        Amount::default()
    } else {
        settings.capacity(max_size.unwrap_or(settings.max_size))
    };
    let [before, held] = shrink(dir, limit)
        .await
        .map_err(|error| format!("cannot clean {place}: {error}"))?;
    print(format_args!(
        "freed {:.1} MiB, and {place} now holds {:.1} MiB in {} files\n",
        mebibytes(before - held),
        mebibytes(held),
        held.files
    ));
    Ok(())
}
