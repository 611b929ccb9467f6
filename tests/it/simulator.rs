//! The PTX simulator itself: it computes as a GPU does, and fails where one would.

use crate::sandbox::{Ran, Sandbox};

/// Runs `statements` in each of 64 threads, whose number is `i`. `a` has 64 elements, and `host` is
/// not mapped.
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
fn arithmetic_is_the_hosts() {
    let sandbox = Sandbox::with("tests/inputs/simulator/arithmetic.c");
    for level in ["-O0", "-O2"] {
        assert_eq!(
            sandbox.run(&format!(
                "clang $SIM {level} arithmetic.c -lm; simulate ./a.out"
            )),
            "compared\n"
        );
    }
}

#[test]
fn lanes_exchange_values_as_the_manual_says() {
    let ran = run_kernel(
        r#"int down = __nvvm_shfl_sync_down_i32(-1, i, 3, 31), up = __nvvm_shfl_sync_up_i32(-1, i, 3, 0x1800);
  int across = __nvvm_shfl_sync_bfly_i32(-1, i, 5, 31), chosen = __nvvm_shfl_sync_idx_i32(-1, i, 2, 0x101f);
  unsigned ballot = __nvvm_vote_ballot_sync(-1, i % 4 == 1), active = i & 2 ? __nvvm_activemask() : 0;
  __atomic_fetch_add(a + 63, __nvvm_bar0_popc(i < 40), __ATOMIC_RELAXED);
  if (i == 36 || i == 62) printf("%d %d %d %d %x %x\n", down, up, across, chosen, ballot, active);"#,
    );
    assert_eq!(
        ran.stdout, "39 33 33 34 22222222 0\n62 59 59 50 22222222 cccccccc\nhost 2560\n",
        "{ran:?}"
    );
}

#[test]
fn a_kernel_can_call_a_function_of_a_shared_library() {
    let sandbox = Sandbox::new();
    sandbox.write("library.c", "int answer(void) { return 42; }\nvoid *address(void) {\n  void *found;\n#pragma omp target map(from : found)\n  found = answer;\n  return found;\n}\n");
    sandbox.write("main.c", "void *address(void);\nint main(void) {\n  long found = (long)address();\n#pragma omp target map(found)\n  found = ((int (*)(void))found)();\n  return found;\n}\n");
    let ran = sandbox
        .try_run("clang $SIM -shared -fPIC library.c -o library.so; clang $SIM main.c ./library.so; simulate ./a.out");
    assert_eq!(ran.status, 42, "{ran:?}");
}

#[test]
fn printf_and_malloc_work() {
    let ran = run_kernel(
        r#"int *volatile own = malloc(8); own[1] = i; a[i] = own[1]; free(own);
  if (i == 2) printf("%d|%5.2f|%s|%lx|%c|%-*d|%%\n", -i, i / 3.0, "text", (long)i << 40, 'z', 3, 7);"#,
    );
    assert_eq!(
        ran.stdout, "-2| 0.67|text|20000000000|z|7  |%\nhost 63\n",
        "{ran:?}"
    );
}

#[test]
fn a_fault_fails_the_run_and_names_the_kernel() {
    let faults = [
        (
            "a[i + 1] = 1;",
            "at offset 256 is out of bounds of 256 bytes of Global memory (thread 63",
        ),
        ("*host = 1;", "is no address of device memory"),
        (
            "int *volatile own = malloc(4); asm volatile(\"\" :: \"l\"(own)); free(own); a[i] = *own;",
            "out of bounds of 0 bytes",
        ),
        ("*(volatile int *)((char *)a + 1 + i) = 1;", "is misaligned"),
        (
            "if (i == 5) __builtin_trap();",
            "it reached a `trap` (thread 5",
        ),
        (
            r#"asm volatile("pmevent 1;");"#,
            "unknown instruction `pmevent`",
        ),
        (
            r#"asm volatile("barrier.sync %0;" :: "r"(1 + i / 32));"#,
            "deadlock\n  one waits at barrier 1",
        ),
        (
            "while (i == 0 && !a[1]) {}",
            "polls memory that nothing changes",
        ),
    ];
    for (statements, cause) in faults {
        let ran = run_kernel(statements);
        assert!(
            ran.status != 0 && ran.stdout.is_empty(),
            "{statements}: {ran:?}"
        );
        assert!(
            ran.stderr.contains("_main_l10: ") && ran.stderr.contains(cause),
            "{statements}: {ran:?}"
        );
    }
}

#[test]
fn a_kernel_that_the_cubin_has_under_another_name_is_not_found() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.run("clang $SIM -c two-kernels.c");
    sandbox.misname("two-kernels.o", "main_l6");
    let ran = sandbox.try_run("clang $SIM two-kernels.o; simulate ./a.out");
    assert!(
        ran.status != 0
            && ran
                .stderr
                .contains("the linked image has no kernel __omp_offloading_"),
        "{ran:?}"
    );
}
