//! Each release of clang with each of CUDA, as far as a device runtime can be had. `docs/setup.md`
//! has the table.

use crate::sandbox::{Sandbox, short_kernel_name};
use crate::toolchain::{cuda, llvm_prefix, unpacked};
use std::path::PathBuf;

/// Sets `$CXX` and the library paths.
fn environment(release: u32) -> String {
    let clang = llvm_prefix(release).join("bin/clang++");
    if release == 19 {
        return format!("CXX='{} -w';", clang.display());
    }
    let usr = unpacked(&format!("openmp-{release}/usr"));
    let own = usr.join(format!("lib/llvm-{release}/lib"));
    let paths = format!(
        "{}:{}",
        own.display(),
        usr.join("lib/x86_64-linux-gnu").display()
    );
    format!(
        "export LIBRARY_PATH={paths}:$LIBRARY_PATH LD_LIBRARY_PATH={paths}; CXX=\"{} -w -L{} -idirafter $(echo {}/clang/*/include)\";",
        clang.display(),
        own.display(),
        own.display()
    )
}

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
    sandbox.write("none.cc", "#include <complex>\nint none;");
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
    clang_15_with_cuda_13: on_a_gpu(15, unpacked("cuda-13"));
    clang_16_with_cuda_12: on_a_gpu(16, cuda());
    clang_16_with_cuda_13: on_a_gpu(16, unpacked("cuda-13"));
    clang_19_with_cuda_12: on_a_gpu(19, cuda());
    clang_19_with_cuda_13: on_a_gpu(19, unpacked("cuda-13"));
    clang_15_on_the_cpu: on_the_cpu(15);
    clang_16_on_the_cpu: on_the_cpu(16);
    clang_22_on_the_cpu: on_the_cpu(22);
}

#[test]
fn clang_22_compiles_for_a_gpu_without_a_runtime() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    for cuda in [cuda(), unpacked("cuda-13")] {
        let build = format!(
            "$CXX -x c -O2 -fopenmp --offload-arch=sm_80 -nogpulib --cuda-path={}",
            cuda.display()
        );
        assert!(
            sandbox
                .run(&format!(
                    "{} kfarm verify -- {build} -c two-kernels.c",
                    environment(22)
                ))
                .starts_with("ok    2 kernels")
        );
    }
}

/// Stands in for the device runtime, of which there is no package for clang 22.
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
