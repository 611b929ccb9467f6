//! Pieces use the floating-point instructions that stock does, in every mode.

use crate::sandbox::Sandbox;
use crate::thorough::cases;
use std::collections::BTreeSet;

/// For each function, the kinds of instruction that compute with floats, modifiers included. Counts
/// may differ from stock's, since the optimiser may copy a loop in one module and not in the other.
fn instructions(pieces: Vec<String>) -> BTreeSet<BTreeSet<String>> {
    let computes = |opcode: &&str| {
        let moves_data = ["ld.", "st.", "mov.", "."]
            .iter()
            .any(|start| opcode.starts_with(start));
        (opcode.contains(".f32") || opcode.contains(".f64")) && !moves_data
    };
    let kinds = |function: &str| -> BTreeSet<String> {
        function
            .lines()
            .filter_map(|line| line.split_whitespace().next())
            .filter(computes)
            .map(str::to_owned)
            .collect()
    };
    pieces
        .iter()
        .flat_map(|ptx| ptx.split("\n}"))
        .map(kinds)
        .filter(|kinds| !kinds.is_empty())
        .collect()
}

#[test]
fn every_mode_gives_stocks_instructions() {
    let sandbox = Sandbox::with("tests/inputs/floating-point.cpp");
    let compare = |flags: &str| {
        let [ours, theirs] = ["kfarm", ""].map(|launcher| {
            sandbox.run(&format!(
                "{launcher} clang++ $GPU {flags} -DMODE=parallel -c floating-point.cpp"
            ));
            instructions(sandbox.take_ptx())
        });
        assert_eq!(ours, theirs, "{flags}");
        ours
    };
    let modes = [
        "-ffp-contract=off",
        "-ffp-contract=on",
        "-ffp-contract=fast",
        "-ffast-math",
    ];
    let mut found: Vec<_> = modes
        .iter()
        .map(|mode| compare(&format!("-O2 {mode}")))
        .collect();
    found.dedup();
    assert_eq!(
        found.len(),
        modes.len(),
        "the input must tell the modes apart"
    );
    for flags in cases(
        ["-O3 -ffast-math -ffp-contract=off"],
        [
            "-O3 -ffp-contract=fast-honor-pragmas",
            "-O0 -ffp-contract=fast",
        ],
    ) {
        compare(flags);
    }
}

/// Where execution modes differ, stock cannot fold the runtime's tests of the mode, and hoists less
/// out of a loop than it does for the same kernel alone. `-ffast-math` lets that change the
/// arithmetic.
#[test]
fn beside_kernels_of_another_mode_a_kernel_gets_stocks_instructions() {
    let sandbox = Sandbox::with("tests/inputs/floating-point.cpp");
    for flags in ["-ffp-contract=fast", "-ffast-math"] {
        let [ours, theirs] = ["kfarm", ""].map(|launcher| {
            sandbox.run(&format!(
                "{launcher} clang++ $GPU -O2 {flags} -DMODE= -c floating-point.cpp"
            ));
            instructions(sandbox.take_ptx())
        });
        assert_eq!(ours, theirs, "{flags}");
    }
}
