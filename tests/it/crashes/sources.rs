//! OpenMP sources that stock clang fails on build through the launcher, and those that it does not
//! are left alone.

use super::own_messages;
use crate::sandbox::Sandbox;
use crate::thorough::cases;
use serde_json::json;

fn is_repaired(name: &str, flags: &str, done: &str, in_ptx: &str) {
    let sandbox = Sandbox::with(&format!("tests/crashes/{name}.cpp"));
    let compile = format!("clang++ $GPU {flags} -fno-crash-diagnostics {name}.cpp");
    assert_ne!(
        sandbox
            .try_run(&format!("LLVM_DISABLE_SYMBOLIZATION=1 {compile} -c"))
            .status,
        0,
        "{compile}"
    );
    sandbox.take_ptx();
    let ran = sandbox.try_run(&format!("kfarm {compile}"));
    let said = own_messages(&ran.stderr);
    let note = format!(": note: kfarm repaired the kernel in 'guilty(int*, int)': {done}");
    assert!(
        ran.status == 0
            && said.lines().count() == 1
            && said.starts_with(name)
            && said.contains(&note),
        "{ran:?}"
    );
    assert!(
        sandbox.take_ptx().iter().any(|ptx| ptx.contains(in_ptx)),
        "{in_ptx}"
    );
}

#[test]
fn an_inlined_alloca_is_hoisted() {
    for level in ["-O0", "-O2"] {
        is_repaired(
            "omp-inlined-fixed-alloca",
            level,
            "moved a stack allocation",
            "__local_depot",
        );
    }
}

#[test]
fn a_vla_keeps_its_restore() {
    for flags in cases(
        ["-O2", "-O0 -fopenmp-cuda-mode"],
        ["-O2 -fopenmp-cuda-mode"],
    ) {
        let in_ptx = if flags == "-O2" {
            "alloca.u64"
        } else {
            "stackrestore.u64"
        };
        is_repaired("omp-vla", flags, "used the PTX stack instructions", in_ptx);
    }
}

#[test]
fn an_atomic_write_keeps_its_ordering() {
    for flags in cases(["-O2 -g"], ["-O0", "-O2"]) {
        is_repaired(
            "omp-atomic-write-seq-cst",
            flags,
            "used the ordered loads",
            "fence.sc.sys; st.release.sys",
        );
    }
}

#[test]
fn a_fence_becomes_ptxs() {
    for flags in cases(["-O0 -g"], ["-O0", "-O2"]) {
        is_repaired("omp-fence", flags, "used PTX fences", "fence.acq_rel.sys;");
    }
}

#[test]
fn a_math_builtin_goes_to_libdevice() {
    for level in ["-O0", "-O2"] {
        is_repaired(
            "omp-builtin-math",
            level,
            "called libdevice's __nv_sin",
            "__internal_trig_reduction",
        );
    }
}

#[test]
fn a_dotted_name_never_reaches_the_backend() {
    let sandbox = Sandbox::with("tests/crashes/omp-func-name-debug.cpp");
    let compile = "clang++ $GPU -O0 -g -c omp-func-name-debug.cpp";
    assert!(
        sandbox
            .try_run(compile)
            .stderr
            .contains("Parsing error near '.")
    );
    sandbox.run(&format!("kfarm {compile}"));
    assert_eq!(sandbox.kernels("omp-func-name-debug.o").len(), 3);
}

#[test]
fn what_compiles_is_left_alone() {
    let sandbox = Sandbox::with("tests/crashes");
    for level in ["-O0", "-O2"] {
        let ran = sandbox.try_run(&format!(
            "compile='kfarm clang++ {level}'
            $compile $GPU -c omp-nested-lambda.cpp omp-escaping-local.cpp omp-template-kernel-two-units.cpp
            $compile $GPU -DSECOND_UNIT omp-template-kernel-two-units.cpp omp-template-kernel-two-units.o"
        ));
        assert_eq!((ran.status, &*ran.stderr), (0, ""));
    }
    assert_eq!(sandbox.stats()["repairs"], json!({}));
}

#[test]
fn a_repair_is_cached_and_is_part_of_the_key() {
    let sandbox = Sandbox::with("tests/crashes/omp-fence.cpp");
    let compile = "kfarm clang++ $GPU -O2 -c omp-fence.cpp";
    let first = sandbox.try_run(compile);
    let object = sandbox.read("omp-fence.o");
    let _ = sandbox.take_ptx();
    let moved = sandbox.try_run(&format!(
        "sed -i '1a// A new line.' omp-fence.cpp; {compile}"
    ));
    assert_eq!(moved.stderr, first.stderr.replace(":8:1:", ":9:1:"));
    assert!(sandbox.take_ptx().is_empty() && sandbox.stats()["pieces_compiled"] == 3);
    sandbox.run(&format!(
        "sed -i 2d omp-fence.cpp; KFARM_DIR=other {compile}"
    ));
    assert!(object == sandbox.read("omp-fence.o"));

    let off = sandbox.try_run(&format!("KFARM_REPAIR=0 {compile}"));
    assert_eq!(off.status, 1);
    insta::assert_snapshot!(off.stderr);
}
