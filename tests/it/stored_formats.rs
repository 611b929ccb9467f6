//! What version 1 of each format holds must open in every later release. The files in `tests/stored` never change.

use crate::sandbox::Sandbox;
use kfarm_cache::{Shelf, Store};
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
    let toolchain = Some(Toolchain { clang: digest("clang"), ptxas: digest("ptxas"), opt: None });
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
    let store = Store::shared(Shelf::in_folder(&sandbox.path("cache")));
    let result = store.result(&action().digest()).await.unwrap();
    assert_eq!((result.millis, result.diagnostics.as_str()), (1500, "warning: kept"));
    assert_eq!(store.blob(result.output.as_ref()).await.unwrap(), "image");
}

#[test]
fn a_kernel_report_can_be_compared_against() {
    let sandbox = Sandbox::with("tests/stored");
    let report = kfarm_launcher::kernels::Report::load(&sandbox.path("kernels-v1.json")).unwrap();
    let kernel = &report.kernels[0];
    assert_eq!(
        (&*kernel.function, kernel.line, kernel.spill_load_bytes, report.kernels.len()),
        ("main", Some(4), Some(0), 2)
    );
}

#[test]
fn statistics_keep_their_counts() {
    let sandbox = Sandbox::with("tests/stored");
    let stored: serde_json::Value = serde_json::from_slice(&sandbox.read("cache/stats-v1.json")).unwrap();
    let shown = sandbox.stats();
    assert!(
        stored["compiles"] == 34 && stored.as_object().unwrap().iter().all(|(field, value)| shown[field] == *value)
    );
}
