//! The quick ways to link give what the stock linker gives.

use crate::sandbox::Sandbox;

/// `link ARGS...` prints which shortcuts it took.
const PRELUDE: &str = r##"
    SIM="-fopenmp --offload-arch=sm_80 --cuda-path=$SIM_CUDA"
    link() { KFARM_LOG=debug kfarm clang $SIM "$@" -o app 2> log; echo $(grep -oE "device link's look-up has a hit|rpath-link|linking again" log); }
    kernel() { printf 'int f(int x) {\n#pragma omp target map(x)\nx *= %s;\nreturn x; }\n' $1 > f.c; kfarm clang $SIM -O1 -c f.c; }
    host() { printf '#include <stdio.h>\nint f(int);\nint main() { printf("%%d\\n", f(%s)); }\n%s\n' $1 "${2-}" > main.c; clang -c main.c; }
"##;

fn run(sandbox: &Sandbox, script: &str) -> String {
    sandbox.run(&format!("{PRELUDE}\n{script}"))
}

#[test]
fn the_device_link_is_reused_until_device_code_changes() {
    let sandbox = Sandbox::new();
    let script = "kernel 2; host 1; link main.o f.o; simulate ./app
        host 5; link main.o f.o; simulate ./app; mv app reused
        KFARM_DIR=$PWD/empty link main.o f.o; cmp app reused
        kernel 3; link main.o f.o; simulate ./app";
    assert_eq!(
        run(&sandbox, script),
        "rpath-link\n2\ndevice link's look-up has a hit rpath-link\n10\nrpath-link\nrpath-link\n15\n"
    );

    let exports = "llvm-nm -D app | cut -c18- | sort; llvm-readelf -d app | grep -E 'NEEDED|PATH'";
    let ours = sandbox.run(exports);
    assert_eq!(
        ours,
        run(
            &sandbox,
            &format!("clang $SIM main.o f.o -o app; {exports}")
        )
    );
}

#[test]
fn another_nvlink_links_again() {
    let sandbox = Sandbox::new();
    let script = r##"
        mkdir -p cuda/bin; ln -s $SIM_CUDA/bin/ptxas cuda/bin; ln -s $SIM_CUDA/{include,nvvm} cuda; cp $SIM_CUDA/bin/nvlink cuda/bin
        kernel 2; host 1; link --cuda-path=cuda main.o f.o; link --cuda-path=cuda main.o f.o
        echo '#' >> cuda/bin/nvlink; link --cuda-path=cuda main.o f.o"##;
    assert_eq!(
        run(&sandbox, script),
        "rpath-link\ndevice link's look-up has a hit rpath-link\nrpath-link\n"
    );
}

#[test]
fn a_program_with_one_of_llvms_symbols_is_linked_against_all_of_them() {
    let sandbox = Sandbox::new();
    let script = "kernel 2; host 1 'void LLVMShutdown(void) {}'; link main.o f.o; llvm-nm -D app | grep -c LLVMShutdown";
    assert_eq!(run(&sandbox, script), "rpath-link linking again\n1\n");
}

#[test]
fn the_linkers_depfile_names_only_files_that_last() {
    let sandbox = Sandbox::new();
    let script = "kernel 2; host 1; link main.o f.o -Wl,--dependency-file=app.d; ls $(grep -o '/[^ :]*libLLVM[^ :]*' app.d) | sort -u | wc -l";
    assert_eq!(run(&sandbox, script), "rpath-link\n1\n");
}
