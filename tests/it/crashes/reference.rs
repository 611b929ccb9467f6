//! Repaired code against what LLVM 22 gives for the same IR, for every member of each family.

use super::codegen;
use crate::sandbox::Sandbox;
use crate::toolchain::{RELEASES, llvm_prefix};
use std::collections::BTreeMap;

const TRIPLE: &str = "target triple = \"nvptx64-nvidia-cuda\"\n";
const SCOPES: [&str; 3] = ["", "syncscope(\"block\") ", "syncscope(\"device\") "];

/// For each function, its instructions that `wanted` accepts, without their operands.
fn mnemonics(ptx: &str, wanted: fn(&str) -> bool) -> BTreeMap<&str, Vec<&str>> {
    let functions = ptx.split("// -- Begin function ").skip(1);
    let of = |function| {
        let mut words = str::split(function, [' ', '\t', '\n', ';']);
        (
            words.next().unwrap(),
            words.filter(|word| wanted(word)).collect(),
        )
    };
    functions.map(of).collect()
}

fn matches_llvm_22(module: &str, architecture: &str, functions: usize, wanted: fn(&str) -> bool) {
    let sandbox = Sandbox::new();
    sandbox.write("a.ll", module);
    let llc = llvm_prefix(22).join("bin/llc");
    let reference = sandbox.run(&format!(
        "{} -mcpu={architecture} -mattr=+ptx75 a.ll -o -",
        llc.display()
    ));
    let reference = mnemonics(&reference, wanted);
    assert_eq!(
        reference.values().filter(|found| !found.is_empty()).count(),
        functions
    );
    for release in [15, 16, 19] {
        let ptx = sandbox.run(&codegen(
            release,
            &format!("a.ll --arch {architecture} -o -"),
        ));
        assert_eq!(mnemonics(&ptx, wanted), reference, "LLVM {release}");
    }
}

fn is_ordered(word: &str) -> bool {
    ["fence.", "membar.", "ld.acquire", "st.release"]
        .iter()
        .any(|start| word.starts_with(start))
}

#[test]
fn ordered_loads_and_stores_of_every_type_scope_and_space() {
    let types = [
        ("i8", 1),
        ("i16", 2),
        ("i32", 4),
        ("i64", 8),
        ("half", 2),
        ("float", 4),
        ("double", 8),
        ("ptr", 8),
    ];
    let mut module = TRIPLE.to_owned();
    let mut shared = 0;
    for (number, (of, size)) in types.into_iter().enumerate() {
        for (space, volatile) in [(0, ""), (0, "volatile "), (1, ""), (3, ""), (5, "")] {
            for (scope, spelled) in SCOPES.iter().enumerate() {
                for (load, store) in [("acquire", "release"), ("seq_cst", "seq_cst")] {
                    let pointer = format!("ptr addrspace({space}) %p");
                    module += &format!(
                        "define void @f{number}_{space}_{scope}_{load}_{}({pointer}) {{
  %v = load atomic {volatile}{of}, {pointer} {spelled}{load}, align {size}
  store atomic {volatile}{of} %v, {pointer} {spelled}{store}, align {size}
  ret void\n}}\n",
                        volatile.len()
                    );
                    shared += usize::from(space != 5);
                }
            }
        }
    }
    matches_llvm_22(&module, "sm_70", shared, is_ordered);
}

fn fences(scopes: &[&str]) -> String {
    let all = scopes.iter().flat_map(|scope| {
        ["acquire", "release", "acq_rel", "seq_cst"].map(|ordering| format!("{scope}{ordering}"))
    });
    let functions = all.enumerate().map(|(number, fence)| {
        format!("define void @f{number}() {{\n  fence {fence}\n  ret void\n}}\n")
    });
    TRIPLE.to_owned() + &functions.collect::<String>()
}

#[test]
fn fences_of_every_ordering_and_scope() {
    matches_llvm_22(&fences(&SCOPES), "sm_70", 12, is_ordered);
    matches_llvm_22(&fences(&[""]), "sm_60", 4, is_ordered);
}

#[test]
fn the_stack_is_saved_grown_and_restored_in_the_same_order() {
    let module = format!(
        "{TRIPLE}declare ptr @llvm.stacksave()\ndeclare void @llvm.stackrestore(ptr)\ndeclare void @use(ptr)
define void @f(i32 %n) {{
  %outer = call ptr @llvm.stacksave()
  %a = alloca double, i32 %n, align 32
  call void @use(ptr %a)
  %inner = call ptr @llvm.stacksave()
  %b = alloca [3 x i8], i32 %n, align 1
  call void @use(ptr %b)
  call void @llvm.stackrestore(ptr %inner)
  call void @llvm.stackrestore(ptr %outer)
  ret void\n}}\n"
    );
    matches_llvm_22(&module, "sm_70", 1, |word| {
        [
            "stacksave.u64",
            "alloca.u64",
            "stackrestore.u64",
            "call.uni",
        ]
        .contains(&word)
    });
}

#[test]
fn a_128_bit_access_is_one_instruction_or_an_error() {
    let sandbox = Sandbox::new();
    let body = "  %v = load atomic i128, ptr %p acquire, align 16\n  store atomic i128 %v, ptr %p seq_cst, align 16\n  ret void\n}";
    sandbox.write(
        "a.ll",
        format!("{TRIPLE}define ptx_kernel void @f(ptr %p) {{\n{body}\n"),
    );
    for release in RELEASES {
        let ran = sandbox.try_run(&codegen(release, "a.ll --arch sm_80 -o -"));
        match release {
            // Their PTX is older than the instruction.
            15 | 16 => assert_eq!(
                ran.stderr.matches("of i128 [wide-atomic]").count(),
                2,
                "{ran:?}"
            ),
            _ => assert_eq!(
                mnemonics(&ran.stdout, is_ordered)["f"],
                ["ld.acquire.sys.b128", "fence.sc.sys", "st.release.sys.b128"]
            ),
        }
    }
}

#[test]
fn every_math_intrinsic_of_each_release_compiles() {
    let families = [
        (15, "sin cos exp exp2 log log2 log10", "T", "T"),
        (15, "pow", "T", "T, T"),
        (15, "powi", "T", "T, i32"),
        (15, "lround llround lrint llrint", "i64", "T"),
        (19, "tan asin acos atan sinh cosh tanh exp10", "T", "T"),
        (19, "ldexp", "T", "T, I"),
        (19, "frexp", "{ T, I }", "T"),
        (22, "atan2", "T", "T, T"),
        (22, "sincos sincospi modf", "{ T, T }", "T"),
    ];
    let types = [
        ("half", "f16", "i32"),
        ("float", "f32", "i32"),
        ("double", "f64", "i32"),
        ("<2 x float>", "v2f32", "<2 x i32>"),
    ];
    let sandbox = Sandbox::new();
    for release in RELEASES {
        let mut module = TRIPLE.to_owned();
        for (_, names, result, parameters) in families.iter().filter(|family| family.0 <= release) {
            for (name, (real, suffix, integer)) in
                names.split(' ').flat_map(|name| types.map(|of| (name, of)))
            {
                let [result, parameters] =
                    [result, parameters].map(|text| text.replace('T', real).replace('I', integer));
                let arguments: Vec<String> = parameters
                    .split(", ")
                    .enumerate()
                    .map(|(at, of)| format!("{of} %a{at}"))
                    .collect();
                let arguments = arguments.join(", ");
                let callee = format!("@llvm.{name}.{suffix}");
                if result != "i64" || !real.starts_with('<') {
                    module += &format!(
                        "declare {result} {callee}({parameters})\ndefine {result} @{name}_{suffix}({arguments}) {{
  %r = call {result} {callee}({arguments})\n  ret {result} %r\n}}\n"
                    );
                }
            }
        }
        sandbox.write("a.ll", module);
        let ptx = sandbox.run(&codegen(release, "a.ll --arch sm_70 -o -"));
        assert!(
            ptx.contains("__nv_powif") && !ptx.contains(".extern"),
            "LLVM {release}"
        );
    }
}
