//! Each release of clang with each of CUDA, as far as a device runtime can be had. `docs/setup.md`
//! has the table.

use crate::sandbox::{Sandbox, short_kernel_name};
use crate::toolchain::{cuda, environment, unpacked};
use std::path::PathBuf;

fn on_a_gpu(release: u32, cuda: PathBuf) {
    let sandbox = Sandbox::with("tests/programs/shared-globals");
    sandbox.run(&format!(
        "cp {} fence.cc",
        crate::toolchain::repository("tests/crashes/omp-fence.cpp").display()
    ));
    let build = format!(
        "$CXX -O2 -fopenmp --offload-arch=sm_80 --cuda-path={}",
        cuda.display()
    );
    sandbox.run(&format!(
        "{} kfarm {build} *.cpp; kfarm verify -- {build} -c main.cpp; kfarm {build} fence.cc -o fence",
        environment(release)
    ));
    sandbox.write("none.cc", "#include <vector>\nint none;");
    sandbox.run(&format!(
        "{} kfarm verify -- {build} -c none.cc",
        environment(release)
    ));
    assert!(
        sandbox.stats()["repairs"]["fence"] == 1
            && sandbox.stats()["whole_modules"] == serde_json::json!({})
    );
    assert_eq!(sandbox.run("kfarm kernels fence").lines().count(), 4);
}

fn on_the_cpu(release: u32) {
    for name in [
        "across-files",
        "function-pointer",
        "header-kernels",
        "shared-globals",
    ] {
        let sandbox = Sandbox::with("tests/programs");
        sandbox.run(&format!(
            "{} kfarm $CXX $CPU -O2 {name}/*.cpp; ./a.out",
            environment(release)
        ));
        assert!(
            sandbox.stats()["pieces"].as_u64() > sandbox.stats()["compiles"].as_u64(),
            "{name}"
        );
    }
}

macro_rules! releases {
    ($($name:ident: $check:expr;)*) => {$(
        #[test]
        fn $name() {
            $check
        }
    )*};
}

releases! {
    clang_15_with_cuda_12: on_a_gpu(15, cuda());
    clang_16_with_cuda_13: on_a_gpu(16, unpacked("cuda-13"));
    clang_19_with_cuda_12: on_a_gpu(19, cuda());
    clang_19_with_cuda_13: on_a_gpu(19, unpacked("cuda-13"));
    clang_15_on_the_cpu: on_the_cpu(15);
    clang_16_on_the_cpu: on_the_cpu(16);
    clang_22_on_the_cpu: on_the_cpu(22);
    clang_20_for_both_vendors: for_both_vendors(20);
    clang_21_for_both_vendors: for_both_vendors(21);
    clang_22_for_both_vendors: for_both_vendors(22);
    clang_23_for_both_vendors: for_both_vendors(23);
}

/// A compile and a link for each vendor, with and without LTO. Only 20 to 22 have a libomptarget to
/// run with.
fn for_both_vendors(release: u32) {
    let sandbox = Sandbox::with("tests/programs/shared-globals");
    let run = |script: &str| sandbox.run(&format!("{} {script}", environment(release)));
    for lto in ["", "-foffload-lto"] {
        run(&format!(
            "kfarm $CXX $SIM $AMD -O2 {lto} -c main.cpp; kfarm $CXX $SIM $AMD -O2 {lto} main.o"
        ));
        if release < 23 {
            assert_eq!(run("simulate ./a.out"), "222 2\n");
        }
        assert_eq!(run("kfarm kernels a.out").lines().count(), 5);
    }
    let stats = sandbox.stats();
    assert!(
        stats["lto_links"] == 3 && stats["pieces"].as_u64() >= Some(12),
        "{stats}"
    );
    assert_eq!(stats["whole_modules"], serde_json::json!({}));

    let report = run(
        "$CXX $SIM $AMD -O2 -foffload-lto -c main.cpp; kfarm verify -- $CXX $SIM $AMD -O2 main.o",
    );
    assert!(
        report.starts_with("ok    4 kernels\n") && !report.contains("warn"),
        "{report}"
    );
}

#[test]
fn clang_21_is_repaired_and_blamed_with_and_without_lto() {
    let sandbox = Sandbox::with("tests/crashes");
    for words in [
        "-O2 omp-builtin-math.cpp",
        "-O0 -foffload-lto omp-builtin-math.cpp",
    ] {
        let build = format!("$CXX $SIM {words}");
        let stock = sandbox.try_run(&format!(
            "{} LLVM_DISABLE_SYMBOLIZATION=1 {build}",
            environment(21)
        ));
        let ours = sandbox.try_run(&format!(
            "{} kfarm {build}; simulate ./a.out",
            environment(21)
        ));
        assert!(
            stock.status != 0 && ours.status == 0,
            "{words}: {stock:?} {ours:?}"
        );
    }
    assert_eq!(
        sandbox.stats()["repairs"],
        serde_json::json!({ "math-intrinsic": 2 })
    );

    let source = "omp-self-referential-global.cpp";
    let blamed = sandbox.try_run(&format!(
        "{} kfarm $CXX $SIM -O2 -foffload-lto {source}",
        environment(21)
    ));
    assert!(
        blamed.stderr.starts_with(&format!("{source}:5:1: error: ")),
        "{blamed:?}"
    );
}

#[test]
fn clang_21_links_without_optimisation_and_reuses_a_device_link() {
    let sandbox = Sandbox::with("tests/programs/across-files");
    let log = sandbox.try_run(&format!(
        "{} kfarm $CXX $SIM -g -foffload-lto *.cpp; simulate ./a.out
        kfarm $CXX $SIM -c *.cpp; kfarm $CXX $SIM *.o; KFARM_LOG=debug kfarm $CXX $SIM *.o; simulate ./a.out",
        environment(21)
    ));
    assert!(
        log.status == 0 && log.stderr.contains("the device link's look-up has a hit"),
        "{log:?}"
    );
}

#[test]
fn a_flag_that_kfarm_does_not_know_keeps_the_cache_and_is_named_by_the_doctor() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let flags = "$BARE_GPU -Xclang -fcf-runtime-abi=objc";
    sandbox.run(&format!(
        "sleep 0.1; for round in 1 2; do KFARM_STRICT=0 kfarm clang {flags} -c two-kernels.c; done"
    ));
    let log = sandbox.try_run(&format!(
        "KFARM_STRICT=0 KFARM_LOG=debug kfarm clang {flags} -c two-kernels.c"
    ));
    assert!(
        log.status == 0 && !log.stderr.contains("running the"),
        "{log:?}"
    );
    let doctor = sandbox.try_run(&format!("kfarm doctor clang {flags}"));
    assert!(
        doctor.stdout.contains("`-fcf-runtime-abi=objc`") && doctor.stdout.contains("cached whole"),
        "{doctor:?}"
    );
}

/// Stands in for the device runtime, so that the kernels need nothing else.
const RUNTIME: &str = "#pragma omp begin declare target device_type(nohost)
int __kmpc_target_init(void *kernel, void *launch) { return -1; }
void __kmpc_target_deinit(void) {}
int __kmpc_get_hardware_thread_id_in_block(void) { return 0; }
#pragma omp end declare target
";

/// From sm_100 on, a cubin has a second symbol table, and nvlink takes its names from that one.
#[test]
fn blackwell_kernels_keep_their_names_through_nvlink() {
    let sandbox = crate::link_inputs::two_files();
    sandbox.write("runtime.c", RUNTIME);
    let cuda = unpacked("cuda-13");
    let build = format!("$CXX -O2 -fopenmp -nogpulib --cuda-path={}", cuda.display());
    for (architecture, flags) in [("sm_100", ""), ("sm_120", "-g")] {
        let build = format!("{build} --offload-arch={architecture} {flags}");
        let report = sandbox.run(&format!(
            "{} {build} -x c -c runtime.c; kfarm {build} -x c -c main.c work.c; kfarm verify -- {build} -x c -c work.c
            kfarm {build} -r main.o work.o runtime.o -nostdlib -o app.o; kfarm verify app.o",
            environment(22)
        ));
        assert!(
            report.ends_with(&format!(
                "ok    4 kernels and variables in the linked {architecture} image\n"
            )),
            "{report}"
        );
        sandbox.run(&format!(
            "clang-offload-packager app.o --image=file=app.cubin,arch={architecture}"
        ));
        let kernels = kfarm_image::resources(&sandbox.read("app.cubin"))
            .unwrap()
            .kernels;
        let mut names: Vec<_> = kernels
            .iter()
            .filter_map(|kernel| short_kernel_name(&kernel.name))
            .collect();
        names.sort();
        assert_eq!(names, ["main_l4", "work_l6", "work_l8"]);
    }
}
