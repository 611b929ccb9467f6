//! One small module for each split rule. Its pieces are in the snapshot beside it, and the real
//! LLVM verifies them.

use kfarm_ir::{UnitId, split};
use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Command, Stdio};

fn verify(piece: &str) {
    let clang = std::env::var("KFARM_TEST_CLANG").unwrap_or_else(|_| "clang-19".into());
    let mut child = Command::new(&clang)
        .args("-cc1 -triple nvptx64-nvidia-cuda -emit-llvm-bc -disable-llvm-passes -o /dev/null -x ir -".split(' '))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap_or_else(|_| panic!("{clang} is missing: run the tests with scripts/test, which installs it"));
    child
        .stdin
        .take()
        .unwrap()
        .write_all(piece.as_bytes())
        .unwrap();
    assert!(child.wait().unwrap().success(), "{piece}");
}

#[test]
fn each_case_splits_as_recorded() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap();
    let cases: Vec<_> = folder
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().unwrap() == "ll")
        .collect();
    assert!(!cases.is_empty());
    for path in cases {
        let split = split(
            &std::fs::read_to_string(&path).unwrap(),
            UnitId(0xabc),
            Default::default(),
        )
        .unwrap();
        let mut record = split
            .whole
            .map(|reason| format!("; whole: {reason}\n"))
            .unwrap_or_default();
        for piece in split.pieces {
            verify(&piece.text);
            let runtime = if piece.without_runtime {
                "without"
            } else {
                "with"
            };
            writeln!(
                record,
                "; piece {runtime} the runtime: {:?}\n{}",
                piece.stand_ins.symbols, piece.text
            )
            .unwrap();
        }
        insta::with_settings!({ snapshot_path => "cases", prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(path.file_stem().unwrap().to_str().unwrap(), record);
        });
    }
}
