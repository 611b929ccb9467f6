//! `kfarm verify`

use crate::sandbox::Sandbox;
use std::collections::BTreeMap;

#[test]
fn it_passes_where_the_two_agree_and_writes_nothing() {
    let sandbox = Sandbox::with("tests/inputs/floating-point.cpp");
    let report =
        sandbox.run("kfarm verify -- clang++ $GPU -O2 -DMODE=parallel -MD -c floating-point.cpp");
    assert!(
        !sandbox.path("floating-point.o").exists() && !sandbox.path("floating-point.d").exists()
    );
    insta::assert_snapshot!(report);
}

#[test]
fn it_fails_where_they_differ() {
    let sandbox = Sandbox::with("tests/inputs/floating-point.cpp");
    sandbox.write(
        "before-ptxas",
        "! grep -q __kfarm_ $word || sed -i s/div.rn.f32/div.full.f32/ $word",
    );
    let rounded = sandbox.try_run("kfarm verify clang++ $GPU -O2 -DMODE= -c floating-point.cpp");
    assert!(
        rounded.status == 1 && rounded.stdout.contains("only kfarm has div.full.f32"),
        "{rounded:?}"
    );

    sandbox.write(
        "before-ptxas",
        "! grep -q __kfarm_ $word || echo '.visible .global .u32 stray;' >>$word",
    );
    let stray = sandbox.try_run("kfarm verify clang++ $GPU -O1 -DMODE= -c floating-point.cpp");
    assert!(
        stray.status == 1 && stray.stdout.contains("only kfarm has sm_80 stray"),
        "{stray:?}"
    );
    assert!(
        sandbox
            .try_run("kfarm verify clang++ -c floating-point.cpp")
            .stderr
            .contains("nothing to compare")
    );
}

/// Stock clang inlines the runtime's barrier here only if some other kernel of the module uses it.
#[test]
fn a_kernel_apart_from_its_neighbours_calls_no_more_of_the_runtime() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "void f(int *a) {\n#pragma omp target teams map(a[:99])\n{ a[0] = 3;\n#pragma omp parallel for\nfor (int i = 1; i < 99; i++) a[i] = i; } }\n");
    sandbox.run("kfarm clang $GPU -O2 -c a.c");
    let ptx = sandbox.take_ptx().concat();
    assert!(
        ptx.contains("bar.sync") && !ptx.contains("call.uni"),
        "{ptx}"
    );
}

/// Alone, each of these kernels gets more registers from stock clang than beside the other.
#[test]
fn a_kernel_beside_one_of_another_mode_needs_no_more_registers() {
    let sandbox = Sandbox::with("tests/inputs/two-modes.cpp");
    let build = "clang++ $GPU -O3 -ffast-math -fopenmp-assume-no-thread-state -fopenmp-assume-no-nested-parallelism -c two-modes.cpp";
    let [ours, theirs] = ["kfarm", ""].map(|launcher| {
        let report = sandbox.json(&format!(
            "{launcher} {build}; kfarm kernels --json two-modes.o"
        ));
        let kernels = report["kernels"].as_array().unwrap().iter();
        kernels
            .map(|kernel| (kernel["line"].as_u64(), kernel["registers"].as_u64()))
            .collect::<BTreeMap<_, _>>()
    });
    assert_eq!(ours.len(), 2);
    assert!(
        ours.iter().all(|(line, used)| *used <= theirs[line]),
        "{ours:?} {theirs:?}"
    );
}

#[test]
fn it_lists_a_kernel_with_more_spills_or_less_occupancy() {
    let sandbox = Sandbox::new();
    let terms: String = (0..40)
        .map(|n| format!("double x{n} = a[{n} * i];"))
        .collect();
    let product: Vec<String> = (0..40)
        .map(|n| format!("a[{n} + i] = x{} * x{n};", 39 - n))
        .collect();
    sandbox.write("a.c", format!("void f(double *a, int i) {{\n#pragma omp target is_device_ptr(a)\n{{ {terms} {} }} }}\n", product.concat()));
    let limit = |which: &str| {
        sandbox.write(
            "before-ptxas",
            format!(
                "{which} grep -q __kfarm_ $word || sed -i 's/^[.]maxntid.*/.maxnreg 24/' $word"
            ),
        );
        sandbox.run("rm -rf cache; kfarm verify clang $GPU -O2 -c a.c")
    };
    let [ours_limited, stocks_limited] = [limit("!"), limit("")];
    assert!(
        ours_limited.contains("at line 2: spills 0 -> ") && !ours_limited.contains(": occupancy"),
        "{ours_limited}"
    );
    assert!(
        stocks_limited.contains("at line 2: occupancy 64 -> ")
            && !stocks_limited.contains("spills "),
        "{stocks_limited}"
    );
}
