//! Repaired code runs on the simulator, and gives the right values.

use crate::sandbox::Sandbox;
use crate::thorough::cases;
use crate::toolchain::{llvm_prefix, repository};

const RIGHT_VALUES: &str = "\
run-time stack 25005000
fixed stack 7390
ordered accesses -7.5
fences 42
maths -529.0488288151 -1.3616
alias 42
";

#[test]
fn each_repair_of_a_source_keeps_its_value() {
    let sandbox = Sandbox::with("tests/inputs/repairs.c");
    assert_eq!(sandbox.run("clang repairs.c -lm; ./a.out"), RIGHT_VALUES);
    for flags in cases(["-O0", "-O2 -foffload-lto"], ["-O2", "-O0 -foffload-lto"]) {
        // At -O0, clang keeps a run-time array on the stack only in CUDA mode.
        let build = format!(
            "kfarm stats --reset >/dev/null; kfarm clang $SIM -fopenmp-cuda-mode {flags} repairs.c -lm"
        );
        assert_eq!(
            sandbox.run(&format!("{build}; simulate ./a.out")),
            RIGHT_VALUES,
            "{flags}"
        );
        let repairs = sandbox.stats()["repairs"].clone();
        for code in ["dynamic-stack", "ordered-access", "fence", "math-intrinsic"] {
            assert!(
                repairs[code].as_u64() > Some(0),
                "{flags}: {code} is not in {repairs}"
            );
        }
    }
}

/// Each file of IR, a release of LLVM that fails on it, the arguments of its kernel, and its
/// buffers afterwards.
const KERNELS: &[(&str, u32, &str, &str)] = &[
    ("stacksave-no-dynamic-alloca", 19, "@0 5", "3"),
    (
        "stacksave-vla-in-loop",
        19,
        "@9,9,9,9,9,9 6 16384",
        "0 1 2 3 4 5",
    ),
    ("dynamic-alloca", 15, "@0 100 99", "5"),
    (
        "atomic-store-seq-cst",
        19,
        "@0 @0 0x12 0x3400000056",
        "12 3400000056",
    ),
    (
        "atomic-load-acquire",
        16,
        "@0x1100000022 @0x4004000000000000 @0 @0",
        "1100000022 4004000000000000 22 4004000000000000",
    ),
    ("fence-scopes", 22, "@0", "4"),
    // sin(pi / 2) is 1.
    (
        "math-intrinsic-sin",
        22,
        "@0 0x3ff921fb54442d18",
        "3ff0000000000000",
    ),
    // (7 * 2^64 + 21) / -7 is -(2^64 + 3).
    (
        "int128-division",
        15,
        "@21,7 @-7,-1",
        "fffffffffffffffd fffffffffffffffe fffffffffffffff9 ffffffffffffffff",
    ),
    ("alias-function", 16, "@0 0x21", "42"),
    ("line-tables-optimised", 19, "@0", "1"),
];

fn run_repaired(sandbox: &Sandbox, name: &str, release: u32, arguments: &str) -> String {
    let llvm = llvm_prefix(release);
    let ran = sandbox.try_run(&format!(
        "kfarm codegen --llvm {} --cuda $SIM_CUDA {name}.ll --arch sm_80 -o a.cubin; simulate ./launch a.cubin guilty {arguments}",
        llvm.display()
    ));
    assert!(
        ran.status == 0 && ran.stderr.contains("kfarm repaired"),
        "{name}: {ran:?}"
    );
    ran.stdout.trim_end().to_owned()
}

fn with_launcher() -> Sandbox {
    let sandbox = Sandbox::with("tests/crashes");
    let source = repository("tests/inputs/simulator/launch.c");
    sandbox.run(&format!(
        "clang -I$CUDA/include {} -L$SIM_LIB -lcuda -o launch",
        source.display()
    ));
    sandbox
}

#[test]
fn each_repair_of_ir_keeps_its_value() {
    let sandbox = with_launcher();
    for &(name, release, arguments, buffers) in KERNELS {
        assert_eq!(
            run_repaired(&sandbox, name, release, arguments),
            buffers,
            "{name}"
        );
    }
}

#[test]
fn a_replaced_alias_and_a_renamed_local_are_still_the_same_variable() {
    let sandbox = with_launcher();
    let kernel =
        "\n__attribute__((nvptx_kernel)) void guilty(long *out, int i) { *out = where_am_i()[i]; }";
    sandbox.write("name.c", sandbox.text("debug-func-name.c") + kernel);
    sandbox.run("clang -cc1 -triple nvptx64-nvidia-cuda -emit-llvm -debug-info-kind=limited -dwarf-version=2 name.c");
    assert_eq!(
        run_repaired(&sandbox, "name", 19, "@0 1"),
        format!("{:x}", b'h')
    );

    let read_back = "%y = load i32, ptr addrspace(1) @total\n  store i32 %y, ptr %out\n  ret void";
    let module = sandbox
        .text("alias-variable.ll")
        .replace("(i32 %x)", "(ptr %out, i32 %x)");
    sandbox.write("alias.ll", module.replacen("ret void", read_back, 1));
    assert_eq!(run_repaired(&sandbox, "alias", 19, "@0 0x77"), "77");
}
