//! Command lines as projects write them give what the plain form gives.

use crate::sandbox::Sandbox;

const CUDA: &str = "--cuda-path=$CUDA -O2";
const PLAIN: &str = "-fopenmp --offload-arch=sm_80";

fn image_bytes(sandbox: &Sandbox, object: &str) -> Vec<Vec<u8>> {
    sandbox
        .images(object)
        .into_iter()
        .map(|image| image.bytes)
        .collect()
}

/// With `plain.o` in it.
fn compiled() -> Sandbox {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.run(&format!(
        "sleep 0.05; kfarm clang {PLAIN} {CUDA} -c two-kernels.c -o plain.o"
    ));
    sandbox
}

#[test]
fn every_spelling_of_the_target_gives_the_same_images() {
    let sandbox = compiled();
    sandbox.write("outer.rsp", "-fopenmp \"@in ner.rsp\"");
    sandbox.write("in ner.rsp", "--offload-arch=sm_80\r\n");
    let spellings = [
        "-fopenmp -fopenmp-targets=nvptx64 -Xopenmp-target -march=sm_80",
        "-fopenmp -fopenmp-targets=nvptx64-nvidia-cuda -Xopenmp-target=nvptx64-nvidia-cuda -march=sm_80",
        "-fopenmp=libomp --offload-arch=sm_80",
        "@outer.rsp",
    ];
    for flags in spellings {
        sandbox.run(&format!("kfarm clang {flags} {CUDA} -c two-kernels.c"));
        assert!(
            image_bytes(&sandbox, "two-kernels.o") == image_bytes(&sandbox, "plain.o"),
            "{flags}"
        );
    }
    assert_eq!(sandbox.stats()["pieces_compiled"], 2);
}

#[test]
fn flags_for_one_side_agree_with_stock() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let commands = [
        "-fopenmp -march=native -fopenmp-targets=nvptx64 -Xopenmp-target -march=sm_80".to_owned(),
        format!(
            "{PLAIN} -fopenmp-cuda-mode -Xcuda-ptxas -O1 -Xarch_device -ffast-math -g -gsplit-dwarf"
        ),
    ];
    for flags in commands {
        assert!(
            sandbox
                .run(&format!(
                    "kfarm verify -- clang {flags} {CUDA} -c two-kernels.c"
                ))
                .starts_with("ok    2 kernels\n")
        );
    }
}

#[test]
fn host_lto_split_debug_info_and_saved_files_keep_the_kernels() {
    let sandbox = compiled();
    let kernels =
        |program: &str| sandbox.run(&format!("kfarm kernels {program} | cut -d' ' -f2- | wc -l"));
    for flags in [
        "-flto",
        "-flto=thin",
        "-g -gsplit-dwarf",
        "-flto -g -gsplit-dwarf",
        "-save-temps",
    ] {
        let build = format!("kfarm clang {PLAIN} {CUDA} {flags}");
        sandbox.run(&format!("{build} -c two-kernels.c; cp two-kernels.o first.o; rm -f *.dwo; {build} -c two-kernels.c; {build} -fuse-ld=lld two-kernels.o"));
        assert!(
            sandbox.read("first.o") == sandbox.read("two-kernels.o") && kernels("a.out") == "3\n",
            "{flags}"
        );
        assert_eq!(
            sandbox.read("two-kernels.o").starts_with(b"BC"),
            flags.starts_with("-flto")
        );
        if flags == "-g -gsplit-dwarf" {
            assert!(
                sandbox
                    .run("llvm-dwarfdump two-kernels.dwo")
                    .contains("(\"main\")")
            );
        }
    }
    assert_eq!(sandbox.stats()["source_hits"], 6);
    assert!(image_bytes(&sandbox, "two-kernels.o") == image_bytes(&sandbox, "plain.o"));
    assert!(
        sandbox
            .text("two-kernels-openmp-nvptx64-nvidia-cuda-sm_80.s")
            .contains(".entry")
    );
    sandbox.run("kfarm clang $CPU -O2 -flto -fuse-ld=lld two-kernels.c; ./a.out");
}

#[test]
fn a_plain_file_gets_stocks_bytes_from_a_miss_and_from_a_hit() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.cpp",
        "#include <vector>\ndouble f(std::vector<double> &v) { int unused; return v.at(0) / 3 + v[1]; }\n",
    );
    let all = [
        "-O0",
        "-O3 -g -ffast-math",
        "-O2 -flto",
        "-O2 -flto=thin",
        "-O1 -g -gsplit-dwarf",
        "-O1 -fsanitize=undefined",
    ];
    for flags in all {
        let outputs = |launcher: &str| {
            let ran = sandbox.try_run(&format!(
                "rm -f a.o a.dwo; sleep 0.02; {launcher} clang++ -Wall {flags} -c a.cpp; touch a.dwo"
            ));
            (
                ran.status,
                ran.stderr,
                sandbox.read("a.o"),
                sandbox.read("a.dwo"),
            )
        };
        let theirs = outputs("");
        assert!(
            outputs("kfarm") == theirs && outputs("kfarm") == theirs,
            "{flags}"
        );
    }
    assert_eq!(sandbox.stats()["plain_hits"], all.len());
}

#[test]
fn odd_sources_and_paths_run() {
    let sandbox = Sandbox::new();
    let kernel = |name: &str| {
        format!(
            "\u{feff}static int {name}(void) {{\r\n  int x = 0;\r\n#pragma omp target map(x)\r\n  x = sizeof \"{name}\";\r\n  return x;\r\n}}\r\n"
        )
    };
    sandbox.write("my dïr/a $1.c", kernel("a"));
    sandbox.write("my dïr/b.c", kernel("bb"));
    sandbox.write(
        "my dïr/ünity.c",
        "#include \"a $1.c\"\n#include \"b.c\"\nint all(void) { return a() * 10 + bb(); }\n",
    );
    sandbox.write(
        "main.c",
        "int all(void);\nint main(void) { return all(); }\n",
    );
    let run = || {
        sandbox.try_run("sleep 0.05; kfarm clang $CPU 'my dïr/ünity.c' main.c -o 'thé program'; './thé program'").status
    };
    assert_eq!([run(), run()], [23, 23]);
    sandbox.write(
        "my dïr/a $1.c",
        kernel("a").replace("x = sizeof", "x = 2 + sizeof"),
    );
    assert_eq!(run(), 43);
    assert_eq!(sandbox.stats()["source_hits"], 3);
}

#[test]
fn mpi_wrappers_links_and_ccache_may_be_in_the_chain() {
    let sandbox = compiled();
    sandbox.run("mkdir links caches; ln -s $(command -v kfarm) links/clang; ln -s $(command -v ccache) caches/clang");
    let chains = [
        "OMPI_CC=clang kfarm mpicc.openmpi",
        "MPICH_CC=clang kfarm mpicc.mpich",
        "OMPI_CXX=clang++ kfarm mpicxx.openmpi -x c",
        "MPICH_CXX=clang++ kfarm mpicxx.mpich -x c",
        "PATH=$PWD/links:$PATH clang",
        "PATH=$PWD/links:$PATH kfarm clang",
        "PATH=$PWD/links:$PATH MPICH_CC=clang mpicc.mpich",
        "kfarm ccache clang",
        "PATH=$PWD/links:$PWD/caches:$PATH clang",
        "PATH=$PWD/caches:$PWD/links:$PATH kfarm clang",
    ];
    for chain in chains {
        sandbox.run(&format!(
            "rm -f two-kernels.o; export CCACHE_DIR=$PWD/ccache; {chain} {PLAIN} {CUDA} -c two-kernels.c"
        ));
        assert!(
            image_bytes(&sandbox, "two-kernels.o") == image_bytes(&sandbox, "plain.o"),
            "{chain}"
        );
    }
    assert_eq!(
        [
            &sandbox.stats()["compiles"],
            &sandbox.stats()["pieces_compiled"]
        ],
        [11, 2]
    );
    sandbox.run("MPICH_CC=clang kfarm mpicc.mpich $CPU two-kernels.c; ./a.out");
    // The outer kfarm holds the only slot while the wrapper calls the inner one.
    let nested = format!(
        "timeout 100 kfarm mpicc.mpich {PLAIN} {CUDA} -fdebug-info-for-profiling -c two-kernels.c"
    );
    sandbox.run(&format!(
        "PATH=$PWD/links:$PATH MPICH_CC=clang KFARM_STRICT=0 KFARM_SLOTS=1 {nested}"
    ));
    let alone = sandbox.try_run("PATH=$PWD/links clang -c two-kernels.c");
    assert!(
        alone.status == 127
            && alone
                .stderr
                .contains("there is no clang on PATH but kfarm itself"),
        "{alone:?}"
    );
}

#[test]
fn other_languages_and_targets_are_stocks() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.write(
        "a.cu",
        "__attribute__((global)) void k(int *a) { *a = 1; }\n",
    );
    sandbox.write("a.f90", "end\n");
    let commands = [
        "clang -fopenmp -fopenmp-targets=x86_64-unknown-freebsd -c two-kernels.c",
        "clang++ --offload-arch=sm_80 --cuda-path=$CUDA -nocudainc --cuda-device-only -c a.cu",
        "clang++ -x hip --offload-arch=gfx90a -nogpulib -nogpuinc --cuda-device-only -S a.cu -cuid=1",
        "gfortran -fopenmp -c a.f90",
    ];
    for command in commands {
        sandbox.run(&format!(
            "{command} -o out; mv out theirs; KFARM_STRICT=0 kfarm {command} -o out; cmp out theirs"
        ));
    }
    assert_eq!(
        sandbox.stats()["whole_modules"],
        serde_json::json!({ "unsupported-target": 1 })
    );
}
