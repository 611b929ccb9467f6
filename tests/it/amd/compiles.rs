//! A compile for AMD or for LTO optimises heavy kernels in pieces, and joins their bitcode.

use crate::sandbox::Sandbox;

/// Each kernel's registers and scratch, from the notes of the stock link's image.
const FIGURES: &str = "figures() { clang++ $AMD -O3 -shared $1 -o a.so; kfarm kernels a.so | awk '{ $1 = $8 = $9 = \"\"; print }'; }";

#[test]
fn an_edit_optimises_one_piece_and_the_kernels_are_stocks() {
    let sandbox = Sandbox::new();
    let source =
        std::fs::read_to_string(crate::toolchain::repository("benches/workloads/sweeps.cpp"))
            .unwrap();

    sandbox.write("a.cpp", source);
    let printed = sandbox.run(&format!(
        "{FIGURES}; compile() {{ \"$@\" clang++ $AMD -O3 -fPIC -w -c a.cpp; }}
        compile kfarm; sed -i s/1.401/1.5/ a.cpp; KFARM_VERBOSE=1 compile kfarm 2>&1 | grep -o 'compiled . of . pieces'
        mv a.o ours.o; KFARM_DIR=empty compile kfarm; cmp a.o ours.o
        compile; diff <(figures a.o) <(mkdir ours; cd ours; figures ../ours.o); figures a.o | grep -c sweep"
    ));
    assert_eq!(printed, "compiled 1 of 6 pieces\n24\n");
}
