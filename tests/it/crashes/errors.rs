//! What cannot be repaired is an error at its line, with the calls that lead there from each guilty
//! kernel.

use crate::sandbox::Sandbox;

const HEADER: &str = "template <class T> inline void publish(T *slot, T value) {
  __atomic_store(slot, &value, __ATOMIC_RELEASE);
}
";

const TWO_GUILTY: &str = r#"#include "publish.h"
static void relay(double *slot) { publish(slot, 1.0); }
void first(double *a) {
#pragma omp target teams distribute parallel for map(a[:8])
  for (int i = 0; i < 8; ++i) relay(a + i);
}
void innocent(int *a) {
#pragma omp target map(a[:1])
  a[0] = 1;
}
static int odd(int x) {
#ifdef __NVPTX__
  asm("frobnicate.b32 %0, %0;" : "+r"(x));
#endif
  return x;
}
void second(int *a) {
  #pragma omp target map(a[:1])
  a[0] = odd(a[0]);
}
"#;

#[test]
fn every_guilty_kernel_is_named_in_one_run_and_the_innocent_are_cached() {
    let sandbox = Sandbox::new();
    sandbox.write("publish.h", HEADER);
    sandbox.write("a.cpp", TWO_GUILTY);
    let compile = "kfarm clang++ ${GPU/sm_80/sm_60} -c a.cpp";
    let ran = sandbox.try_run(&format!("KFARM_STRICT=0 {compile} -O2"));
    assert!(ran.status == 1 && !sandbox.path("a.o").exists() && sandbox.files("tmp").is_empty());
    insta::assert_snapshot!(ran.stderr);
    for flags in ["-O0", "-O2 -g"] {
        assert_eq!(
            sandbox.try_run(&format!("{compile} {flags}")).stderr,
            ran.stderr,
            "{flags}"
        );
    }
    assert_eq!(
        sandbox
            .try_run(&format!("KFARM_SPLIT=0 {compile} -O2"))
            .stderr,
        ran.stderr
    );

    sandbox.run(&format!(
        "sed -i s/RELEASE/RELAXED/ publish.h; sed -i s/frobnicate/not/ a.cpp; {compile} -O2"
    ));
    let stats = sandbox.stats();
    assert_eq!(
        [&stats["kernels"], &stats["hits"], &stats["failures"]],
        [3, 1, 4]
    );
}

#[test]
fn a_failure_of_no_known_kind_gets_its_line_too() {
    let sandbox = Sandbox::new();
    let source = r#"int warp_sum(int, int) __asm__("llvm.nvvm.redux.sync.add");
#ifndef __NVPTX__
#define warp_sum(x, mask) x
#endif
static int sum(int x) { return warp_sum(x, -1); }
void f(int *a) {
#pragma omp target map(a[:1])
  a[0] = sum(a[0]);
}"#;
    sandbox.write("a.c", source);
    let ran = sandbox.try_run("KFARM_STRICT=0 kfarm clang ${GPU/sm_80/sm_70} -O2 -c a.c");
    assert_eq!(ran.status, 1);
    insta::assert_snapshot!(ran.stderr);
}

#[test]
fn a_limit_is_blamed_on_the_kernel_that_hit_it() {
    let sandbox = Sandbox::with("tests/crashes/omp-fence.cpp");
    sandbox.write(
        "before-ptxas",
        "! grep -q fence.acq_rel $word || { echo Memory allocation failure >&2; exit 2; }",
    );
    let ran = sandbox
        .try_run("KFARM_STRICT=0 KFARM_MEMORY_LIMIT=3GiB kfarm clang++ $GPU -O2 -c omp-fence.cpp");
    assert_eq!(ran.status, 1);
    insta::assert_snapshot!(ran.stderr);
}

#[test]
fn a_frontends_error_is_clangs() {
    let sandbox = Sandbox::with("tests/crashes/omp-long-double.cpp");
    let [theirs, ours] = ["", "kfarm"].map(|launcher| {
        sandbox.try_run(&format!("{launcher} clang++ $GPU -c omp-long-double.cpp"))
    });
    assert!(
        ours.status == 1 && ours.stderr == theirs.stderr && ours.stderr.contains("'long double'"),
        "{ours:?}"
    );
}

const HAZARDS: &str = r#"#include <atomic>
void relaxed(std::atomic<int> *count, int n) {
  int sum = 0;
#pragma omp target teams distribute parallel for is_device_ptr(count) reduction(+ : sum)
  for (int i = 0; i < n; ++i) sum += count->fetch_add(1, std::memory_order_relaxed);
}
static int take(int *ticket) { return __atomic_fetch_add(ticket, 1, __ATOMIC_ACQ_REL); }
void ordered(int *a) {
#pragma omp target map(a[:2])
  a[1] = take(a);
}
void list(int *a, int n) {
#pragma omp target map(a[:1])
  {
    void **last = nullptr;
    for (int i = 0; i < n; ++i) {
      void **node = (void **)__builtin_alloca(8);
      *node = last, last = node;
    }
    for (; last; last = (void **)*last) ++a[0];
  }
}
"#;

#[test]
fn what_stock_compiles_wrongly_gets_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", HAZARDS);
    let compile = |flags: &str| sandbox.try_run(&format!("kfarm clang++ $GPU {flags} -c a.cpp"));
    let ran = compile("-O2 -Werror");
    assert_eq!(ran.status, 0);
    insta::assert_snapshot!(ran.stderr);
    assert_eq!(
        [compile("-O0").stderr, compile("-O2 -w").stderr],
        [ran.stderr, String::new()]
    );
}
