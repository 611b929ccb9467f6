//! Checks the slots, the cache, the farm, and whether compilers can be watched.

use super::findings::{Findings, Verdict};
use kfarm_cache::DiskCache;
use kfarm_cache::shared::SharedStore;
use kfarm_process::Slots;
use kfarm_settings::{DIR, Settings};
use kfarm_telemetry::OrLog;
use kfarm_watch::Watch;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn check(settings: &Settings, findings: &mut Findings) {
    if let Some(verdict) = check_slots() {
        findings.add("slots", verdict);
    }
    let runtime = kfarm_process::signals::runtime();
    let Some(runtime) = runtime.or_log("cannot check the cache and the farm") else {
        return;
    };
    findings.add("cache", runtime.block_on(check_cache(settings)));
    for store in settings.shared_stores() {
        findings.add("store", runtime.block_on(check_store(&store)));
    }
    if let Some(url) = &settings.url {
        findings.add("farm", runtime.block_on(check_farm(settings, url)));
    }
    // A shared folder may hang.
    runtime.shutdown_background();
}

async fn check_store(store: &SharedStore) -> Verdict {
    match store.check().await {
        Ok(()) if store.takes_entries() => Verdict::good(&store.name),
        Ok(()) => Verdict::good(format!("{}, read-only", store.name)),
        Err(fault) => Verdict::bad(
            format!("{}: {fault}", store.name),
            "correct KFARM_REMOTE and its credentials, or set KFARM_REMOTE_READ_ONLY=1 if you may only read",
        ),
    }
}

/// The trial build later shows whether an agent has this toolchain.
async fn check_farm(settings: &Settings, url: &str) -> Verdict {
    let connection = match settings.connect(url, false, TIMEOUT).await {
        Ok(connection) => connection,
        Err(fault) => {
            let hint = "correct KFARM_URL and KFARM_TOKEN, or unset KFARM_URL";
            return Verdict::bad(fault, hint);
        }
    };
    let faults = match connection.status().await {
        Ok(status) => status.faults,
        Err(fault) => vec![fault.to_string()],
    };
    if faults.is_empty() {
        return Verdict::good(format!("{} accepts the token", connection.address));
    }
    Verdict::bad(
        faults.join("\n"),
        "tell the farm's operator; until it is mended, builds compile on this machine",
    )
}

fn check_slots() -> Option<Verdict> {
    let stopped = kfarm_process::stopped_launchers(&Slots::default_folder()?);
    let ids: Vec<String> = stopped.iter().map(i32::to_string).collect();
    if ids.is_empty() {
        return None;
    }
    Some(Verdict::warning(
        format!(
            "launchers that are stopped hold slots, so other builds use spare ones: process {}",
            ids.join(", ")
        ),
        "resume that build with `fg`, or end it",
    ))
}

async fn check_cache(settings: &Settings) -> Verdict {
    let hint = format!(
        "set {} to a folder that you can write; until then nothing is reused",
        DIR.name
    );
    let Some(dir) = &settings.dir else {
        return Verdict::warning("there is no home folder", hint);
    };
    if settings.read_only {
        return Verdict::good(format!("{}, read-only", dir.display()));
    }
    match DiskCache::in_folder(dir).check_writable().await {
        Ok(()) => Verdict::good(dir.display()),
        Err(error) => Verdict::warning(format!("cannot write to {}: {error}", dir.display()), hint),
    }
}

pub(super) fn check_watching(settings: &Settings) -> Verdict {
    match Watch::first_working(settings.watch_methods) {
        Some(method) => Verdict::good(format!("compilers are watched through {method}")),
        None => Verdict::warning(
            "compilers cannot be watched, so each compile runs clang's frontends or GCC's preprocessor, and other compilers are not cached",
            "unset KFARM_WATCH, or allow seccomp and ptrace of child processes; KFARM_LOG=debug shows what was refused",
        ),
    }
}
