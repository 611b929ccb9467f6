//! A link through kfarm fails if the program lacks device code, and names what is missing.

use crate::link_inputs::two_files;
use crate::sandbox::{Ran, Sandbox};
use crate::thorough::cases;

/// The messages without the ids in kernels' names.
fn messages(ran: &Ran) -> String {
    let without_id = |word: &str| kfarm_ir::without_file_id(word);
    ran.stderr.split_inclusive(' ').map(without_id).collect()
}

/// Runs a link that the stock compiler passes, and that kfarm must not.
#[track_caller]
fn refused(sandbox: &Sandbox, link: &str) -> String {
    sandbox.run(&format!("{link} -o app"));
    let ran = sandbox.try_run(&format!("kfarm {link} -o app"));
    assert!(
        ran.status == 1 && !sandbox.path("app").exists(),
        "{link}: {ran:?}"
    );
    messages(&ran)
}

#[test]
fn an_object_that_only_a_linker_script_names_is_missed() {
    let sandbox = two_files();
    sandbox.write("objects.ld", "INPUT(work.o)");
    let [plain, lto] = ["", "-foffload-lto"].map(|lto| {
        sandbox.run(&format!("kfarm clang $GPU {lto} -c main.c work.c"));
        refused(&sandbox, &format!("clang $GPU {lto} main.o objects.ld"))
    });
    assert_eq!(plain, lto);
    insta::assert_snapshot!(plain);
}

#[test]
fn every_kind_of_output_is_checked() {
    let sandbox = two_files();
    sandbox.write("objects.ld", "INPUT(work.o)");
    sandbox.run("kfarm clang $CPU -fPIC -c main.c work.c");
    let kinds = cases(
        [
            "-shared",
            "-r",
            "-fuse-ld=lld",
            "-Wl,-z,pack-relative-relocs",
            "-v",
        ],
        ["-no-pie", "-s -Wl,--gc-sections", "-fuse-ld=gold"],
    );
    for kind in kinds {
        let whole = sandbox.try_run(&format!("kfarm clang $CPU {kind} main.o work.o -o app"));
        assert!(
            whole.status == 0 && !whole.stderr.contains("app: "),
            "{kind}: {whole:?}"
        );
        let said = refused(&sandbox, &format!("clang $CPU {kind} main.o objects.ld"));
        assert!(
            said.contains("app: error: the x86_64 image lacks the kernel in 'work' at line 8"),
            "{kind}: {said}"
        );
    }
}

#[test]
fn a_link_that_makes_no_image_fails() {
    let sandbox = two_files();
    sandbox.write(
        "plain.c",
        "int work(int);\nint main(void) { return work(1); }\n",
    );
    sandbox.run("kfarm clang $CPU -fPIC -c work.c; ar rc libwork.a work.o; clang -c plain.c");
    insta::assert_snapshot!(refused(&sandbox, "clang $CPU plain.o libwork.a"));
    for link in [
        "clang -shared work.o",
        "gcc plain.o -L. -lwork -lomptarget",
        "gcc plain.c -Wl,work.o -lomptarget",
    ] {
        assert!(
            refused(&sandbox, link).contains("there is no device image for the variable 'n'"),
            "{link}"
        );
    }
    // A partial link keeps the images for the next one, and a member that is not needed registers
    // nothing.
    sandbox.run("kfarm gcc -r plain.o work.o -o part.o; kfarm clang $CPU part.o; echo 'int main() {}' | kfarm gcc libwork.a -x c -");
}

#[test]
fn a_misnamed_kernel_or_variable_fails_the_link_and_kfarm_verify() {
    let sandbox = two_files();
    sandbox.run("kfarm clang $GPU -c main.c work.c; kfarm clang $GPU main.o work.o -o app");
    assert_eq!(
        sandbox.run("kfarm verify app"),
        "ok    4 kernels and variables in the linked sm_80 image\n"
    );
    sandbox.misname("work.o", "work_l8");
    insta::assert_snapshot!(refused(&sandbox, "clang $GPU main.o work.o"));
    let ran = sandbox.try_run("clang $GPU main.o work.o -o app; kfarm verify app");
    assert!(
        ran.status == 1
            && ran
                .stdout
                .contains("it lacks the kernel in 'work' at line 8"),
        "{ran:?}"
    );

    for (file, cause) in [
        ("main.c", "registers no kernel"),
        ("nothing", "No such file"),
        (".", "not a regular file"),
    ] {
        let ran = sandbox.try_run(&format!("kfarm verify {file}"));
        assert!(ran.status == 1 && ran.stderr.contains(cause), "{ran:?}");
    }
}

#[test]
fn each_architecture_that_the_link_names_must_be_complete() {
    let sandbox = two_files();
    sandbox.run("kfarm clang $GPU --offload-arch=sm_90 -c work.c; kfarm clang $GPU -c main.c");
    let error = refused(&sandbox, "clang $GPU --offload-arch=sm_90 main.o work.o");
    let unwanted = sandbox.try_run("kfarm clang $GPU main.o work.o -o app");
    assert_eq!(unwanted.status, 0);
    insta::assert_snapshot!(error + &messages(&unwanted));
}

const RENAMED: &str = "#ifdef __NVPTX__
#define solve solve_on_device
#endif
int solve(int x) {
#pragma omp target map(x)
  x++;
  return x;
}
int main(int x, char **words) {
#pragma omp target map(x)
  x--;
  return x;
}
";

#[test]
fn a_kernel_that_the_compiler_never_made_is_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", RENAMED);
    let builds = [
        "kfarm clang $GPU -c a.c; kfarm clang $GPU a.o",
        "clang $GPU -c a.c; kfarm clang $GPU a.o",
        "kfarm clang $BARE_GPU -foffload-lto -c a.c; kfarm clang $BARE_GPU -foffload-lto a.o",
        "kfarm clang $GPU -flto -c a.c; kfarm clang $GPU -flto -fuse-ld=lld a.o",
    ];
    let said = builds.map(|build| {
        let ran = sandbox.try_run(&format!("rm -f a.out; {build}; test -e a.out"));
        assert_eq!(ran.status, 0, "{build}: {ran:?}");
        messages(&ran)
    });
    assert!(said.iter().all(|each| *each == said[0]), "{said:#?}");
    insta::assert_snapshot!(said[0]);

    let fallback = sandbox.try_run("KFARM_STRICT=0 kfarm clang $GPU -ftime-trace a.c");
    assert!(
        fallback.status == 0 && fallback.stderr.contains("warning: the sm_80 image lacks"),
        "{fallback:?}"
    );
}

#[test]
fn a_link_that_falls_back_is_checked_too() {
    let sandbox = two_files();
    sandbox.write("objects.ld", "INPUT(work.o)");
    sandbox.run("kfarm clang $CPU -foffload-lto -c main.c work.c");
    let ran = sandbox.try_run(
        "KFARM_STRICT=0 kfarm clang $CPU -foffload-lto -Wl,--save-temps main.o objects.ld",
    );
    assert!(
        ran.status == 1
            && ran.stderr.contains("[missing-device-code]")
            && !sandbox.path("a.out").exists(),
        "{ran:?}"
    );
    assert_eq!(sandbox.stats()["fallbacks"]["lto"], 1);
}

/// Compilers that are built on clang's old offload driver have the same entries, and keep the
/// images elsewhere.
#[test]
fn a_program_with_images_in_another_form_is_passed_over() {
    let sandbox = two_files();
    sandbox.write_script(
        "vendor-cc",
        "#!/bin/sh\nclang \"$@\" && objcopy --rename-section .llvm.offloading=.images a.out\n",
    );
    let ran = sandbox
        .try_run("clang $CPU -c main.c work.c; kfarm ./vendor-cc -v $CPU main.o work.o; ./a.out");
    assert!(
        ran.stdout.ends_with("\n30\n") && !ran.stderr.contains("a.out: "),
        "{ran:?}"
    );
}

#[test]
fn a_failed_lto_link_leaves_no_old_program() {
    let sandbox = Sandbox::with("tests/crashes");
    sandbox.run("kfarm clang++ $GPU -foffload-lto -c omp-fence.cpp omp-host-only-call.cpp");
    let links = [
        "KFARM_REPAIR=0 kfarm clang++ $GPU -foffload-lto omp-fence.o",
        "kfarm clang++ $GPU -foffload-lto omp-host-only-call.o",
        "kfarm clang++ $GPU -foffload-lto -Wl,--save-temps omp-fence.o",
    ];
    for link in links {
        sandbox.write("a.out", "old");
        assert!(
            sandbox.try_run(link).status == 1 && !sandbox.path("a.out").exists(),
            "{link}"
        );
    }
}
