//! `kfarm kernels`

use crate::sandbox::Sandbox;
use serde_json::{Value, json};

const SOURCE: &str = "void light(int *a) {
#pragma omp target teams distribute parallel for map(a[:8])
  for (int i = 0; i < 8; ++i) { a[i] = i; __atomic_thread_fence(__ATOMIC_RELEASE); }
}
#include \"heavy.h\"
template void heavy<double>(double *);
";

const HEADER: &str = "template <class T> void heavy(T *a) {
  T sum = 0;
#pragma omp target teams distribute parallel for thread_limit(1024) map(a[:4096]) reduction(+ : sum)
  for (int i = 0; i < 64; ++i) {
    T own[SIZE], live[SIZE] = {};
    for (int k = 0; k < SIZE; ++k) own[k] = a[i + k];
    for (int step = 0; step < a[0]; ++step)
#pragma unroll
      for (int k = 0; k < SIZE; ++k) live[k] = live[k] * live[(k + 1) % SIZE] + a[k];
    sum += live[0] + own[int(a[i]) % SIZE];
  }
}
";

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", SOURCE);
    sandbox.write("heavy.h", HEADER);
    sandbox
}

fn compile(flags: &str) -> String {
    format!(
        "mkdir -p build/sub; kfarm clang++ $GPU -O2 -fopenmp-cuda-mode {flags} -c a.cpp -o build/sub/a.o"
    )
}

#[test]
fn the_figures_are_ptxass_own() {
    let sandbox = project();
    let printed = sandbox
        .try_run(&compile("-DSIZE=40 -Xcuda-ptxas -v"))
        .stderr;
    let report = |command: &str| {
        serde_json::from_str::<Value>(&sandbox.run(command)).unwrap()["kernels"].clone()
    };
    let kernels = report("kfarm kernels build --json");
    let expected = kfarm_target::nvptx::ptxas::Ptxas.usage(&printed);
    assert!(
        expected.len() == 2
            && expected
                .iter()
                .any(|at| at.spill_bytes > Some(0) && at.stack_bytes > 0)
    );
    for usage in expected {
        let kernel = kernels
            .as_array()
            .unwrap()
            .iter()
            .find(|kernel| kernel["name"] == usage.name)
            .unwrap();
        let fields = [
            "registers",
            "stack_bytes",
            "shared_bytes",
            "spill_store_bytes",
            "spill_load_bytes",
        ];
        let figures = [
            usage.registers,
            usage.stack_bytes,
            usage.shared_bytes,
            usage.spill_bytes.unwrap(),
            usage.spill_load_bytes,
        ];
        assert_eq!(
            fields.map(|field| kernel[field].clone()),
            figures.map(Value::from)
        );
        assert!(kernel["compile_seconds"].as_f64().unwrap() > 0.0);
    }
    let about = |at: &Value| {
        json!([
            at["object"],
            at["file"],
            at["line"],
            at["function"],
            at["repairs"]
        ])
    };
    assert_eq!(
        about(&kernels[0]),
        json!(["sub/a.o", "./heavy.h", 3, "void heavy<double>(double*)", []])
    );
    assert_eq!(
        about(&kernels[1]),
        json!(["sub/a.o", "a.cpp", 2, "light(int*)", ["fence"]])
    );

    let table = sandbox.run("kfarm kernels build/sub/a.o");
    assert!(
        table.starts_with("source ")
            && table.contains("\na.cpp:2 ")
            && table.contains("fence    light(int*)"),
        "{table}"
    );
    let elsewhere =
        report("llvm-ar rc liba.a build/sub/a.o; KFARM_DIR=other kfarm kernels liba.a --json");
    assert_eq!(
        about(&elsewhere[0]),
        json!(["liba.a(a.o)", null, 2, "light(int*)", null])
    );
    assert_eq!(elsewhere[0]["registers"], kernels[1]["registers"]);
}

#[test]
fn a_kernel_that_got_worse_fails_the_check_even_if_it_moved() {
    let sandbox = project();
    sandbox.run(&format!(
        "{}; kfarm kernels build --json >old.json; sed -i '1i// A new line.' heavy.h",
        compile("-DSIZE=8")
    ));
    let check = |size: u32| {
        sandbox.try_run(&format!(
            "{} 2>/dev/null; kfarm kernels build --against old.json",
            compile(&format!("-DSIZE={size}"))
        ))
    };
    let same = check(8);
    let worse = check(16);
    assert_eq!(
        (same.status, &*same.stderr),
        (0, "kfarm: compared 2 of 2 kernels, and none got worse\n")
    );
    let start =
        "./heavy.h:4: error: the kernel in 'void heavy<double>(double*)' got worse on sm_80: ";
    assert!(
        worse.status == 1 && worse.stderr.starts_with(start) && worse.stderr.contains("stack "),
        "{worse:?}"
    );

    sandbox.run("sed s/sm_80/sm_90/ old.json >foreign.json; sed '0,/1/s//2/' old.json >future.json; mkdir empty");
    let commands = [
        "build --against foreign.json",
        "build --against future.json",
        "build --against a.cpp",
        "a.cpp",
        "empty",
        "gone.o",
    ];
    let errors = commands.map(|words| sandbox.try_run(&format!("kfarm kernels {words}")));
    assert!(errors.iter().all(|ran| ran.status == 1));
    insta::assert_snapshot!(errors.map(|ran| ran.stderr).concat());
}
