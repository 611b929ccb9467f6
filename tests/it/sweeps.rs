//! What is reused of a file with 24 heavy kernels.

use crate::sandbox::{Sandbox, short_kernel_name};
use std::collections::BTreeMap;

const COMPILE: &str = "kfarm clang++ $GPU -O3 -c sweeps.cpp";

fn kernels_assembled(sandbox: &Sandbox) -> usize {
    sandbox
        .take_ptx()
        .iter()
        .map(|ptx| ptx.matches(".entry ").count())
        .sum()
}

#[test]
fn only_what_changed_reaches_ptxas() {
    let sandbox = Sandbox::with("benches/workloads/sweeps.cpp");
    let source = sandbox.text("sweeps.cpp");
    sandbox.run(&format!("KFARM_SLOTS=1 {COMPILE}"));
    assert_eq!(kernels_assembled(&sandbox), 24);
    let first = sandbox.read("sweeps.o");

    sandbox.write("copy/sweeps.cpp", &source);
    sandbox.run(&format!("cd copy; KFARM_DIR=cold KFARM_SLOTS=5 {COMPILE}"));
    assert_eq!(kernels_assembled(&sandbox), 24);
    assert!(
        sandbox.read("copy/sweeps.o") == first,
        "two cold builds differ"
    );
    sandbox.run(&format!("cd copy; {COMPILE}"));
    assert_eq!(kernels_assembled(&sandbox), 0);
    assert!(
        sandbox.read("copy/sweeps.o") == first,
        "a cached build differs from a cold one"
    );

    sandbox.write(
        "saved.cpp",
        format!("// A new first line, and a new inode.\n{source}"),
    );
    sandbox.run(&format!("mv saved.cpp sweeps.cpp; {COMPILE}"));
    assert_eq!(kernels_assembled(&sandbox), 0);
    assert!(
        sandbox
            .kernels("sweeps.o")
            .concat()
            .iter()
            .any(|kernel| kernel.starts_with("_Z7sweep23"))
    );

    assert_eq!(source.matches("1.407").count(), 1);
    sandbox.write("sweeps.cpp", source.replace("1.407", "1.507"));
    sandbox.run(COMPILE);
    assert!((1..=4).contains(&kernels_assembled(&sandbox)));
}

#[test]
fn no_kernel_needs_more_registers_than_with_stock() {
    let sandbox = Sandbox::with("benches/workloads/sweeps.cpp");
    let [ours, theirs] = ["kfarm", ""].map(|launcher| {
        let report = sandbox.run(&format!(
            "{launcher} clang++ $GPU -O3 -c sweeps.cpp -Xcuda-ptxas -v 2>&1"
        ));
        let usage = kfarm_target::nvptx::ptxas::Ptxas.usage(&report).into_iter();
        usage
            .map(|usage| (short_kernel_name(&usage.name).unwrap(), usage.registers))
            .collect::<BTreeMap<_, _>>()
    });
    assert_eq!((ours.len(), theirs.len()), (24, 24));
    for (kernel, registers) in ours {
        assert!(
            0 < registers && registers <= theirs[&kernel],
            "{kernel}: {registers} against {}",
            theirs[&kernel]
        );
    }
}
