//! The kinds of link, each against the stock linker's.

use super::verify;
use crate::sandbox::Sandbox;
use crate::toolchain::environment;
use serde_json::json;

fn programs_match_stock(release: u32, gpu: &str, names: &[&str]) {
    let sandbox = Sandbox::with("tests/programs");
    for name in names {
        let driver = if sandbox.path(name).join("main.c").exists() {
            "$CC"
        } else {
            "$CXX"
        };
        let link = format!("{driver} ${{AMD/gfx90a/{gpu}}} -O2 $(find {name} -name '*.c*')");
        assert!(verify(&sandbox, release, &link) >= 2, "{name}");
    }
    let stats = sandbox.stats();
    assert!(
        stats["pieces"].as_u64() >= Some(2 * names.len() as u64)
            && stats["whole_modules"] == json!({}),
        "{stats}"
    );
}

#[test]
fn clang_19_gives_stocks_kernels() {
    let names = [
        "constant-address",
        "function-pointer",
        "runtime-modes",
        "same-names",
        "static-constructors",
    ];
    programs_match_stock(19, "gfx942", &names);
}

#[test]
fn clang_21_gives_stocks_kernels() {
    let names = [
        "across-files",
        "constructor",
        "header-kernels",
        "link-variable",
        "virtual-call",
        "weak-override",
    ];
    programs_match_stock(21, "gfx90a", &names);
}

fn header_kernels() -> Sandbox {
    let sandbox = Sandbox::with("tests/programs/header-kernels");
    sandbox.run("sed -i s,../header-kernels/,, other.cpp");
    sandbox
}

fn kernel_count(sandbox: &Sandbox, program: &str) -> usize {
    sandbox.json(&format!("kfarm kernels --json {program}"))["kernels"]
        .as_array()
        .unwrap()
        .len()
}

#[test]
fn archives_libraries_host_lto_and_features_are_followed() {
    for release in [19, 22] {
        let sandbox = header_kernels();
        let run = |script: &str| sandbox.run(&format!("{} {script}", environment(release)));
        run("kfarm $CXX $AMD -O2 -fPIC -c *.cpp; ar rc libother.a other.o");
        let count = verify(&sandbox, release, "$CXX $AMD -O2 main.o -L. -lother") as usize;
        run("kfarm $CXX $AMD -O2 -shared main.o other.o -o libboth.so; kfarm verify libboth.so");
        assert_eq!(kernel_count(&sandbox, "libboth.so"), count);

        let features =
            "${AMD/gfx90a/gfx90a:xnack+} --offload-arch=gfx90a:xnack- -flto -fuse-ld=lld";
        run(&format!(
            "kfarm $CXX {features} -O2 -c *.cpp; kfarm $CXX {features} -O2 main.o other.o"
        ));
        let images = kfarm_image::LinkedProgram::read(std::io::Cursor::new(sandbox.read("a.out")))
            .unwrap()
            .images;
        // Two bits of the ELF header's flags say 2 for xnack off, and 3 for on.
        let mut modes: Vec<_> = images
            .iter()
            .map(|image| (image.architecture(), image.bytes[49] & 3))
            .collect();
        modes.sort();
        assert_eq!(modes, [("gfx90a:xnack+", 3), ("gfx90a:xnack-", 2)]);
        assert_eq!(kernel_count(&sandbox, "a.out"), 2 * count);
    }
}

#[test]
fn a_program_for_both_vendors_runs_and_lists_each_ones_figures() {
    let sandbox = Sandbox::with("tests/programs/shared-globals");
    sandbox.run("kfarm clang++ $SIM $AMD -O2 -c main.cpp; ar rc libmain.a main.o; kfarm clang++ $SIM $AMD -O2 -c -x c /dev/null -o empty.o");
    let both = sandbox.run(
        "kfarm clang++ $SIM $AMD -O2 empty.o libmain.a; simulate ./a.out; kfarm kernels a.out",
    );
    assert!(
        both.starts_with("222 2\nsource ")
            && both.contains("registers  sgprs")
            && both.lines().count() == 6,
        "{both}"
    );

    // Each figure is the one that LLVM's own reader finds in the image.
    let table = sandbox.run("kfarm clang++ $AMD -O2 main.cpp -o amd; kfarm kernels amd");
    assert!(
        table.contains("vgprs  sgprs  spills  scratch  lds")
            && table.contains("main.cpp:14  gfx90a"),
        "{table}"
    );
    let notes =
        sandbox.run("clang-offload-packager amd --image=file=image; llvm-readelf --notes image");
    for kernel in sandbox.json("kfarm kernels --json amd")["kernels"]
        .as_array()
        .unwrap()
    {
        let (_, entry) = notes
            .split_once(&format!(
                ".name:           {}",
                kernel["name"].as_str().unwrap()
            ))
            .unwrap();
        for (key, field) in [
            (".sgpr_count:", "scalar_registers"),
            (".vgpr_count:", "registers"),
        ] {
            let noted = entry
                .split_once(key)
                .unwrap()
                .1
                .split_whitespace()
                .next()
                .unwrap();
            assert_eq!(noted, kernel[field].to_string());
        }
    }
}

#[test]
fn the_guard_wants_each_kernels_note_and_descriptor() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.run("kfarm clang $AMD -O2 two-kernels.c; kfarm verify ./a.out");
    let program = sandbox.read("a.out");
    // In the note a name is followed by the next key, and in a table of symbols by a zero byte.
    for name in [&b"main_l4\xbb"[..], b"main_l4.kd\0"] {
        let mut damaged = program.clone();
        for at in memchr::memmem::find_iter(&program, name) {
            damaged[at] = b'M';
        }
        sandbox.write("damaged", damaged);
        let ran = sandbox.try_run("kfarm verify ./damaged");
        assert!(
            ran.status == 1
                && ran
                    .stdout
                    .contains("it lacks the kernel in 'main' at line 4"),
            "{ran:?}"
        );
    }
}

/// The runtime takes a team's memory from `malloc` once its own is used up.
#[test]
fn a_programs_own_malloc_reaches_the_runtime() {
    let sandbox = Sandbox::with("tests/programs/runtime-modes");
    sandbox.write(
        "heap.cpp",
        "#pragma omp begin declare target device_type(nohost)
        extern \"C\" void *malloc(unsigned long size) { static char heap[4096]; return size < 4096 ? heap : nullptr; }
        #pragma omp end declare target\n",
    );
    verify(&sandbox, 21, "$CXX $AMD -O2 main.cpp heap.cpp");
    assert_eq!(
        sandbox.stats()["whole_modules"],
        json!({ "defines-runtime": 1 })
    );
}

#[test]
fn what_kfarm_cannot_follow_is_left_to_stock() {
    let sandbox = header_kernels();
    let run = |script: &str| sandbox.try_run(&format!("{} {script}", environment(21)));
    run(
        "kfarm $CXX $AMD -O2 -c *.cpp; kfarm $CXX ${AMD/gfx90a/gfx90a:xnack+} -O2 -c other.cpp -o xnack.o",
    );
    for (words, cause) in [
        (
            "other.o -Xoffload-linker --export-dynamic",
            "`--export-dynamic`",
        ),
        ("other.o -Wl,--save-temps", "the link has --save-temps"),
        ("xnack.o", "with other features"),
    ] {
        let ran = run(&format!("kfarm $CXX $AMD -O2 main.o {words}"));
        assert!(ran.status == 1 && ran.stderr.contains(cause), "{ran:?}");
    }
    let ran =
        run("KFARM_STRICT=0 kfarm $CXX $AMD -O2 main.o other.o -Xoffload-linker --export-dynamic");
    assert!(
        ran.status == 0 && sandbox.stats()["fallbacks"] == json!({ "lto": 1 }),
        "{ran:?}"
    );
}

#[test]
fn the_doctor_tries_the_link_and_asks_for_rocm() {
    let sandbox = Sandbox::new();
    assert!(
        sandbox
            .run("kfarm doctor clang $AMD")
            .contains("linked two kernels with --offload-arch=gfx90a")
    );
    let ran = sandbox.try_run("kfarm doctor clang --offload-arch=gfx90a --rocm-path=.");
    assert!(
        ran.status == 1 && ran.stdout.contains("hint: install ROCm's device libraries"),
        "{ran:?}"
    );
}
