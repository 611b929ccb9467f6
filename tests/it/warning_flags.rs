//! The choice of warnings is in no piece's key, and a backend's warnings are still stock's.

use crate::sandbox::Sandbox;

const SOURCE: &str = r##"
void g(char *);
void framed(void) { char large[999]; g(large); }
void looped(int *a, int n) {
#pragma clang loop vectorize(enable)
  for (int i = 1; i < n; i++) g((char *)a + i);
}
int kernel(int x) {
#pragma omp target map(x)
  x *= 3;
  return x;
}
"##;

#[test]
fn another_choice_of_warnings_compiles_nothing_again() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", SOURCE);
    let printed = sandbox.run(
        "for flags in '' -Wextra '-Wall -Wno-unused-variable -pedantic'; do \
         KFARM_VERBOSE=1 kfarm clang $BARE_GPU -O2 $flags -c a.c 2>&1 | grep -o 'reused . of.*\\|not vectorized'; done",
    );
    let again =
        "not vectorized\nreused 1 of 1 kernels, compiled 0 of 1 pieces, reused the host code\n";
    assert!(printed.ends_with(&again.repeat(2)), "{printed}");
}

#[test]
fn a_backends_warnings_follow_the_flags() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", SOURCE);
    let groups = |launcher: &str| {
        sandbox.run(&format!(
            "for flags in '' -Wno-pass-failed -Wno-frame-larger-than -Werror=frame-larger-than '-Werror -Wno-pass-failed \
             -Wno-error=frame-larger-than' -w '-Wno-everything -Wframe-larger-than'; do status=0
             {launcher} clang $BARE_GPU -O2 -Wframe-larger-than=500 $flags -c a.c 2> said || status=$?
             echo $status $(grep -o '\\[-W.*' said | sort -u); done"
        ))
    };
    let stocks = groups("");
    assert!(
        stocks.contains("0 [-Wframe-larger-than]\n") && stocks.contains("\n1 [-Werror,"),
        "{stocks}"
    );
    assert_eq!(groups("KFARM_STRICT=0 kfarm"), stocks);
}
