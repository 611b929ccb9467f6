//! What version 1 of each format holds must open in every later release. The files in
//! `tests/stored` never change.

use crate::sandbox::Sandbox;
use kfarm_cache::{Area, DiskCache, Store};
use kfarm_proto::*;

fn action() -> Action {
    let digest = |text: &str| Some(Digest::of(text.as_bytes()));
    let options = DeviceOptions {
        flags: vec!["-O2".into()],
        language: Language::Cxx.into(),
        libdevice: digest("libdevice"),
        runtime: digest("runtime"),
        ptxas_flags: vec!["-c".into()],
        ..DeviceOptions::default()
    };
    let toolchain = Some(Toolchain {
        clang: digest("clang"),
        ptxas: digest("ptxas"),
        ..Toolchain::default()
    });
    Action {
        format: 1,
        toolchain,
        kind: Some(action::Kind::Codegen(Codegen {
            piece: digest("piece"),
            options: Some(options),
            ..Codegen::default()
        })),
    }
}

#[tokio::test]
async fn a_result_is_found_under_its_key() {
    let sandbox = Sandbox::with("tests/stored");
    let store = Store::shared(DiskCache::in_folder(&sandbox.path("cache")));
    let result = store.result(&action().digest()).await.unwrap();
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
    let entry = ManifestEntry {
        facts: digest("facts"),
        identity: digest("identity"),
        object: digest("object"),
        split_debug: digest("dwo"),
        depfiles: vec!["a.o: a.c".into()],
        lists_system_headers: true,
        diagnostics: "warning".into(),
        report: digest("report"),
        kernels: 3,
        pieces: 2,
        millis: 1500,
        ..ManifestEntry::default()
    };
    let memo = DriverMemo {
        stamps: vec![FileFact {
            path: "clang".into(),
            stamp: 7,
            ..FileFact::default()
        }],
        diagnostics: "warning".into(),
        identity: digest("identity"),
        source: "a.c".into(),
        object: "a.o".into(),
        split_debug: "a.dwo".into(),
        depfile: "a.d".into(),
        depfile_targets: vec!["target".into()],
        depfile_is_phony: true,
        lists_system_headers: false,
        ..DriverMemo::default()
    };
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
        facts: digest("facts"),
        object: digest("object"),
        was_hit: true,
        reasons: vec!["a.c changed".into()],
    };
    let frontends = Frontends {
        folder: "/build".into(),
        source: "a.c".into(),
        ..Frontends::default()
    };
    let result = ActionResult {
        output: digest("frontends"),
        ..ActionResult::default()
    };
    holds!(
        Manifests,
        Manifest {
            entries: vec![entry]
        }
    );
    holds!(Drivers, memo);
    holds!(
        Objects,
        ObjectReport {
            frontends: Some(frontends),
            kernels: vec![kernel]
        }
    );
    holds!(Compiles, compile);
    holds!(
        Frontends,
        KnownFrontends {
            results: vec![result],
            takes_files: false
        }
    );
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
    let sandbox = Sandbox::with("tests/stored");
    let stored: serde_json::Value =
        serde_json::from_slice(&sandbox.read("cache/stats-v1.json")).unwrap();
    let shown = sandbox.stats();
    assert!(
        stored["compiles"] == 34
            && stored
                .as_object()
                .unwrap()
                .iter()
                .all(|(field, value)| shown[field] == *value)
    );
}

#[tokio::test]
async fn facts_that_the_first_release_inferred_are_never_a_hit() {
    let folder = std::path::Path::new("/");
    for is_observed in [false, true] {
        let snapshot = kfarm_inputs::InputSnapshot::from(Facts {
            is_observed,
            ..Facts::default()
        });
        assert_eq!(snapshot.holds(folder, None).await, is_observed);
    }
}
