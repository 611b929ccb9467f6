//! `kfarm stats`, `kfarm explain` and `kfarm gc`

use crate::{Outcome, print};
use kfarm_launcher::{Explanation, Settings, stats};
use std::path::{Path, PathBuf};

pub fn folder(settings: &Settings) -> Outcome<&Path> {
    Ok(settings.dir.as_deref().ok_or("there is no cache folder\nkfarm: hint: set KFARM_DIR")?)
}

fn writable(settings: &Settings) -> Outcome<&Path> {
    if settings.read_only {
        Err("the cache is read-only\nkfarm: hint: unset KFARM_READ_ONLY".into())
    } else {
        folder(settings)
    }
}

pub fn show_stats(settings: &Settings, json: bool, reset: bool) -> Outcome {
    let dir = folder(settings)?;
    let place = dir.display();
    if reset {
        stats::reset(writable(settings)?)
            .map_err(|error| format!("cannot write the statistics in {place}: {error}"))?;
    }
    let hint = "kfarm: hint: `kfarm stats --reset` starts them afresh";
    let stats = stats::load(dir).map_err(|error| format!("cannot read the statistics in {place}: {error}\n{hint}"))?;
    print(if json { serde_json::to_string_pretty(&stats)? + "\n" } else { stats.to_string() });
    Ok(())
}

pub async fn explain(settings: Settings, object: PathBuf, json: bool) -> Outcome {
    let cache = kfarm_cache::DiskCache::read_only(folder(&settings)?);
    let hint = "kfarm: hint: name an object that kfarm compiled. `kfarm stats` lists the compiles that fell back";
    let explanation = Explanation::of(&cache, &object).await;
    let explanation =
        explanation.ok_or_else(|| format!("the cache knows no compile of {}\n{hint}", object.display()))?;
    print(if json { serde_json::to_string_pretty(&explanation)? + "\n" } else { explanation.to_string() });
    Ok(())
}

pub async fn collect_garbage(settings: Settings, max_size: Option<u64>, all: bool) -> Outcome {
    let dir = writable(&settings)?;
    let cache = kfarm_cache::DiskCache::in_folder(dir);
    let failed = |error| format!("cannot clean {}: {error}", dir.display());
    let limit = if all { 0 } else { max_size.unwrap_or(settings.max_size) };
    let before = cache.evict(u64::MAX).await.map_err(failed)?;
    let after = cache.evict(limit).await.map_err(failed)?;
    let [freed, held] = [before.saturating_sub(after), after].map(|bytes| bytes as f64 / f64::from(1 << 20));
    print(format_args!("freed {freed:.1} MiB, and {} now holds {held:.1} MiB\n", dir.display()));
    Ok(())
}
