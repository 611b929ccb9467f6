//! What each release stored must open in every later one. The files in `tests/stored` never change. Its own
//! are the first release's, and those of the second are in `second/`.

use crate::sandbox::Sandbox;
use kfarm_cache::{Area, DiskCache, Store};
use kfarm_proto::*;

#[tokio::test]
async fn a_result_is_found_under_its_key() {
    let sandbox = Sandbox::with("tests/stored");
    let store = Store::shared(DiskCache::in_folder(&sandbox.path("cache")));
    let name = "e60a099f1f6e10b423f3439b573cd36f5ba4a5801b936ed4e16f77fe495d011c";
    let hash = (0..64)
        .step_by(2)
        .map(|at| u8::from_str_radix(&name[at..at + 2], 16).unwrap());
    let result = store
        .result(&Digest {
            hash: hash.collect(),
            size: 209,
        })
        .await
        .unwrap();
    assert_eq!(
        (result.millis, result.diagnostics.as_str()),
        (1500, "warning: kept")
    );
    assert_eq!(store.blob(result.output.as_ref()).await.unwrap(), "image");
}

/// Each field has a value of its own, so that one whose number changes is seen.
#[tokio::test]
async fn every_kind_of_record_opens_whole() {
    let sandbox = Sandbox::with("tests/stored");
    let cache = DiskCache::in_folder(&sandbox.path("cache"));
    let key = Digest::of(b"key");
    let digest = |text: &str| Some(Digest::of(text.as_bytes()));
    macro_rules! holds {
        ($area:ident, $record:expr) => {
            assert_eq!(cache.read_record(Area::$area, &key).await, Some($record));
        };
    }
    let kernel = KernelReport {
        usage: Some(KernelUsage {
            name: "kernel".into(),
            registers: 21,
            ..KernelUsage::default()
        }),
        architecture: "sm_80".into(),
        file: "a.c".into(),
        millis: 300,
        piece_kernels: 2,
        repairs: vec!["fence".into()],
        ..KernelReport::default()
    };
    let compile = LastCompile {
        identity: digest("identity"),
        result: None,
        object: digest("object"),
        was_hit: true,
        reasons: vec!["a.c changed".into()],
        ..LastCompile::default()
    };
    let frontends = Frontends {
        folder: "/build".into(),
        source: "a.c".into(),
        ..Frontends::default()
    };
    holds!(
        Objects,
        ObjectReport {
            frontends: Some(frontends),
            kernels: vec![kernel]
        }
    );
    holds!(Compiles, compile);
    holds!(
        Tables,
        LastTable {
            table: "table".into(),
            device: 1,
            inode: 2,
            lines: vec![3]
        }
    );
    holds!(Tools, Digest::of(b"clang"));
}

#[test]
fn a_kernel_report_can_be_compared_against() {
    let sandbox = Sandbox::with("tests/stored");
    let report = kfarm_commands::kernels::Report::load(&sandbox.path("kernels-v1.json")).unwrap();
    let kernel = &report.kernels[0];
    assert_eq!(
        (
            &*kernel.function,
            kernel.line,
            kernel.spill_load_bytes,
            report.kernels.len()
        ),
        ("main", Some(4), Some(0), 2)
    );
}

#[test]
fn statistics_keep_their_counts() {
    for folder in ["tests/stored", "tests/stored/second"] {
        let sandbox = Sandbox::with(folder);
        let stored: serde_json::Value =
            serde_json::from_slice(&sandbox.read("cache/stats-v1.json")).unwrap();
        let shown = sandbox.stats();
        assert!(stored["compiles"].as_u64() > Some(0));
        for (field, value) in stored.as_object().unwrap() {
            assert_eq!(shown[field], *value, "{field} in {folder}");
        }
    }
}

#[test]
fn results_whose_keys_have_changed_are_still_evicted() {
    for folder in ["tests/stored", "tests/stored/second"] {
        let sandbox = Sandbox::with(folder);
        assert!(!sandbox.files("cache/v1/drivers").is_empty());
        sandbox.run("kfarm gc --all");
        assert!(sandbox.files("cache/v1").is_empty(), "{folder}");
    }
}

#[test]
fn the_second_releases_batch_history_and_baseline_open() {
    let sandbox = Sandbox::with("tests/stored/second");
    let batch = sandbox.run("kfarm batch status $(ls cache/batches/v1) --json");
    assert!(batch.contains("kernel.c"), "{batch}");
    let trace = sandbox
        .run("kfarm trace export --format perfetto $(basename cache/history/v1/*.jsonl .jsonl)");
    assert!(
        trace.contains("kernel.c") && trace.contains("ptxas"),
        "{trace}"
    );
    let report = kfarm_commands::kernels::Report::load(&sandbox.path("kernels-v1.json")).unwrap();
    assert_eq!(report.kernels[0].function, "twice");
}
