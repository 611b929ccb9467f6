//! Pieces use the floating-point instructions that stock does, in every mode.

use crate::sandbox::Sandbox;
use std::collections::BTreeMap;

/// How often each instruction that computes with floats occurs, modifiers included.
fn instructions(pieces: Vec<String>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for opcode in pieces.iter().flat_map(|ptx| ptx.lines()).filter_map(|line| line.split_whitespace().next()) {
        let moves_data = ["ld.", "st.", "mov.", "."].iter().any(|start| opcode.starts_with(start));
        if (opcode.contains(".f32") || opcode.contains(".f64")) && !moves_data {
            *counts.entry(opcode.to_owned()).or_default() += 1;
        }
    }
    counts
}

#[test]
fn every_mode_gives_stocks_instructions() {
    let sandbox = Sandbox::with("tests/inputs/floating-point.cpp");
    let compare = |flags: &str| {
        let [ours, theirs] = ["kfarm", ""].map(|launcher| {
            sandbox.run(&format!("{launcher} clang++ $GPU {flags} -c floating-point.cpp"));
            instructions(sandbox.take_ptx())
        });
        assert_eq!(ours, theirs, "{flags}");
        ours
    };
    let modes = ["-ffp-contract=off", "-ffp-contract=on", "-ffp-contract=fast", "-ffast-math"];
    let mut found: Vec<_> = modes.iter().map(|mode| compare(&format!("-O2 {mode}"))).collect();
    found.dedup();
    assert_eq!(found.len(), modes.len(), "the input must tell the modes apart");
    for flags in ["-O3 -ffp-contract=fast-honor-pragmas", "-O3 -ffast-math -ffp-contract=off", "-O0 -ffp-contract=fast"]
    {
        compare(flags);
    }
}
