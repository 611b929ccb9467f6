//! Each file of IR, on each release of LLVM: what stock does, and what `kfarm codegen` does.

use super::{codegen, own_messages};
use crate::sandbox::Sandbox;
use crate::toolchain::{RELEASES, llvm_prefix};

#[derive(Clone, Copy, PartialEq)]
enum Then {
    Repairs,
    Blames,
    Warns,
    Passes,
}

const ALL: &[u32] = &RELEASES;
const OLD: &[u32] = &[15, 16];
const BEFORE_22: &[u32] = &[15, 16, 19];

/// `make` turns a source into `{name}.ll` first.
fn check(name: &str, architecture: &str, fails_on: &[u32], then: Then, make: &str) {
    let sandbox = Sandbox::with("tests/crashes");
    let mut record: Vec<(Vec<u32>, String)> = Vec::new();
    for release in RELEASES {
        let llvm = llvm_prefix(release).join("bin");
        let level = if make.contains(" -g") {
            "-O0 -g"
        } else {
            "-O2"
        };
        sandbox.run(&format!("export PATH={}:$PATH; {make}", llvm.display()));
        let stock = sandbox.try_run(&format!(
            "LLVM_DISABLE_SYMBOLIZATION=1 {}/llc -mcpu={architecture} -mattr=+ptx75 {name}.ll -o stock.s
            $CUDA/bin/ptxas {level} --gpu-name {architecture} stock.s",
            llvm.display()
        ));
        let fails = fails_on.contains(&release);
        assert_eq!(
            stock.status != 0,
            fails,
            "stock {release}: {}",
            stock.stderr
        );

        let ours = sandbox.try_run(&format!(
            "rm -f ours.cubin; {}",
            codegen(
                release,
                &format!("{name}.ll --arch {architecture} -o ours.cubin")
            )
        ));
        let is_blamed = fails && then == Then::Blames;
        assert_eq!(
            (ours.status, sandbox.path("ours.cubin").exists()),
            (i32::from(is_blamed), !is_blamed),
            "{release}: {ours:?}"
        );
        let said = own_messages(&ours.stderr);
        assert_eq!(
            said.matches("kfarm repaired").count(),
            usize::from(fails && then == Then::Repairs),
            "{release}: {said}"
        );
        assert_eq!(
            said.contains("warning: "),
            then == Then::Warns,
            "{release}: {said}"
        );
        assert!(!said.contains("'clean'"), "{release}: {said}");
        match record.last_mut().filter(|(_, last)| *last == said) {
            Some((releases, _)) => releases.push(release),
            None => record.push((vec![release], said)),
        }
    }
    let record: String = record
        .iter()
        .map(|(releases, said)| format!("LLVM {releases:?}\n{said}"))
        .collect();
    insta::assert_snapshot!(format!("{name}-{architecture}"), record, "");
}

macro_rules! table {
    ($($test:ident: $name:literal, $fails_on:expr, $then:ident;)*) => {$(
        #[test]
        fn $test() {
            check($name, "sm_70", $fails_on, Then::$then, "");
        }
    )*};
}

table! {
    a_pair_that_frees_nothing: "stacksave-no-dynamic-alloca", BEFORE_22, Repairs;
    a_vla_in_a_loop: "stacksave-vla-in-loop", BEFORE_22, Repairs;
    a_dynamic_alloca: "dynamic-alloca", BEFORE_22, Repairs;
    ordered_stores: "atomic-store-seq-cst", BEFORE_22, Repairs;
    ordered_loads: "atomic-load-acquire", BEFORE_22, Repairs;
    fence_orderings: "fence-orderings", BEFORE_22, Repairs;
    fence_scopes: "fence-scopes", ALL, Repairs;
    a_math_intrinsic: "math-intrinsic-sin", ALL, Repairs;
    a_wide_division: "int128-division", OLD, Repairs;
    an_alias_of_a_function: "alias-function", OLD, Repairs;
    an_alias_of_a_variable: "alias-variable", ALL, Repairs;
    line_tables: "line-tables-optimised", ALL, Repairs;
    circular_globals: "circular-globals", ALL, Blames;
    a_wide_swap: "atomic-cmpxchg-i128", ALL, Blames;
    quad_precision: "fp128-arithmetic", ALL, Blames;
    a_constructor: "global-ctor", BEFORE_22, Blames;
    a_dotted_external_name: "dotted-external-name", ALL, Blames;
    too_much_constant_memory: "too-much-constant", ALL, Blames;
    too_much_shared_memory: "too-much-shared", ALL, Blames;
    ordered_updates: "atomic-rmw-ordering", &[], Warns;
    an_alloca_in_a_loop: "alloca-in-loop-all-live", &[], Warns;
    a_narrow_swap: "atomic-cmpxchg-i8", &[], Passes;
}

#[test]
fn ordered_stores_on_an_old_gpu() {
    check("atomic-store-seq-cst", "sm_60", ALL, Then::Blames, "");
}

const TO_IR: &str = "clang -cc1 -triple nvptx64-nvidia-cuda -emit-llvm -fdebug-compilation-dir=.";

#[test]
fn a_fence_from_the_builtin() {
    check(
        "fence-builtin",
        "sm_70",
        BEFORE_22,
        Then::Repairs,
        &format!("{TO_IR} fence-builtin.c"),
    );
}

#[test]
fn a_dotted_local_name_in_debug_info() {
    let make =
        format!("{TO_IR} -debug-info-kind=limited -dwarf-version=2 debug-func-name.c # As -g");
    check("debug-func-name", "sm_70", BEFORE_22, Then::Repairs, &make);
}
