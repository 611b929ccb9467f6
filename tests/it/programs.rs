//! Each self-checking program in `tests/programs` runs on the x86-64 target and on the simulator,
//! in every way that objects reach a linker, and under device LTO.

use crate::sandbox::{STOCK_PTXAS, Sandbox};
use crate::thorough::{cases, is_thorough};
use crate::toolchain::environment;

fn check(name: &str) {
    let sandbox = Sandbox::new();
    sandbox.write_script("stock-ptxas", STOCK_PTXAS);
    sandbox.run(&format!(
        "cp -r {} .",
        crate::toolchain::repository(&format!("tests/programs/{name}")).display()
    ));
    let is_source = |path: &std::path::PathBuf| path.extension().is_some_and(|end| end != "h");
    let mut sources: Vec<_> = sandbox.files(name).into_iter().filter(is_source).collect();
    sources.sort_by_key(|path| path.file_stem().unwrap() != "main");
    let clang = if sources[0].extension().unwrap() == "c" {
        "clang"
    } else {
        "clang++"
    };
    let objects = |from: &dyn Fn(usize) -> &'static str| {
        (0..sources.len())
            .map(|number| format!("{}{number}.o", from(number)))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let all = objects(&|_| "kfarm");
    let link = |how: &str| sandbox.run(&format!("{how} -o program; simulate ./program"));
    // What the stock compiler's program prints.
    let mut expected = String::new();

    // Links are most of the time, so each round takes half of the less usual ways, and the programs take turns at
    // the slower builds. The doctor's test runs every program on the simulator at -O2 too.
    let has_turn = |build: usize| is_thorough() || name.len() % 4 == build;
    let mut rounds = cases(
        [("$CPU", "-O2", 0)],
        [("$CPU", "-O0", 1), ("$SIM", "-O2", 0)],
    );
    // Only a module for a GPU is kept whole.
    let is_whole = name.ends_with("call-back");
    if has_turn(0) || is_whole {
        rounds.push(("$SIM", "-O0", 1));
    }
    for &(target, level, half) in &rounds {
        let clang = format!("{clang} {target} {level} -fPIC");
        for (number, source) in sources.iter().enumerate() {
            let source = source.display();
            sandbox.run(&format!("kfarm {clang} -c {source} -o kfarm{number}.o"));
            sandbox.run(&format!(
                "{clang} --ptxas-path=./stock-ptxas -c {source} -o stock{number}.o"
            ));
            let [ours, theirs] = ["kfarm", "stock"].map(|maker| {
                let mut kernels = sandbox.kernels(&format!("{maker}{number}.o")).concat();
                kernels.sort();
                kernels
            });
            assert_eq!(ours, theirs, "{source}");
        }
        sandbox.run(&format!("{clang} -c -x c /dev/null -o empty.o"));
        if expected.is_empty() {
            expected = link(&format!("{clang} {}", objects(&|_| "stock")));
            assert!(!expected.is_empty());
        }
        assert_eq!(link(&format!("{clang} {all}")), expected, "{clang}");
        let mut ways = vec![
            // The stock linker takes device code from an archive only if some object has device
            // code too.
            format!("rm -f all.a; ar rcs all.a {all}; {clang} empty.o all.a"),
            format!("{clang} -shared {all} -o all.so; {clang} ./all.so"),
        ];
        if sources.len() > 1 {
            ways.push(format!(
                "{clang} {}",
                objects(&|number| ["kfarm", "stock"][number % 2])
            ));
            ways.push(format!(
                "{clang} {}",
                objects(&|number| ["stock", "kfarm"][number % 2])
            ));
            let rest = all.split_once(' ').unwrap().1;
            ways.push(format!(
                "rm -f rest.a; ar rcs rest.a {rest}; {clang} stock0.o rest.a"
            ));
        }
        for way in ways.iter().skip(half).step_by(2) {
            assert_eq!(link(way), expected, "{way}");
        }
    }
    let stats = sandbox.stats();
    assert_eq!(stats["compiles"], rounds.len() * sources.len());
    assert_eq!(
        stats["whole_modules"].as_object().unwrap().is_empty(),
        !is_whole,
        "{stats}"
    );

    let levels = cases(has_turn(1).then_some("-O2"), ["-O0"]);
    for level in &levels {
        let files: Vec<String> = sources
            .iter()
            .map(|source| source.display().to_string())
            .collect();
        let build = format!(
            "kfarm {clang} $SIM {level} -foffload-lto {}",
            files.join(" ")
        );
        assert_eq!(link(&build), expected, "{build}");
    }
    assert_eq!(sandbox.stats()["lto_links"], levels.len());

    // LLVM 21 is the newest release whose device runtime has a package.
    let driver = if clang == "clang" { "$CC" } else { "$CXX" };
    let builds = [(2, ""), (3, "-foffload-lto")].into_iter();
    for (_, lto) in builds.filter(|(build, _)| has_turn(*build)) {
        let build = format!(
            "{} kfarm {driver} $SIM -O2 {lto} $(find {name} -name '*.c*')",
            environment(21)
        );
        assert_eq!(link(&build), expected, "{build}");
    }
}

macro_rules! programs {
    ($($name:ident)*) => {
        $(#[test]
        fn $name() {
            check(&stringify!($name).replace('_', "-"));
        })*

        #[test]
        fn every_program_has_a_test() {
            let folder = std::fs::read_dir(crate::toolchain::repository("tests/programs")).unwrap();
            assert_eq!(folder.count(), [$(stringify!($name)),*].len());
        }
    };
}

programs! {
    across_files call_back constant_address constant_memory constructor function_pointer function_table header_kernels
    link_variable many_kernels runtime_modes same_names shared_globals static_constructors team_call_back team_memory
    virtual_call weak_override
}

#[test]
fn every_level_works_with_debug_info() {
    let sandbox = Sandbox::with("tests/programs/shared-globals");
    for level in cases(["-O0", "-O3"], ["-O1", "-O2", "-Os"]) {
        assert_eq!(
            sandbox.run(&format!("kfarm clang++ $CPU {level} -g main.cpp; ./a.out")),
            "222 2\n"
        );
        let ran = sandbox.try_run(&format!(
            "kfarm clang++ $SIM {level} -g -c main.cpp; clang++ $SIM -g main.o; simulate ./a.out"
        ));
        assert_eq!(
            (ran.status, &*ran.stdout, &*ran.stderr),
            (0, "222 2\n", ""),
            "{level}"
        );
    }
}

#[test]
fn debug_info_names_the_real_kernels_and_lines() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.run("kfarm clang $CPU -O0 -g -c two-kernels.c");
    sandbox.write("image.o", &sandbox.images("two-kernels.o")[0].bytes);
    let kernel = sandbox.definitions("two-kernels.o")[0]
        .iter()
        .find(|name| name.ends_with("_l4"))
        .unwrap()
        .clone();
    let dump = sandbox.run("llvm-dwarfdump --verify image.o; llvm-dwarfdump image.o");
    assert!(
        dump.contains(&format!("(\"{kernel}\")")) && dump.contains("DW_AT_decl_line\t(4)"),
        "{dump}"
    );
    assert!(!dump.contains("kfarm_id"));
}

#[test]
fn a_cubin_with_shared_memory_takes_debug_info() {
    let sandbox = Sandbox::with("tests/crashes/omp-too-much-shared.cpp");
    sandbox.run("kfarm clang++ $GPU -O0 -g -c omp-too-much-shared.cpp -o a.o");
    assert_eq!(sandbox.kernels("a.o").len(), 3);
}

#[test]
fn each_architecture_gets_every_kernel() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let flags = "$GPU --offload-arch=sm_75,sm_90 -O2";
    sandbox.run(&format!(
        "kfarm clang {flags} -c two-kernels.c; clang {flags} two-kernels.o"
    ));
    let images = sandbox.images("two-kernels.o");
    let architectures: Vec<_> = images
        .iter()
        .map(|image| image.property("arch").unwrap())
        .collect();
    assert_eq!(
        architectures,
        ["sm_75", "sm_75", "sm_80", "sm_80", "sm_90", "sm_90"]
    );
    assert_eq!(
        sandbox.kernels("two-kernels.o").concat(),
        ["main_l4", "main_l6"].repeat(3)
    );
    assert_eq!(
        sandbox
            .take_ptx()
            .iter()
            .filter(|ptx| ptx.contains(".target sm_90"))
            .count(),
        2
    );
}

/// LLVM cannot read back what it prints of the order of their uses.
#[test]
fn repeated_assembly_and_padded_vectors_reach_the_host_backend() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let more = "static void early(void) { asm volatile(\"\" ::: \"memory\"); }
void late(void) { early(); asm volatile(\"\" ::: \"memory\"); early(); asm volatile(\"\" ::: \"memory\"); }
int padded(int i) { static _Float16 __attribute__((vector_size(6))) v = {1, 2, 3}; static _BitInt(100) w[2] = {3}; v += v; return ++w[i]; }
";
    sandbox.write("a.c", sandbox.text("two-kernels.c") + more);
    let code = |launcher| {
        sandbox.run(&format!(
            "{launcher} clang $CPU -O2 -c a.c; objdump -s -j .text a.o"
        ))
    };
    assert_eq!(code("kfarm"), code(""));
}

#[test]
fn the_host_code_is_stocks() {
    let sandbox = Sandbox::with("tests/programs/runtime-modes");
    let code = |launcher| {
        sandbox.run(&format!(
            "{launcher} clang++ $GPU -O2 -c main.cpp; objdump -s -j .text main.o"
        ))
    };
    assert_eq!(code("kfarm"), code(""));
}
