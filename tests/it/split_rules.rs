//! The rules about the device runtime's state. The x86-64 target has none, so these read the PTX.

use crate::sandbox::Sandbox;

const STATELESS: [&str; 4] = [
    "__kmpc_get_warp_size",
    "__kmpc_barrier_simple_generic",
    "__kmpc_get_hardware_num_threads_in_block",
    "__kmpc_get_hardware_thread_id_in_block",
];

/// The functions whose header starts with `prefix`.
fn functions<'a>(ptx: &'a str, prefix: &str) -> Vec<&'a str> {
    let headers = ptx.lines().filter_map(|line| line.strip_prefix(prefix));
    headers.filter_map(|header| header.trim_end_matches(['(', ')']).split_whitespace().last()).collect()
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
fn a_kernel_never_calls_into_another_piece() {
    let sandbox = Sandbox::with("tests/programs/runtime-modes");
    for level in ["-O0", "-O2"] {
        let pieces = compile(&sandbox, level, "main.cpp");
        assert_eq!(sandbox.kernels("a.o").len(), 2);
        for ptx in &pieces {
            let foreign = functions(ptx, ".extern .func");
            let allowed = |name: &&str| STATELESS.contains(name) || ["malloc", "free", "vprintf"].contains(name);
            assert!(foreign.iter().all(allowed), "{level}: {foreign:?}");
            let has_foreign_state = |line: &str| line.starts_with(".extern .shared") && !line.ends_with("[];");
            assert!(!ptx.lines().any(has_foreign_state), "{level}");
        }
        let exporters = pieces.iter().filter(|ptx| functions(ptx, ".visible .func").contains(&"_Z5depthv"));
        assert_eq!(exporters.count(), 1, "{level}");
    }
}

#[test]
fn each_kernel_keeps_stocks_execution_mode() {
    let sandbox = Sandbox::with("tests/programs/runtime-modes");
    let environments = |pieces: Vec<String>| {
        let lines = pieces.iter().flat_map(|ptx| ptx.lines()).filter(|line| line.contains("_kernel_environment["));
        // The first word holds the use of the state machine, nested parallelism and the mode.
        let mut modes: Vec<String> = lines.map(|line| line.split(['{', ',']).nth(1).unwrap().to_owned()).collect();
        modes.sort();
        modes
    };
    let ours = environments(compile(&sandbox, "-O0", "main.cpp"));
    sandbox.run("clang++ $GPU -O0 -c main.cpp");
    assert_eq!(ours, environments(sandbox.take_ptx()));
    assert!(ours.len() == 2 && ours[0] != ours[1], "{ours:?}");
}

#[test]
fn an_export_that_needs_the_runtime_stays_with_the_kernels_that_call_out() {
    let sandbox = Sandbox::with("tests/programs/call-back");
    for level in ["-O0", "-O2"] {
        let pieces = compile(&sandbox, level, "main.cpp");
        let (home, exported) = pieces.iter().find_map(|ptx| Some((ptx, body(ptx, "_Z8exportedi")?))).unwrap();
        assert!(exported.contains("_Z7add_onePi") && exported.contains("ret;"), "{level}: {exported}");
        assert!(home.contains("_Z5relayi") && !home.contains("12345"), "{level}");
        assert_eq!(sandbox.kernels("a.o"), [["main_l15"], ["main_l17"]]);
    }
}

#[test]
fn an_export_that_needs_the_runtime_always_has_a_kernel_beside_it() {
    let sandbox = Sandbox::with("tests/programs/call-back");
    sandbox.write("main.cpp", sandbox.text("main.cpp").replace("relay(4)", "50"));
    let pieces = compile(&sandbox, "-O2", "main.cpp");
    let (home, exported) = pieces.iter().find_map(|ptx| Some((ptx, body(ptx, "_Z8exportedi")?))).unwrap();
    assert!(exported.contains("_Z7add_onePi") && home.contains(".entry"), "{exported}");
}

#[test]
fn a_variable_has_one_definition() {
    let sandbox = Sandbox::with("tests/programs/shared-globals");
    compile(&sandbox, "-O2", "main.cpp");
    let images = sandbox.definitions("a.o");
    assert_eq!(sandbox.kernels("a.o").len(), 2);
    for variable in ["visible", "_ZL6hidden", "_ZZ7countervE5value"] {
        let holders = images.iter().filter(|symbols| symbols.iter().any(|name| name.starts_with(variable)));
        assert_eq!(holders.count(), 1, "{variable}");
    }
}

#[test]
fn kernels_tied_by_an_address_share_a_piece() {
    let expected: [(_, _, &[&[&str]]); 3] = [
        ("function-pointer", "clang++ main.cpp", &[&["main_l11", "main_l14"]]),
        ("virtual-call", "clang++ main.cpp", &[&["main_l16", "main_l19"]]),
        ("function-table", "clang main.c", &[&["main_l17"], &["main_l13", "main_l15"]]),
    ];
    for (program, command, groups) in expected {
        let sandbox = Sandbox::with(&format!("tests/programs/{program}"));
        sandbox.run(&format!("kfarm {command} $GPU -O2 -c"));
        assert_eq!(sandbox.kernels("main.o"), groups, "{program}");
    }
}

#[test]
fn a_module_that_is_not_understood_is_compiled_whole_and_recorded() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let placed =
        "#pragma omp declare target\n__attribute__((section(\"mine\"))) int placed;\n#pragma omp end declare target\n";
    sandbox.write("a.c", sandbox.text("two-kernels.c") + placed);
    sandbox.run("kfarm clang $CPU -c a.c; clang $CPU a.o; ./a.out");
    assert_eq!(sandbox.images("a.o").len(), 1);
    assert_eq!(sandbox.stats()["whole_modules"], serde_json::json!({ "unknown-construct": 1 }));
}

#[test]
fn a_piece_that_leaves_the_runtime_undefined_makes_the_module_whole() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let source = sandbox.text("two-kernels.c").replace("a = 1;", "a = omp_from_a_later_runtime();");
    sandbox.write("a.c", format!("int omp_from_a_later_runtime(void);\n{source}"));
    sandbox.run("kfarm clang $GPU -O2 -c a.c");
    assert_eq!(sandbox.kernels("a.o"), [["main_l5", "main_l7"]]);
    assert_eq!(sandbox.stats()["whole_modules"], serde_json::json!({ "undefined-runtime": 1 }));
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
    let kernels: String = (1..=200).map(|n| format!("#pragma omp target map(tofrom : sum)\n  sum += {n};\n")).collect();
    sandbox.write("a.c", format!("int main(void) {{\n  int sum = 0;\n{kernels}  return sum != 20100;\n}}\n"));
    sandbox.run("kfarm clang $CPU -O1 -c a.c; clang $CPU a.o; ./a.out");
    assert_eq!((sandbox.kernels("a.o").len(), sandbox.kernels("a.o").concat().len()), (64, 200));
}

#[test]
fn equal_kernels_are_compiled_once() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let function = |name| format!("void {name}(int *a) {{\n#pragma omp target map(a[0 : 1])\n  ++*a;\n}}\n");
    sandbox.write("a.c", ["f", "g", "h"].map(function).concat());
    sandbox.run("kfarm clang $GPU -O2 -c a.c; clang $GPU -w a.o two-kernels.c --ptxas-path=$CUDA/bin/ptxas");
    assert_eq!((sandbox.take_ptx().len(), sandbox.kernels("a.o").len()), (1, 3));
}

#[test]
fn one_file_compiled_twice_keeps_its_static_kernels_apart() {
    let sandbox = Sandbox::new();
    let source = "static int f(void) {\n  int x;\n#pragma omp target map(from : x)\n  x = VALUE;\n  return x;\n}\n";
    sandbox.write("part.c", format!("{source}int NAME(void) {{ return f(); }}\n"));
    sandbox.write("main.c", "int one(void), two(void);\nint main(void) { return one() * 10 + two(); }\n");
    sandbox.run(
        "kfarm clang $CPU -c part.c -DNAME=one -DVALUE=1 -o one.o; kfarm clang $CPU -c part.c -DNAME=two -DVALUE=2",
    );
    assert_eq!(sandbox.try_run("clang $CPU main.c one.o part.o; ./a.out").status, 12);
}
