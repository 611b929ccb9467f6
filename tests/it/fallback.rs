//! What kfarm cannot handle goes to the stock compiler, with the reason on record.

use crate::sandbox::Sandbox;
use serde_json::json;

#[test]
fn a_fallback_gives_stocks_object_and_is_recorded() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    for flags in ["-fdebug-info-for-profiling", "-foffload-lto=thin"] {
        let compile = format!("clang $GPU -O2 {flags} -c two-kernels.c");
        sandbox.run(&format!(
            "{compile} -o theirs.o;  KFARM_STRICT=0 kfarm {compile} -o ours.o"
        ));
        assert_eq!(
            sandbox.run("llvm-nm ours.o"),
            sandbox.run("llvm-nm theirs.o")
        );
    }

    assert_eq!(
        sandbox.stats()["fallbacks"],
        json!({ "lto": 1, "unsupported-flag": 1 })
    );
    assert!(sandbox.files("tmp").is_empty());

    // The result is cached whole, but strict mode still reports the fallback.
    let again = "kfarm clang $GPU -O2 -foffload-lto=thin -c two-kernels.c -o ours.o";
    assert_eq!(sandbox.try_run(again).status, 1);
    sandbox.run(&format!("KFARM_STRICT=0 {again}"));
    assert_eq!(sandbox.stats()["plain_hits"], 1);
}

#[test]
fn strict_mode_makes_it_an_error() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let commands = [
        "clang $GPU -fdebug-info-for-profiling",
        "clang $GPU -foffload-lto=thin",
        "clang $GPU -o missing/a.o",
    ];
    let errors = commands.map(|command| {
        let ran = sandbox.try_run(&format!("kfarm {command} -c two-kernels.c"));
        assert!(
            ran.status == 1 && !sandbox.path("two-kernels.o").exists(),
            "{command}"
        );
        ran.stderr
    });
    insta::assert_snapshot!(errors.concat());
}

#[test]
fn a_failure_that_only_a_piece_has_goes_to_the_stock_compiler() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.write("before-ptxas", "! grep -q __kfarm_ $word || exit 1");
    sandbox.run("KFARM_STRICT=0 kfarm clang $GPU -O2 -c two-kernels.c");
    assert_eq!(sandbox.kernels("two-kernels.o").concat().len(), 2);
    assert_eq!(
        sandbox.stats()["fallbacks"],
        json!({ "compiler-failed": 1 })
    );
    assert!(sandbox.files("tmp").is_empty());
}

#[test]
fn a_frontends_crash_report_outlives_the_compile() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "#pragma clang __debug crash\n");
    let ran =
        sandbox.try_run("LLVM_DISABLE_SYMBOLIZATION=1 KFARM_STRICT=0 kfarm clang $GPU -c a.c");
    let report = ran
        .stderr
        .split_whitespace()
        .find(|word| word.ends_with(".sh"))
        .unwrap();
    assert!(ran.status != 0 && std::path::Path::new(report).exists());
}

#[test]
fn a_passing_failure_of_ptxas_is_not_cached() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.write("before-ptxas", "kill -KILL $$");
    assert_eq!(
        sandbox.try_run("kfarm clang $GPU -c two-kernels.c").status,
        1
    );
    sandbox.run("rm before-ptxas; kfarm clang $GPU -c two-kernels.c");
    assert_eq!(sandbox.kernels("two-kernels.o").len(), 2);
}

#[test]
fn an_image_that_lacks_a_kernel_is_never_written() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.write("before-ptxas", "sed -i '/^.address_size/q' $word");
    let ran = sandbox.try_run("kfarm clang $GPU -O2 -c two-kernels.c");
    assert!(
        ran.stderr.contains(
            "_main_l4, which no image for nvptx64-nvidia-cuda sm_80 defines [missing-entry]"
        ),
        "{ran:?}"
    );
    assert!(ran.status == 1 && !sandbox.path("two-kernels.o").exists());
}

#[test]
fn a_file_that_assembly_includes_is_never_stale() {
    let sandbox = Sandbox::new();
    let include = format!(
        "asm(\".data\\ndata: .incbin \\\"{}\\\"\");",
        sandbox.path("data").display()
    );
    sandbox.write(
        "a.c",
        format!("{include}\nextern char data;\nint main(void) {{ return data; }}\n"),
    );
    for byte in [1, 2] {
        sandbox.write("data", [byte]);
        assert_eq!(
            sandbox
                .try_run("KFARM_STRICT=0 kfarm clang $CPU a.c; ./a.out")
                .status,
            i32::from(byte)
        );
    }
    assert_eq!(
        sandbox.stats()["fallbacks"],
        json!({ "assembly-reads-file": 2 })
    );
}
