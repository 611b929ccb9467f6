//! Coverage and profile-guided optimisation see the host's copies of kernels as they do with the
//! stock compiler.

use crate::sandbox::Sandbox;

const SOURCE: &str = "static int sum(int n) {
  int total = 0;
#pragma omp target parallel num_threads(1) map(total)
  for (int i = 0; i < n; ++i)
    if (i % 7)
      total += i;
  return total;
}
int main(void) { return sum(100) != 4215; }
";

/// The kernel runs on the host, where the counters are.
fn profile(sandbox: &Sandbox, launcher: &str, flags: &str) {
    sandbox.run(&format!(
        "{launcher} clang $GPU {flags} -c a.c; clang $GPU {flags} a.o
        OMP_TARGET_OFFLOAD=DISABLED LLVM_PROFILE_FILE=a.profraw ./a.out; llvm-profdata merge a.profraw -o a.profdata"
    ));
}

#[test]
fn a_coverage_report_is_stocks_and_the_kernel_still_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", SOURCE);
    let flags = "-fprofile-instr-generate -fcoverage-mapping";
    let [ours, stock] = ["kfarm", ""].map(|launcher| {
        profile(&sandbox, launcher, flags);
        sandbox.run(
            "llvm-cov show a.out -instr-profile a.profdata 2>&1; llvm-cov report a.o -instr-profile a.profdata 2>&1",
        )
    });
    assert!(
        ours == stock && ours.contains("85|      total += i;"),
        "{ours}\n{stock}"
    );
    sandbox.run(&format!("kfarm clang $SIM {flags} a.c; simulate ./a.out"));
}

#[test]
fn a_profile_reaches_the_hosts_copy_of_a_kernel() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", SOURCE);
    for (generate, consume) in [
        ("-fprofile-instr-generate", "-fprofile-instr-use"),
        ("-fprofile-generate", "-fprofile-use"),
    ] {
        let [ours, stock] = ["kfarm", ""].map(|launcher| {
            profile(&sandbox, launcher, &format!("-O2 {generate}"));
            sandbox.run(&format!(
                "llvm-profdata show --all-functions --counts a.profdata
                {launcher} clang $GPU -O2 {consume}=a.profdata -Wprofile-instr-missing -Werror -c a.c; objdump -d a.o"
            ))
        });
        assert!(
            ours == stock && ours.contains("_sum_l3"),
            "{generate}: {ours}\n{stock}"
        );
    }
}

#[test]
fn a_copy_of_the_source_gets_its_own_names_in_a_profile() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", SOURCE);
    let compile = "sleep 0.05; kfarm clang $GPU -fprofile-instr-generate -c a.c";
    sandbox.run(&format!("{compile}; {compile}"));
    assert_eq!(sandbox.stats()["source_hits"], 1);
    sandbox.run(&format!("mv a.c old.c; cp old.c a.c; {compile}"));
    let inode = sandbox.run("printf %x $(stat -c %i a.c)");
    assert!(sandbox.run("nm a.o").contains(&format!("_{inode}_sum_l3")));
}
