//! An edit renames every kernel of its file, and the link must still compile only the one that
//! changed.

use super::{flang, verify};
use crate::sandbox::Sandbox;
use crate::toolchain::environment;

/// The first kernel moves from line 8 to line 11, so its name also gets longer. The function is
/// inlined with a scope for its argument, and so is each parallel region.
const C: &str = "#pragma omp declare target
static double calls;
static void scale(double *restrict a, const double *restrict b) { *a = *b * 3 + calls; }
#pragma omp end declare target

int main(void) {
  double a[64] = {0}, b[64] = {0}, sum = 0;
#pragma omp target teams distribute parallel for map(a, b)
  for (int i = 0; i < 64; ++i) scale(a + i, b + i);
#pragma omp target teams distribute parallel for map(a) reduction(+ : sum)
  for (int i = 0; i < 64; ++i) sum += a[i];
#pragma omp target map(a)
  calls += 1.25 * a[0];
  return sum > 0;
}
";

const FORTRAN: &str = "module shared
  real(8) :: calls
  !$omp declare target(calls)
end module
program main
  use shared
  real(8) :: a(64), s = 0
  !$omp target teams distribute parallel do map(a)
  do i = 1, 64
    a(i) = sqrt(real(i, 8)) + calls
  end do
  !$omp target teams distribute parallel do map(a) reduction(+ : s)
  do i = 1, 64
    s = s + sin(a(i))
  end do
  !$omp target map(a)
  calls = calls + 1.25 * a(1)
  !$omp end target
  print *, s
end program
";

/// Edits the last kernel, adds lines above all, and saves the file under a new inode. `link` must
/// then compile one piece.
fn relinks_one_piece(sandbox: &Sandbox, release: u32, source: &str, compile: &str, link: &str) {
    let build = format!(
        "{} {compile} -c {source} -o a.o; kfarm stats --reset; kfarm {link} a.o",
        environment(release)
    );
    sandbox.run(&build);
    sandbox.run(&format!("(echo; echo; echo; sed s/1.25/1.251/ {source}) >new; mv {source} old; mv new {source}; {build}"));
    let stats = sandbox.stats();
    assert_eq!(
        (stats["pieces"].as_u64(), stats["piece_hits"].as_u64()),
        (Some(4), Some(3)),
        "{compile}"
    );
}

#[test]
fn objects_of_clang_and_of_kfarm_keep_their_keys() {
    for (release, compile) in [
        (19, "kfarm $CC"),
        (19, "$CC"),
        (21, "$CC"),
        (23, "kfarm $CC"),
    ] {
        let sandbox = Sandbox::new();
        // The runtime that 23 borrows lacks its reductions.
        let source = if release == 23 {
            C.replace("reduction(+ : sum)", "map(sum)")
        } else {
            C.to_owned()
        };
        sandbox.write("a.c", source);
        relinks_one_piece(
            &sandbox,
            release,
            "a.c",
            &format!("{compile} $AMD -O2"),
            "$CC $AMD -O2",
        );
    }
}

#[test]
fn flang_takes_the_same_link() {
    let sandbox = Sandbox::new();
    sandbox.write("a.f90", FORTRAN);
    relinks_one_piece(
        &sandbox,
        22,
        "a.f90",
        &format!("kfarm {}", flang()),
        &flang(),
    );
    assert_eq!(verify(&sandbox, 22, &format!("{} a.o", flang())), 3);
}

#[test]
fn moved_kernels_keep_their_keys_and_get_stocks_lines() {
    let sandbox = Sandbox::new();
    // Stock clang 21 crashes on a reduction with debug info.
    sandbox.write("a.c", C.replace("reduction(+ : sum)", "map(sum)"));
    relinks_one_piece(&sandbox, 21, "a.c", "$CC $AMD -O2 -g", "$CC $AMD -O2 -g");
    let [ours, stock] = ["a.out", "stock"].map(|program| {
        sandbox.run(&format!(
            "{} [ -e {program} ] || $CC $AMD -O2 -g a.o -o {program}
            clang-offload-packager {program} --image=file=image
            llvm-dwarfdump-22 --debug-line image | awk '/^0x/ {{ print $2 }}' | sort -nu
            llvm-dwarfdump-22 image | grep -o '__omp_offloading_[^\"]*\\|kfarm[^\"]*' | sort -u",
            environment(21)
        ))
    });
    assert!(
        ours.contains("\n16\n") && ours.contains("_main_l11"),
        "{ours}"
    );
    assert_eq!(ours, stock);
}
