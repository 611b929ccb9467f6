//! Device LTO is split and cached at the link.

use crate::sandbox::Sandbox;
use crate::thorough::cases;
use serde_json::{Value, json};

fn kernels(sandbox: &Sandbox, program: &str) -> Vec<Value> {
    let report: Value =
        serde_json::from_str(&sandbox.run(&format!("kfarm kernels --json {program}"))).unwrap();
    let mut kernels = report["kernels"].as_array().unwrap().clone();
    kernels.sort_by_key(|kernel| (kernel["function"].to_string(), kernel["line"].as_u64()));
    kernels
}

#[test]
fn a_relink_compiles_the_edited_kernels_piece_and_matches_stock() {
    let sandbox = Sandbox::with("benches/workloads/sweeps.cpp");
    let build = "clang++ $GPU -O3 -foffload-lto -fPIC -shared";
    sandbox.run(&format!(
        "kfarm {build} -w -c sweeps.cpp; kfarm {build} sweeps.o -o ours; {build} sweeps.o -o theirs"
    ));
    let figures = |program| -> Vec<Value> {
        kernels(&sandbox, program)
            .iter()
            .map(|at| json!([at["name"], at["registers"], at["stack_bytes"]]))
            .collect()
    };
    assert!(figures("ours").len() == 24 && kernels(&sandbox, "ours")[0]["file"] == "sweeps.cpp");
    assert_eq!(figures("ours"), figures("theirs"));

    sandbox.take_ptx();
    sandbox.run(&format!(
        "sed -i s/1.423/1.4231/ sweeps.cpp; kfarm {build} -w -c sweeps.cpp; kfarm {build} sweeps.o -o ours"
    ));
    assert!((1..=4).contains(&sandbox.take_ptx().concat().matches(".entry").count()));
}

#[test]
fn the_programs_still_check_themselves_on_the_cpu() {
    for name in cases(
        ["across-files", "same-names", "static-constructors"],
        [
            "virtual-call",
            "link-variable",
            "constructor",
            "function-pointer",
            "header-kernels",
            "shared-globals",
            "weak-override",
            "call-back",
        ],
    ) {
        let sandbox = Sandbox::with("tests/programs");
        let clang = if sandbox.path(name).join("main.c").exists() {
            "clang"
        } else {
            "clang++"
        };
        sandbox.run(&format!(
            "kfarm {clang} $CPU -O2 -foffload-lto $(find {name} -name '*.c*'); ./a.out"
        ));
        assert_eq!(sandbox.stats()["lto_links"], 1, "{name}");
    }
}

const ORDERED: &str = "void publish(int *a) {
#pragma omp target teams distribute parallel for map(a[:8])
  for (int i = 0; i < 8; ++i) {
#pragma omp atomic write seq_cst
    a[i] = i;
    __atomic_thread_fence(__ATOMIC_RELEASE);
  }
}
int main(void) { int a[8]; publish(a); }
";

#[test]
fn an_atomic_store_and_a_fence_build_without_optimisation() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", ORDERED);
    let build = "clang $GPU -O0 -foffload-lto a.c";
    assert!(
        sandbox
            .try_run(&format!("LLVM_DISABLE_SYMBOLIZATION=1 {build}"))
            .stderr
            .contains("Cannot select")
    );
    let ran = sandbox.try_run(&format!("kfarm {build}"));
    assert!(
        ran.status == 0
            && ran
                .stderr
                .contains("a.c:2:1: note: kfarm repaired the kernel in 'publish': "),
        "{ran:?}"
    );
    assert_eq!(
        kernels(&sandbox, "a.out")[0]["repairs"],
        json!(["fence", "ordered-access"])
    );

    let blamed = sandbox.try_run(&format!("KFARM_REPAIR=0 kfarm {build}"));
    assert!(
        blamed.status == 1
            && blamed
                .stderr
                .contains("a.c:2:1: note: in the kernel in 'publish'"),
        "{blamed:?}"
    );
}

#[test]
fn archives_settings_host_lto_and_two_gpus_are_followed() {
    let sandbox = Sandbox::with("tests/programs/across-files");
    sandbox.run("mkdir lib; for file in *.cpp; do [ $file = main.cpp ] || mv $file lib; done");
    for flags in [
        "--offload-arch=sm_75 -fopenmp-target-debug=3",
        "-flto -fuse-ld=lld",
    ] {
        let build = format!("clang++ $GPU -w -I. -O2 -foffload-lto {flags}");
        sandbox.run(&format!(
            "rm -f *.o lib/*.a; kfarm {build} -c lib/*.cpp; llvm-ar rc lib/liball.a *.o; kfarm {build} -c main.cpp
            kfarm {build} main.o -L lib -lall -o ours; {build} main.o -L lib -lall -o theirs"
        ));
        let names = |program| {
            kernels(&sandbox, program)
                .iter()
                .map(|at| at["name"].clone())
                .collect::<Vec<_>>()
        };
        assert!(
            !names("ours").is_empty() && names("ours") == names("theirs"),
            "{flags}"
        );
        let ptx = sandbox.take_ptx();
        assert_eq!(
            ptx.iter()
                .any(|piece| piece.contains("__omp_rtl_debug_kind = 3")),
            flags.contains("debug")
        );
    }
    assert_eq!(sandbox.stats()["lto_links"], 3);
}

#[test]
fn a_mix_with_other_device_code_is_left_to_stock() {
    let sandbox = Sandbox::with("tests/programs/across-files");
    sandbox.run(
        "for file in *.cpp; do kfarm clang++ $GPU -O2 -c $file; done; kfarm clang++ $GPU -O2 -foffload-lto -c main.cpp",
    );
    let link = "kfarm clang++ $GPU -O2 -foffload-lto *.o";
    assert!(
        sandbox
            .try_run(link)
            .stderr
            .contains("some device code was compiled without -foffload-lto")
    );
    sandbox.run(&format!("KFARM_STRICT=0 {link}"));
    assert!(
        sandbox.stats()["fallbacks"] == json!({ "lto": 1 })
            && !kernels(&sandbox, "a.out").is_empty()
    );
}

#[test]
fn an_undefined_symbol_has_its_line() {
    let sandbox = Sandbox::with("tests/crashes/omp-host-only-call.cpp");
    let ran = sandbox.try_run("kfarm clang++ $GPU -O2 -foffload-lto omp-host-only-call.cpp");
    assert!(
        ran.status == 1
            && ran
                .stderr
                .contains("omp-host-only-call.cpp:4:54: error: 'label_length"),
        "{ran:?}"
    );
}
