//! What kfarm leaves out to be quick must change no output.

use crate::sandbox::Sandbox;
use crate::thorough;

/// The stages that ran in a slot for the command.
fn stages(sandbox: &Sandbox, command: &str) -> Vec<String> {
    let trace = sandbox.json(&format!("kfarm run -- {command}; kfarm trace export"));
    let events = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["pid"] != 1);
    events
        .filter_map(|event| event["cat"].as_str().map(str::to_owned))
        .collect()
}

fn kernels(numbers: impl IntoIterator<Item = u32>, in_one_function: bool) -> String {
    let kernel = |(place, number)| {
        let body = format!("#pragma omp target map(a[0:2])\n  a[0] += {number} * a[1];\n");
        if in_one_function {
            body
        } else {
            format!(
                "void f{number}_{}(int *a) {{\n{body}}}\n",
                if number < 100 { place } else { 0 }
            )
        }
    };
    let all: String = numbers.into_iter().enumerate().map(kernel).collect();
    if in_one_function {
        format!("void f(int *a) {{\n{all}}}\n")
    } else {
        all
    }
}

fn pieces_compiled(sandbox: &Sandbox, source: &str) -> usize {
    sandbox.write("a.c", source);
    sandbox.run("kfarm clang $GPU -O1 -c a.c");
    sandbox.take_ptx().len()
}

#[test]
fn tiny_kernels_are_packed_and_an_edit_changes_only_the_pieces_near_it() {
    for in_one_function in [false, true] {
        let sandbox = Sandbox::new();
        let source = kernels(100..190, in_one_function);
        let cold = pieces_compiled(&sandbox, &source);
        assert!(
            (12..=24).contains(&cold) && sandbox.kernels("a.o").concat().len() == 90,
            "{cold}"
        );
        let most = if in_one_function { 2 } else { 1 };
        assert!((1..=most).contains(&pieces_compiled(
            &sandbox,
            &source.replace("+= 140", "+= 777")
        )));
        assert!((1..=2).contains(&pieces_compiled(
            &sandbox,
            &kernels((100..103).chain([500]).chain(103..190), in_one_function)
        )));
    }
}

#[test]
fn equal_kernels_are_compiled_once_in_packs_too_and_each_still_runs() {
    let sandbox = Sandbox::new();
    let source = kernels((2..12).cycle().take(30), true)
        + "int main(void) { int a[2] = {0, 1}; f(a); return a[0] != 195; }";
    assert_eq!(
        (
            pieces_compiled(&sandbox, &source),
            sandbox.kernels("a.o").concat().len()
        ),
        (4, 30)
    );
    sandbox.run("kfarm clang $GPU a.o; kfarm clang $CPU -O1 a.c; ./a.out");
}

#[test]
fn only_a_file_with_nothing_for_the_device_skips_its_frontend() {
    let sandbox = Sandbox::new();
    sandbox.write("only-gpu.h", "#define ON(words) _Pragma(#words)\n#define PASTE(a, b) ON(omp declare a##b)\nPASTE(tar, get)\nint twice(int x) { return 2 * x; }\nON(omp end declare\ttarget)");
    sandbox.write("gpu-macros.h", "");
    let cases = [
        (
            "#include <cmath>\n#include <vector>\n#ifdef __CUDA_ARCH__\n#include \"gpu-macros.h\"\n#endif\nstd::vector<int> all(3);\n__attribute__((used)) int f() { return 1; }",
            true,
        ),
        (
            "#ifdef __CUDA_ARCH__\n#include \"only-gpu.h\"\n#endif",
            false,
        ),
        ("#include <complex>", false),
        ("#pragma omp requires unified_shared_memory", false),
    ];
    for (source, is_skipped) in cases {
        // Only a device frontend gives this warning.
        sandbox.write(
            "a.cpp",
            format!("{source}\n#ifdef __CUDA_ARCH__\nint none() {{}}\n#endif"),
        );
        if is_skipped || thorough::is_thorough() {
            sandbox.run("kfarm verify -- clang++ $GPU -O2 -c a.cpp");
        }
        assert_eq!(
            sandbox
                .run("kfarm clang++ $GPU -O2 -g -MD -c a.cpp 2>&1")
                .is_empty(),
            is_skipped,
            "{source}"
        );
        assert_eq!(
            sandbox.text("a.d").contains("gpu-macros.h"),
            source.contains("gpu-macros.h")
        );
    }
    sandbox.write(
        "a.cpp",
        "#ifdef __CUDA_ARCH__\n#warning for the GPU\n#endif",
    );
    assert!(
        sandbox
            .run("kfarm clang++ $GPU -c a.cpp 2>&1")
            .contains("warning: for the GPU")
    );
    sandbox.write("a.cpp", "int f();");
    assert_eq!(
        stages(&sandbox, "kfarm clang++ $GPU -O2 -c a.cpp")
            .iter()
            .filter(|name| *name == "piece")
            .count(),
        0,
        "such files share one module"
    );
}

#[test]
fn a_file_without_kernels_keeps_the_device_runtimes_settings() {
    let sandbox = Sandbox::new();
    sandbox.write("none.c", "int none;");
    sandbox.write("export.c", "int omp_get_level(void);\n#pragma omp declare target\nint f(void) { return omp_get_level(); }\n#pragma omp end declare target");
    for source in ["none.c", "export.c"] {
        let [ours, theirs] = ["kfarm", ""].map(|launcher| {
            sandbox.run(&format!(
                "{launcher} clang $GPU -O2 -fopenmp-assume-no-thread-state -c {source}"
            ));
            kfarm_target::nvptx::ptx::order_variables(&sandbox.take_ptx()[0])
        });
        assert!(
            ours == theirs && ours.contains("__omp_rtl_assume_no_thread_state = 1;"),
            "{ours}\n{theirs}"
        );
    }
}

#[test]
fn an_edit_that_leaves_the_hosts_code_alone_reuses_its_object() {
    // `x_l0` ends the alias of the kernel in `x`, so the string table has one copy of both.
    let source = "int x_l0(void) { return 40; }\nint x(void) {\n  int a = x_l0();\n#pragma omp target map(a)\n  a += 2;\n  return a;\n}\n\
                  int main(void) { return x(); }\n";
    let cases = [
        ("", format!("// A comment.\n{source}"), 42, 1),
        (
            "-ffunction-sections -fdata-sections",
            format!("\n{source}"),
            42,
            1,
        ),
        ("", source.replace("+= 2", "+= 3"), 43, 0),
        (
            "-fopenmp-offload-mandatory",
            format!("\n{}", source.replace("+= 2", "+= 3")),
            43,
            1,
        ),
        ("-g", format!("\n{source}"), 42, 0),
    ];
    for (flags, edited, status, host_hits) in cases {
        let sandbox = Sandbox::new();
        let compile = format!("kfarm clang $CPU -O2 {flags} -c a.c");
        for text in [source, &edited] {
            sandbox.write("a.c", text);
            sandbox.run(&compile);
        }
        sandbox.run(&format!(
            "KFARM_DIR=fresh {compile} -o fresh.o; cmp a.o fresh.o; clang $CPU a.o"
        ));
        assert_eq!(
            (
                sandbox.try_run("./a.out").status,
                &sandbox.stats()["host_hits"]
            ),
            (status, &host_hits.into())
        );
        let symbols = sandbox.run("llvm-nm a.o");
        assert!(
            symbols.contains(" T x_l0\n") && !symbols.contains("kfarm_no"),
            "{symbols}"
        );
    }
}

/// The device frontend that counts starts before the host's ends only if it was guessed.
#[test]
fn after_an_edit_the_frontends_run_together_and_a_wrong_guess_changes_nothing() {
    let sandbox = Sandbox::new();
    let source = kernels([100, 101], false);
    let compile = "kfarm --slots=64 clang $GPU -O1 -c a.c";
    let edits = [
        (source.clone(), false),
        (format!("\n\n{}", source.replace("+= 101", "+= 7")), true),
        (source.replace("f101", "renamed"), false),
        (kernels([100], false), false),
        ("int none;".to_owned(), false),
    ];
    for (text, is_guessed) in edits {
        sandbox.write("new.c", &text);
        let trace = sandbox.json(&format!("mv new.c a.c; kfarm run -- {compile}; KFARM_DIR=$(mktemp -d) {compile} -o fresh.o; cmp a.o fresh.o; kfarm trace export"));
        let last = |stage: &str| {
            trace["traceEvents"]
                .as_array()
                .unwrap()
                .iter()
                .rfind(|event| event["pid"] != 1 && event["cat"] == stage)
                .cloned()
        };
        let host = last("host frontend").unwrap();
        let device = last("device frontend").unwrap();
        let host_end = host["ts"].as_u64().unwrap() + host["dur"].as_u64().unwrap();
        assert_eq!(
            device["ts"].as_u64().unwrap() < host_end && text != "int none;",
            is_guessed,
            "{text}"
        );
    }
}
