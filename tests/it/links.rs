//! kfarm as the linker's launcher lifts the stock linker's limits on images.

use crate::sandbox::Sandbox;
use crate::toolchain::unpacked;

fn kernels_in(sandbox: &Sandbox, file: &str) -> usize {
    sandbox
        .run(&format!("kfarm kernels {file}"))
        .lines()
        .count()
        - 1
}

#[test]
fn a_program_with_more_images_than_a_command_line_holds_links() {
    let sandbox = Sandbox::new();
    let function = |number| {
        format!(
            "void PASTE(f{number}_, FILE)(int *a) {{\n#pragma omp target map(a[:1])\n  a[0] = 1;\n}}\n"
        )
    };
    sandbox.write(
        "a.c",
        "#define JOIN(a, b) a##b\n#define PASTE(a, b) JOIN(a, b)\n".to_owned()
            + &(0..64).map(function).collect::<String>(),
    );
    // Long names fill the command line with fewer images, which are slow to link.
    let link = "clang $BARE_GPU -shared *.o -o all.so";
    sandbox.run(&format!(
        "for n in 1 2 3 4 5 6; do kfarm clang $BARE_GPU -O1 -fPIC -DFILE=$n -c a.c -o {}$n.o; done",
        "long".repeat(35)
    ));
    assert!(sandbox.try_run(link).status != 0);
    sandbox.run(&format!("kfarm {link}"));
    assert_eq!(kernels_in(&sandbox, "all.so"), 6 * 64);
}

#[test]
fn saving_the_links_files_loses_no_kernel() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.run("kfarm clang $GPU -c two-kernels.c; mkdir ours; cd ours; kfarm clang $GPU -Wl,--save-temps ../two-kernels.o");
    assert_eq!(kernels_in(&sandbox, "ours/a.out"), 2);
    assert_eq!(
        sandbox.run("ls ours/two-kernels-*.o ours/*.img | wc -l"),
        "3\n"
    );
    assert!(sandbox.files("tmp").is_empty());
}

#[test]
fn with_cuda_13_an_object_has_one_image() {
    let sandbox = Sandbox::with("tests/programs/shared-globals");
    let clang = format!(
        "clang++ -w -O2 -fopenmp --offload-arch=sm_80 --cuda-path={}",
        unpacked("cuda-13").display()
    );
    let source = sandbox.run("ls *.cpp | head -1");
    sandbox.run(&format!(
        "for file in *.cpp; do kfarm {clang} -c $file; done; {clang} *.o -o ours; {clang} *.cpp -o theirs"
    ));
    let object = source.trim().replace(".cpp", ".o");
    assert!(sandbox.images(&object).len() == 1 && sandbox.stats()["pieces"].as_u64().unwrap() > 2);
    assert_eq!(kernels_in(&sandbox, "ours"), kernels_in(&sandbox, "theirs"));
    let first = sandbox.read(&object);
    sandbox.run(&format!("KFARM_DIR=other kfarm {clang} -c {source}"));
    assert!(first == sandbox.read(&object));
}
