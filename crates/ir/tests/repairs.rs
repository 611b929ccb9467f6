//! The repairs that need no PTX run on the CPU, where a program must print what it did before.

use kfarm_ir::{BackendLimitation, Program};
use kfarm_target::nvptx::Features;
use proptest::prelude::*;
use std::process::Command;

/// Without the PTX stack instructions, so that only the repairs that a CPU can run are made.
const CPU: Features = Features { sm: 0, ptx: 0 };

/// The output of a script that gets `input` on standard input.
fn shell(script: &str, input: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("input"), input).unwrap();
    let clang = std::env::var("KFARM_TEST_CLANG").unwrap_or_else(|_| "clang-19".into());
    let mut command = Command::new("sh");
    command.args([
        "-ec",
        &format!("ulimit -v 4194304; ulimit -t 60; exec <input; {script}"),
    ]);
    let output = command
        .env("CLANG", clang)
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "scripts/test installs clang\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Returns the repaired IR.
fn keeps_its_output(source: &str, limitation: BackendLimitation, library: &str) -> String {
    let before = shell(
        "$CLANG -O1 -fno-math-errno -S -emit-llvm -o - -x c -",
        source,
    );
    let after = Program::parse(&before)
        .unwrap()
        .repair(limitation, CPU)
        .unwrap()
        .text;
    let run = |module| {
        shell(
            &format!("echo '{library}' >lib.c; $CLANG -x ir - -x c lib.c -lm; ./a.out"),
            module,
        )
    };
    let printed = run(&before);
    assert!(!printed.is_empty());
    assert_eq!(run(&after), printed);
    after
}

#[test]
fn wide_divisions_give_the_same_quotients_and_remainders() {
    let source = r#"int printf(const char *, ...);
typedef unsigned __int128 U;
typedef __int128 S;
typedef U Two __attribute__((vector_size(32)));
__attribute__((noinline)) void show(U x) { printf("%016lx%016lx\n", (long)(x >> 64), (long)x); }
__attribute__((noinline)) void lanes(Two *a, Two *b) { *a /= *b; }
__attribute__((noinline)) U rest(U a, U b) { return a % b; }
__attribute__((noinline)) S signed_rest(S a, S b) { return a % b; }
int main(void) {
  U top = (U)1 << 127, values[64] = {1, 2, 7, -1, -2, -7, top, top - 1, top + 1, (U)1 << 64, ~0UL}, seed = 1;
  for (int i = 11; i < 64; ++i) values[i] = ((seed = seed * 0x9e3779b97f4a7c15 + 1) >> (i * 5 % 120)) | 1;
  for (int i = 0; i < 64 * 64; ++i) {
    U a = values[i / 64], b = values[i % 64];
    Two left = {a, b}, right = {b, a};
    lanes(&left, &right);
    show(a / b), show(rest(a, b)), show(left[0] ^ left[1] << 1);
    if (a != top || b != -1) show((S)a / (S)b), show(signed_rest(a, b));
  }
}"#;
    let repaired = keeps_its_output(source, BackendLimitation::Division, "");
    assert!(
        Program::parse(&repaired)
            .unwrap()
            .sites(BackendLimitation::Division)
            .is_empty()
    );
}

#[test]
fn a_hoisted_alloca_gives_the_same_sums() {
    let source = r#"int printf(const char *, ...);
__attribute__((always_inline)) static inline int step(int x) {
  if (x < 3) return x;
  volatile int *ramp = __builtin_alloca(32);
  for (int k = 0; k < 8; ++k) ramp[k] = x * k;
  return ramp[x & 7];
}
int main(int n, char **words) {
  long sum = 0;
  for (int i = 0; i < n * 3000000; ++i) sum += step(i);
  printf("%ld\n", sum);
}"#;
    assert!(
        !keeps_its_output(source, BackendLimitation::Stack, "")
            .contains("call void @llvm.stackrestore")
    );
}

#[test]
fn an_alias_leads_to_the_same_memory() {
    let source = r#"int printf(const char *, ...);
volatile int total;
static volatile int view __attribute__((alias("total")));
__attribute__((noinline)) int twice(int x) { return 2 * x; }
static int again(int) __attribute__((alias("twice")));
int main(int n, char **words) { view = again(n + 20); printf("%d\n", total); }"#;
    let before = shell("$CLANG -S -emit-llvm -o - -x c -", source);
    let after = Program::parse(&before)
        .unwrap()
        .repair(BackendLimitation::Alias, CPU)
        .unwrap()
        .text;
    assert!(!after.contains(" alias ") && shell("$CLANG -x ir -; ./a.out", &after) == "42\n");
}

#[test]
fn math_goes_to_the_function_of_the_same_meaning() {
    let source = r#"int printf(const char *, ...);
typedef float Four __attribute__((vector_size(16)));
int main(int n, char **words) {
  double x = 1.37 * n;
  int exponent;
  Four lanes = __builtin_elementwise_cos((Four){x, -x, 2 * x, 0});
  double fraction = __builtin_frexp(x * 100, &exponent);
  printf("%a %a %a %d %ld ", __builtin_sin(x), __builtin_powf(x, 2.7f), fraction, exponent, __builtin_lround(-x * 9));
  printf("%a %a %a %a\n", lanes[1], lanes[2], lanes[3], __builtin_ldexp(x, -n));
}"#;
    let library = "#include <math.h>
        double __nv_sin(double x) { return sin(x); } float __nv_cosf(float x) { return cosf(x); }
        float __nv_powf(float x, float y) { return powf(x, y); } long __nv_llround(double x) { return llround(x); }
        double __nv_frexp(double x, int *e) { return frexp(x, e); } double __nv_ldexp(double x, int e) { return ldexp(x, e); }";
    let repaired = keeps_its_output(source, BackendLimitation::Math, library);
    assert!(
        Program::parse(&repaired)
            .unwrap()
            .sites(BackendLimitation::Math)
            .is_empty()
    );
}

fn stack_repair(body: &str, target: Features) -> Option<String> {
    let module = format!(
        "define void @f(i1 %more) {{\nentry:\n  br label %loop\nloop:\n{body}\n  br i1 %more, label %loop, label %end\nend:\n  ret void\n}}\n"
    );
    Program::parse(&module)
        .unwrap()
        .repair(BackendLimitation::Stack, target)
        .map(|repaired| repaired.text)
}

#[test]
fn a_restore_that_matters_is_never_dropped() {
    let save = "%m = call ptr @llvm.stacksave()";
    let alloca = "%a = alloca i64";
    let restore = "call void @llvm.stackrestore(ptr %m)";
    assert!(stack_repair(&[save, alloca, restore].join("\n"), CPU).is_some());
    let unsafe_to_hoist = [
        // The save comes after the alloca, so the restore does not free it.
        [alloca, save, restore].join("\n"),
        [
            save,
            alloca,
            "br i1 %more, label %loop, label %on\non:",
            restore,
        ]
        .join("\n"),
        [save, "%a = alloca i64, i1 %more", restore].join("\n"),
        [save, alloca, "call void @use(ptr %m)", restore].join("\n"),
    ];
    for body in unsafe_to_hoist {
        assert_eq!(stack_repair(&body, CPU), None, "{body}");
        assert!(
            stack_repair(&body, Features { sm: 70, ptx: 73 })
                .unwrap()
                .contains("stackrestore.u64"),
            "{body}"
        );
    }
}

#[test]
fn an_alias_that_the_linker_could_part_from_its_target_stays() {
    for module in [
        "@t = weak global i32 0\n@a = internal alias i32, ptr @t\n",
        "@t = global i32 0\n@a = alias i32, ptr @t\n",
    ] {
        assert!(
            Program::parse(module)
                .unwrap()
                .repair(BackendLimitation::Alias, CPU)
                .is_none()
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Users' own text is read too, to find its lines.
    #[test]
    fn a_damaged_module_is_read_without_a_panic(which in 0..64_usize, cuts in prop::collection::vec((any::<prop::sample::Index>(), 0..12_usize, "[ ,(){}<>\"%@!é\n]{0,2}"), 1..6)) {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/crashes")).unwrap();
        let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).filter(|path| path.extension().unwrap() == "ll").collect();
        paths.sort();
        let mut text: Vec<char> = std::fs::read_to_string(&paths[which % paths.len()]).unwrap().chars().collect();
        for (at, length, new) in cuts {
            let start = at.index(text.len());
            text.splice(start..(start + length).min(text.len()), new.chars());
        }
        let text: String = text.into_iter().collect();
        if let Ok(program) = Program::parse(&text) {
            for site in BackendLimitation::suspects("").iter().chain(&BackendLimitation::HAZARDS).flat_map(|&limitation| program.sites(limitation)) {
                prop_assert!(program.place(&site).line as usize <= text.lines().count() && !site.what.is_empty());
            }
        }
    }
}
