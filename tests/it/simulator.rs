//! The PTX simulator itself: it computes as a GPU does, and fails where one would.

use crate::sandbox::{Ran, Sandbox};

/// Runs `statements` in each of 64 threads, whose number is `i`. `a` has 64 elements, and `host` is not mapped.
fn run_kernel(statements: &str) -> Ran {
    let sandbox = Sandbox::new();
    let source = format!(
        "#include <stdio.h>
#include <stdlib.h>
static void body(volatile int *a, volatile int *host, int i) {{
#ifdef __NVPTX__
  {statements}
#endif
}}
int main(void) {{
  int a[64] = {{0}}, *host = malloc(4);
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(a) is_device_ptr(host)
  for (int i = 0; i < 64; ++i) body(a, host, i);
  printf(\"host %d\\n\", a[63]);
}}
"
    );
    sandbox.write("a.c", source);
    sandbox.run("clang $SIM -O1 a.c");
    sandbox.try_run("simulate ./a.out")
}

#[test]
fn printf_and_malloc_work() {
    let ran = run_kernel(
        r#"int *volatile own = malloc(8); own[1] = i; a[i] = own[1]; free(own);
  if (i == 2) printf("%d|%5.2f|%s|%lx|%c|%-*d|%%\n", -i, i / 3.0, "text", (long)i << 40, 'z', 3, 7);"#,
    );
    assert_eq!(ran.stdout, "-2| 0.67|text|20000000000|z|7  |%\nhost 63\n", "{ran:?}");
}

#[test]
fn a_fault_fails_the_run_and_names_the_kernel() {
    let faults = [
        ("a[i + 1] = 1;", "at offset 256 is out of bounds of 256 bytes of Global memory (thread 63"),
        ("*host = 1;", "is no address of device memory"),
        ("int *volatile own = malloc(4); free(own); a[i] = *own;", "out of bounds of 0 bytes"),
        ("*(volatile int *)((char *)a + 1 + i) = 1;", "is misaligned"),
        ("if (i == 5) __builtin_trap();", "it reached a `trap` (thread 5"),
        (r#"asm volatile("pmevent 1;");"#, "unknown instruction `pmevent`"),
        (r#"asm volatile("barrier.sync %0;" :: "r"(1 + i / 32));"#, "deadlock\n  one waits at barrier 1"),
        ("while (i == 0 && !a[1]) {}", "polls memory that nothing changes"),
    ];
    for (statements, cause) in faults {
        let ran = run_kernel(statements);
        assert!(ran.status != 0 && ran.stdout.is_empty(), "{statements}: {ran:?}");
        assert!(ran.stderr.contains("_main_l10: ") && ran.stderr.contains(cause), "{statements}: {ran:?}");
    }
}

#[test]
fn a_kernel_that_the_cubin_has_under_another_name_is_not_found() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.run("clang $SIM -c two-kernels.c");
    sandbox.misname("two-kernels.o", "main_l6");
    let ran = sandbox.try_run("clang $SIM two-kernels.o; simulate ./a.out");
    assert!(ran.status != 0 && ran.stderr.contains("the linked image has no kernel __omp_offloading_"), "{ran:?}");
}
