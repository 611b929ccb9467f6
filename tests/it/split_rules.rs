//! How modules are split, and the rules about the device runtime's state. `programs.rs` runs a
//! program for each rule.

use crate::sandbox::Sandbox;
use crate::toolchain::repository;
use kfarm_ir::{STATELESS, is_driver_function};

/// The functions whose header starts with `prefix`.
fn functions<'a>(ptx: &'a str, prefix: &str) -> Vec<&'a str> {
    let headers = ptx.lines().filter_map(|line| line.strip_prefix(prefix));
    headers
        .filter_map(|header| {
            header
                .trim_end_matches(['(', ')'])
                .split_whitespace()
                .last()
        })
        .collect()
}

fn body<'a>(ptx: &'a str, function: &str) -> Option<&'a str> {
    let start = ptx.find(&format!("{function}(\n"))?;
    Some(ptx[start..].split_once("\n}").unwrap().0)
}

fn compile(sandbox: &Sandbox, level: &str, source: &str) -> Vec<String> {
    sandbox.run(&format!("kfarm clang++ $GPU {level} -c {source} -o a.o"));
    sandbox.take_ptx()
}

#[test]
fn the_functions_that_a_piece_may_leave_to_the_link_have_no_state() {
    let sandbox = Sandbox::new();
    let uses_variables = |function: &&str| {
        let extract = format!(
            "llvm-extract -recursive -func={function} $LIBRARY_PATH/libomptarget-nvptx-sm_80.bc -S -o -"
        );
        sandbox
            .run(&extract)
            .lines()
            .any(|line| line.starts_with('@'))
    };
    assert!(!STATELESS.iter().any(uses_variables) && uses_variables(&"__kmpc_alloc_shared"));
}

#[test]
fn a_kernel_never_calls_into_another_piece() {
    let sandbox = Sandbox::with("tests/programs/runtime-modes");
    for level in ["-O0", "-O2"] {
        let pieces = compile(&sandbox, level, "main.cpp");
        assert_eq!(sandbox.kernels("a.o").len(), 2);
        for ptx in &pieces {
            let foreign = functions(ptx, ".extern .func");
            // The kernel of the other mode is only declared. A call has its callee on a line of its own.
            let is_called = |name: &str| ptx.lines().any(|line| line.trim() == format!("{name},"));
            let allowed = |name: &&str| {
                STATELESS.contains(name)
                    || is_driver_function(name)
                    || *name == "__other_mode_kfarm" && !is_called(name)
            };
            assert!(foreign.iter().all(allowed), "{level}: {foreign:?}");
            let has_foreign_state =
                |line: &str| line.starts_with(".extern .shared") && !line.ends_with("[];");
            assert!(!ptx.lines().any(has_foreign_state), "{level}");
        }
    }
}

/// The runtime's checks are on, and the program breaks the promise that it makes to the runtime.
#[test]
fn every_piece_has_the_runtimes_settings() {
    let sandbox = Sandbox::with("tests/programs/team-memory");
    let flags = "-fopenmp-target-debug=1 -fopenmp-assume-no-nested-parallelism";
    for build in [
        "clang++ -O2",
        "kfarm clang++ -O2",
        "kfarm clang++ -O2 -foffload-lto",
    ] {
        let ran = sandbox.try_run(&format!(
            "{build} $SIM {flags} main.cpp; LIBOMPTARGET_DEVICE_RTL_DEBUG=1 simulate ./a.out"
        ));
        assert!(
            ran.stdout.contains("nested parallelism") && ran.stderr.contains("`trap`"),
            "{build}: {ran:?}"
        );
    }
}

/// The first word of each kernel's environment: the use of the state machine, nested parallelism and the mode.
fn environments(pieces: Vec<String>) -> Vec<String> {
    let lines = pieces
        .iter()
        .flat_map(|ptx| ptx.lines())
        .filter(|line| line.contains("_kernel_environment[") && line.contains('{'));
    let mut modes: Vec<String> = lines
        .map(|line| line.split(['{', ',']).nth(1).unwrap().to_owned())
        .collect();
    modes.sort();
    modes
}

#[test]
fn each_kernel_keeps_stocks_execution_mode() {
    let sandbox = Sandbox::with("tests/programs/runtime-modes");
    let ours = environments(compile(&sandbox, "-O0", "main.cpp"));
    sandbox.run("clang++ $GPU -O0 -c main.cpp");
    assert_eq!(ours, environments(sandbox.take_ptx()));
    assert!(ours.len() == 2 && ours[0] != ours[1], "{ours:?}");
}

/// The first thread of each kernel writes through a chain of three functions.
const CHAIN: &str = "\
LAST void last(int *x) { *x += 1; }
MIDDLE void middle(int *x) { last(x); }
FIRST void first(int *x) { middle(x); }
template <int N> void f(int *a) {
#pragma omp target teams distribute map(a[:99])
  for (int i = 0; i < 9; ++i) {
    first(a + i);
#pragma omp parallel for
    for (int j = 0; j < 9; ++j) a[9 + 9 * i + j] *= N;
  }
}
void g(int *a) { f<2>(a), f<3>(a); }
";

#[test]
fn a_write_is_guarded_only_where_stock_guards_it() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", CHAIN);
    let mut seen = Vec::new();
    for (first, middle, last, pieces) in [
        ("static", "static", "static", 1),
        ("inline", "inline", "inline", 1),
        ("inline", "inline", "static", 2),
        ("inline", "static", "inline", 2),
    ] {
        let flags = format!("-O2 -DFIRST={first} -DMIDDLE={middle} -DLAST={last}");
        let ours = compile(&sandbox, &flags, "a.cpp");
        assert_eq!(ours.len(), pieces, "{flags}");
        sandbox.run(&format!("clang++ $GPU {flags} -c a.cpp"));
        seen.push(environments(sandbox.take_ptx()));
        assert_eq!(Some(&environments(ours)), seen.last(), "{flags}");
    }
    assert_ne!(seen[0], seen[3]);
}

const EXPORT: &str = "\
#pragma omp declare target
void add_one(int *x) DEFINITION
int exported(int x) { add_one(&x); return x; }
#pragma omp end declare target
void f(int *a, int n) {
#pragma omp target map(a[0 : 1])
  *a = 12345;
#pragma omp target teams distribute parallel for map(a[0 : n])
  for (int i = 0; i < n; ++i) a[i] = CALL(i);
}
";

/// Beside the first kernel alone, or beside none, the export would compile to a bare `exit`.
#[test]
fn an_export_that_needs_the_runtime_stays_with_every_kernel() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", EXPORT);
    let cases = [
        "-O0 -DCALL=",
        "-O2 -DCALL=",
        "-O2 -DCALL=exported",
        "-O2 '-DCALL=(*(int (**)(int))a)'",
    ];
    for flags in cases {
        let pieces = compile(&sandbox, &format!("{flags} '-DDEFINITION=;'"), "a.cpp");
        let whole = pieces.iter().find(|ptx| ptx.contains(".entry")).unwrap();
        let exported = body(whole, "_Z8exportedi").unwrap();
        assert!(
            exported.contains("_Z7add_onePi") && exported.contains("ret;"),
            "{flags}: {exported}"
        );
        assert_eq!(sandbox.kernels("a.o"), [["_Z1fPii_l6", "_Z1fPii_l8"]]);
    }
    assert_eq!(
        sandbox.stats()["whole_modules"],
        serde_json::json!({ "exposed-state": cases.len() })
    );
}

#[test]
fn an_export_whose_local_moves_to_the_stack_does_not_hold_kernels_together() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", EXPORT);
    let pieces = compile(
        &sandbox,
        "-O2 -DCALL=exported '-DDEFINITION={ *x += 4711; }'",
        "a.cpp",
    );
    let exporters: Vec<_> = pieces
        .iter()
        .filter_map(|ptx| body(ptx, "_Z8exportedi"))
        .collect();
    assert!(
        matches!(exporters[..], [exported] if exported.contains("4711") && exported.contains("ret;"))
    );
    assert_eq!(sandbox.kernels("a.o").len(), 2);
}

#[test]
fn a_variable_has_one_definition() {
    let sandbox = Sandbox::with("tests/programs/shared-globals");
    compile(&sandbox, "-O2", "main.cpp");
    let images = sandbox.definitions("a.o");
    assert_eq!(sandbox.kernels("a.o").len(), 2);
    for variable in ["visible", "_ZL6hidden", "_ZZ7countervE5value"] {
        let holders = images
            .iter()
            .filter(|symbols| symbols.iter().any(|name| name.starts_with(variable)));
        assert_eq!(holders.count(), 1, "{variable}");
    }
}

#[test]
fn kernels_tied_by_an_address_share_a_piece() {
    let expected: [(_, _, &[&[&str]]); 3] = [
        (
            "function-pointer",
            "clang++ main.cpp",
            &[&["main_l11", "main_l14"]],
        ),
        (
            "virtual-call",
            "clang++ main.cpp",
            &[&["main_l16", "main_l19"]],
        ),
        (
            "function-table",
            "clang main.c",
            &[&["main_l17"], &["main_l13", "main_l15"]],
        ),
    ];
    for (program, command, groups) in expected {
        let sandbox = Sandbox::with(&format!("tests/programs/{program}"));
        sandbox.run(&format!("kfarm {command} $GPU -O2 -c"));
        assert_eq!(sandbox.kernels("main.o"), groups, "{program}");
    }
}

#[test]
fn kernels_that_share_a_large_function_stay_together() {
    let sandbox = Sandbox::new();
    let kernel = |value| format!("#pragma omp target map(x)\n  x = {value};\n");
    let steps = "x = x * x + 1; ".repeat(200);
    let kernels = ["large(x)", "large(x + 1)", "7"].map(kernel).concat();
    sandbox.write(
        "a.c",
        format!("static int large(int x) {{ {steps}return x; }}\nvoid f(int x) {{\n{kernels}}}\n"),
    );
    sandbox.run("kfarm clang $CPU -O1 -c a.c");
    assert_eq!(sandbox.kernels("a.o"), [vec!["f_l3", "f_l5"], vec!["f_l7"]]);
}

/// So that `scripts/break-split-rules` keeps up with the sources.
#[test]
fn each_edit_that_turns_a_rule_off_still_applies() {
    let list = std::fs::read_to_string(repository("tests/split-rules.txt")).unwrap();
    let values = |key| {
        list.lines()
            .filter_map(move |line| Some(line.strip_prefix(key)?.trim()))
    };
    assert!(values("from:").count() > 10);
    for (file, text) in values("file:").zip(values("from:")) {
        assert_eq!(
            std::fs::read_to_string(repository(file))
                .unwrap()
                .matches(text)
                .count(),
            1,
            "{file}: {text}"
        );
    }
}

#[test]
fn a_module_that_is_not_understood_is_compiled_whole_and_recorded() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let placed = "#pragma omp declare target\n__attribute__((section(\"mine\"))) int placed;\n#pragma omp end declare target\n";
    sandbox.write("a.c", sandbox.text("two-kernels.c") + placed);
    sandbox.run("kfarm clang $CPU -c a.c; clang $CPU a.o; ./a.out");
    assert_eq!(sandbox.images("a.o").len(), 1);
    assert_eq!(
        sandbox.stats()["whole_modules"],
        serde_json::json!({ "unknown-construct": 1 })
    );
}

#[test]
fn a_piece_that_leaves_the_runtime_undefined_makes_the_module_whole() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let source = sandbox
        .text("two-kernels.c")
        .replace("a = 1;", "a = omp_from_a_later_runtime();");
    sandbox.write(
        "a.c",
        format!("int omp_from_a_later_runtime(void);\n{source}"),
    );
    sandbox.run("kfarm clang $GPU -O2 -c a.c");
    assert_eq!(sandbox.kernels("a.o"), [["main_l5", "main_l7"]]);
    assert_eq!(
        sandbox.stats()["whole_modules"],
        serde_json::json!({ "undefined-runtime": 1 })
    );
}

#[test]
fn splitting_can_be_turned_off() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.run(
        "KFARM_SPLIT=0 kfarm clang $GPU -O2 -c two-kernels.c; KFARM_SPLIT=0 kfarm clang $CPU two-kernels.c; ./a.out",
    );
    assert_eq!(sandbox.kernels("two-kernels.o"), [["main_l4", "main_l6"]]);
}

#[test]
fn hundreds_of_kernels_make_few_enough_images_for_the_stock_linker() {
    let sandbox = Sandbox::new();
    let kernels: String = (1..=200)
        .map(|n| format!("#pragma omp target map(tofrom : sum)\n  sum += {n};\n"))
        .collect();
    sandbox.write(
        "a.c",
        format!("int main(void) {{\n  int sum = 0;\n{kernels}  return sum != 20100;\n}}\n"),
    );
    sandbox.run("kfarm clang $CPU -O1 -c a.c; clang $CPU a.o; ./a.out");
    let images = sandbox.kernels("a.o");
    assert!(
        (8..=25).contains(&images.len()) && images.concat().len() == 200,
        "{images:?}"
    );
}

#[test]
fn equal_kernels_are_compiled_once() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let function =
        |name| format!("void {name}(int *a) {{\n#pragma omp target map(a[0 : 1])\n  ++*a;\n}}\n");
    sandbox.write("a.c", ["f", "g", "h"].map(function).concat());
    sandbox.run(
        "kfarm clang $GPU -O2 -c a.c; clang $GPU -w a.o two-kernels.c --ptxas-path=$CUDA/bin/ptxas",
    );
    assert_eq!(
        (sandbox.take_ptx().len(), sandbox.kernels("a.o").len()),
        (1, 3)
    );
}

#[test]
fn one_file_compiled_twice_keeps_its_static_kernels_apart() {
    let sandbox = Sandbox::new();
    let source = "static int f(void) {\n  int x;\n#pragma omp target map(from : x)\n  x = VALUE;\n  return x;\n}\n";
    sandbox.write(
        "part.c",
        format!("{source}int NAME(void) {{ return f(); }}\n"),
    );
    sandbox.write(
        "main.c",
        "int one(void), two(void);\nint main(void) { return one() * 10 + two(); }\n",
    );
    sandbox.run(
        "kfarm clang $CPU -c part.c -DNAME=one -DVALUE=1 -o one.o; kfarm clang $CPU -c part.c -DNAME=two -DVALUE=2",
    );
    assert_eq!(
        sandbox
            .try_run("clang $CPU main.c one.o part.o; ./a.out")
            .status,
        12
    );
}

/// Stock clang gives the two kernels one name, and runs the same one for both.
#[test]
fn a_static_function_in_a_header_has_its_own_kernel_in_each_file() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "own.h",
        "static int own(void) {\n  int x;\n#pragma omp target map(from : x)\n  x = OWN;\n  return x;\n}\n",
    );
    sandbox
        .write("a.c", "#define OWN 1\n#include \"own.h\"\nint b(void);\nint main(void) { return own() * 10 + b(); }\n");
    sandbox.write(
        "b.c",
        "#define OWN 2\n#include \"own.h\"\nint b(void) { return own(); }\n",
    );
    assert_eq!(
        sandbox.try_run("kfarm clang $CPU a.c b.c; ./a.out").status,
        12
    );
}

#[test]
fn every_use_of_a_numbered_type_in_amds_libraries_gets_its_name() {
    let sandbox = Sandbox::new();
    for library in ["ocml", "ockl"] {
        let file = crate::toolchain::repository(&format!(
            ".toolchain/rocm/lib/amdgcn/bitcode/{library}.bc"
        ));
        let text = sandbox.run(&format!("llvm-dis {file:?} -o -"));
        let named = kfarm_ir::name_numbered_types(&text);
        assert!(text.contains("\n%0 = type") && !named.contains("\n%0 = type"));
        sandbox.write("named.ll", &*named);
        sandbox.run("llvm-as named.ll");
    }
}

#[test]
fn the_host_of_hip_and_of_cuda_names_what_it_registers() {
    let sandbox = Sandbox::with("tests/inputs/kernels.hip");
    for flags in [
        "-nogpuinc -nogpulib",
        "-x cuda --cuda-path=$CUDA -nocudainc",
    ] {
        let text = sandbox.run(&format!(
            "clang++ {flags} -w -DEDIT=1 --cuda-host-only -Xclang -fcuda-include-gpubinary -Xclang kernels.hip -S -emit-llvm kernels.hip -o -"
        ));
        let host = kfarm_ir::HostModule::parse(&text).unwrap();
        assert_eq!(
            host.entries(),
            [
                "scaled",
                "looked_up",
                "indirect",
                "_Z6commonILi11EEvPl",
                "factors",
                "counter"
            ]
        );
    }
}
