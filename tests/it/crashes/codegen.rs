//! `kfarm codegen` as a stand-in for llc.

use super::codegen;
use crate::sandbox::Sandbox;
use crate::toolchain::{RELEASES, llvm_bin, llvm_prefix};

const TYPED: &str = "define void @scale(double addrspace(1)* %a, i64* %at) {
  %i = load i64, i64* %at
  %slot = getelementptr double, double addrspace(1)* %a, i64 %i
  %x = load double, double addrspace(1)* %slot
  %twice = fmul double %x, 3.0
  %y = fadd double %twice, 1.0
  store double %y, double addrspace(1)* %slot
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (double addrspace(1)*, i64*)* @scale, !\"kernel\", i32 1}
";

#[test]
fn the_ptx_is_llcs_and_typed_pointers_are_read() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ll", TYPED);
    for release in RELEASES {
        let ours = sandbox.run(&codegen(release, "a.ll --arch sm_70 -o -"));
        let version = ours.split_once(".version ").unwrap().1[..3].replace('.', "");
        let llc = llvm_prefix(release).join("bin/llc");
        let theirs = sandbox.run(&format!(
            "{} -mtriple=nvptx64-nvidia-cuda -mcpu=sm_70 -mattr=+ptx{version} a.ll -o -",
            llc.display()
        ));
        assert!(ours.contains(".entry scale"));
        assert_eq!(ours, theirs, "LLVM {release}");
    }
}

#[test]
fn text_bitcode_and_standard_input_share_one_result() {
    let sandbox = Sandbox::with("tests/crashes/fence-orderings.ll");
    let run = |input: &str, output: &str| codegen(19, &format!("{input} --arch sm_70 -o {output}"));
    sandbox.run(&format!(
        "{}; printf '\\xef\\xbb\\xbf' | cat - fence-orderings.ll | sed 's/$/\\r/' | {}",
        run("fence-orderings.ll", "a.cubin"),
        run("-", "b.cubin")
    ));
    assert_eq!(
        [
            &sandbox.stats()["pieces_compiled"],
            &sandbox.stats()["piece_hits"]
        ],
        [1, 1]
    );
    sandbox.run(&format!(
        "llvm-as fence-orderings.ll -o a.bc; {}",
        run("a.bc", "c.cubin")
    ));
    assert!(
        sandbox.read("a.cubin") == sandbox.read("b.cubin")
            && sandbox.read("a.cubin") == sandbox.read("c.cubin")
    );
    assert!(sandbox.run("llvm-readelf -h a.cubin").contains("EXEC"));
    assert!(
        sandbox
            .run(&format!(
                "{} -c; llvm-readelf -h a.cubin",
                run("a.bc", "a.cubin")
            ))
            .contains("REL")
    );
}

#[test]
fn llvms_own_device_runtime_compiles() {
    let sandbox = Sandbox::new();
    let runtime = llvm_bin().join("../lib/libomptarget-nvptx-sm_70.bc");
    let stock = sandbox.try_run(&format!(
        "LLVM_DISABLE_SYMBOLIZATION=1 llc -mcpu=sm_70 -mattr=+ptx75 {} -o -",
        runtime.display()
    ));
    assert!(stock.stderr.contains("Cannot select"));
    let ptx = sandbox.run(&codegen(
        19,
        &format!("{} --arch sm_70 -o -", runtime.display()),
    ));
    assert!(ptx.contains("__kmpc_target_init") && ptx.matches("st.release.sys").count() == 20);
}

#[test]
fn bad_input_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ll", TYPED);
    sandbox.write("typo.ll", TYPED.replace("fmul", "fmull"));
    sandbox.write(
        "host.ll",
        format!("target triple = \"x86_64-pc-linux-gnu\"\n{TYPED}"),
    );
    sandbox.write("noise.bc", b"\x7fELF\0\0");
    sandbox.write("cut.bc", b"BC\xc0\xde\x35\x14\0\0");
    let arguments = [
        "missing.ll",
        "typo.ll",
        "host.ll",
        "noise.bc",
        "cut.bc",
        "a.ll --cuda /nowhere",
        "a.ll -o no/a.ptx",
        "a.ll --arch sm_21",
    ];
    let errors = arguments.map(|words| {
        let defaults = [("--cuda", "$CUDA"), ("--arch", "sm_70"), ("-o", "a.ptx")]
            .into_iter()
            .filter(|(flag, _)| !words.contains(flag));
        let defaults: String = defaults
            .map(|(flag, value)| format!(" {flag} {value}"))
            .collect();
        let ran = sandbox.try_run(&format!("kfarm codegen {words}{defaults}"));
        assert!(
            ran.status == 1 && !sandbox.path("a.ptx").exists(),
            "{words}: {ran:?}"
        );
        ran.stderr
            .replace(&crate::toolchain::cuda().display().to_string(), "CUDA")
    });
    insta::assert_snapshot!(errors.concat());
}

#[test]
fn a_crash_of_llvms_reader_is_named_with_its_cause() {
    let sandbox = Sandbox::new();
    let depth = 500_000;
    sandbox.write(
        "deep.ll",
        format!(
            "@g = external global {}i8{}\n",
            "{".repeat(depth),
            "}".repeat(depth)
        ),
    );
    let ran =
        sandbox.try_run("ulimit -s 8192; kfarm codegen deep.ll --cuda $CUDA --arch sm_70 -o a.ptx");
    assert_eq!(ran.status, 1);
    assert!(
        ran.stderr
            .starts_with("deep.ll: error: LLVM's reader crashed on this file (signal: 11"),
        "{ran:?}"
    );
}
