//! Global constructors and destructors run on the GPU, although LLVM sometimes fails to make the
//! kernel for them.

use crate::sandbox::Sandbox;

/// Whether LLVM fails follows the layout of its heap, which changes with the number of variables.
fn source(count: u32) -> String {
    let variables: String = (1..=count)
        .map(|number| format!("Log book{number}({number});\n"))
        .collect();
    format!(
        "#include <cstdio>
#pragma omp declare target
int base = 3;
struct Log {{
  int n;
  double t[{count} * 8];
  Log(int k) : n(base * k) {{ for (int i = 0; i < {count} * 8; i++) t[i] = i * k * base; }}
}};
{variables}#pragma omp end declare target
int main() {{
#pragma omp target
  printf(\"%d\\n\", book{count}.n);
}}
"
    )
}

#[test]
fn they_run_whatever_the_layout_of_llvms_heap() {
    let sandbox = Sandbox::new();
    for count in 1..=6 {
        sandbox.write("a.cpp", source(count));
        let level = 2 + count % 2;
        let printed = sandbox.run(&format!(
            "kfarm clang++ $SIM -O{level} a.cpp; simulate ./a.out"
        ));
        assert_eq!(printed, format!("{}\n", 3 * count));
    }
}

#[test]
fn the_functions_that_call_them_are_made_kernels() {
    let sandbox = Sandbox::new();
    let function =
        |name| format!("define weak_odr void @\"nvptx$device${name}\"() {{\n  ret void\n}}\n");
    sandbox.write(
        "a.ll",
        format!(
            "target triple = \"nvptx64-nvidia-cuda\"\n{}{}",
            function("init"),
            function("fini")
        ),
    );
    for architecture in ["sm_80", "sm_90"] {
        sandbox.run(&format!(
            "kfarm codegen --cuda $CUDA a.ll --arch {architecture} -o a.cubin"
        ));
        let kernels = kfarm_image::resources(&sandbox.read("a.cubin"))
            .unwrap()
            .kernels;
        let mut names: Vec<_> = kernels.into_iter().map(|kernel| kernel.name).collect();
        names.sort();
        assert_eq!(names, ["nvptx$device$fini", "nvptx$device$init"]);
    }
}

#[test]
fn a_stock_object_that_has_lost_that_kernel_fails_the_link() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", source(1));
    sandbox.write(
        "before-ptxas",
        "sed -i '/entry nvptx.device.init/{s/.entry/.func/;n;/maxntid/d}' $word",
    );
    let ran = sandbox.try_run(
        "clang++ $GPU -c a.cpp; rm before-ptxas; clang++ $GPU a.o; kfarm clang++ $GPU a.o",
    );
    let said = "a.out: error: the sm_80 image lacks the kernel for constructors or destructors (nvptx$device$init)";
    assert!(ran.status == 1 && ran.stderr.contains(said), "{ran:?}");
    assert_eq!(
        sandbox
            .try_run("clang++ $GPU a.o; kfarm verify a.out")
            .status,
        1
    );
}
