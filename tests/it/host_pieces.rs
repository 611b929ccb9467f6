//! The host module is compiled in pieces, and still gives one ordinary object.

use crate::sandbox::Sandbox;

/// `build NAME LAUNCHER FLAGS...` compiles, and `pieces` counts the host's by where they came from.
const PRELUDE: &str = r##"
    build() { local name=$1 launcher=$2; shift 2; KFARM_LOG=debug $launcher clang++ $BARE_GPU -O2 "$@" -c host-pieces.cpp -o $name.o 2> log; }
    pieces() { echo $(grep -o "host piece's origin is [A-Za-z]*" log | cut -d' ' -f5 | sort | uniq -c; grep -o 'host module whole.*' log); }
    on_host() { clang++ $BARE_GPU -Wl,--allow-shlib-undefined "$@" -o app; OMP_TARGET_OFFLOAD=DISABLED ./app; }
"##;

fn run(sandbox: &Sandbox, script: &str) -> String {
    sandbox.run(&format!("{PRELUDE}\n{script}"))
}

#[test]
fn an_edit_compiles_one_copy_and_the_program_is_stocks() {
    let sandbox = Sandbox::with("tests/inputs/host-pieces.cpp");
    assert_eq!(run(&sandbox, "build ours kfarm; pieces"), "4 Executed\n");
    assert_eq!(
        run(
            &sandbox,
            "sed -i s/1.25/1.5/ host-pieces.cpp; build ours kfarm; pieces"
        ),
        "3 Cache 1 Executed\n"
    );
    let stock = run(&sandbox, "build stock ''; on_host stock.o");
    for linker in ["bfd", "gold"] {
        assert_eq!(
            run(
                &sandbox,
                &format!("on_host ours.o -fuse-ld={linker} -Wl,--gc-sections")
            ),
            stock
        );
    }
    let [ours, stocks] = ["ours", "stock"].map(|name| {
        sandbox.run(&format!(
            "llvm-nm -g {name}.o | cut -c18- | sed -E 's/offloading_[0-9a-f]+_[0-9a-f]+//' | sort"
        ))
    });
    assert_eq!(ours, stocks);

    let edited = sandbox.read("ours.o");
    run(&sandbox, "KFARM_DIR=$PWD/empty build ours kfarm");
    assert!(
        sandbox.read("ours.o") == edited,
        "an empty cache gives other bytes"
    );
}

#[test]
fn sections_of_their_own_survive_the_merge() {
    let sandbox = Sandbox::with("tests/inputs/host-pieces.cpp");
    let flags = "-fPIC -ffunction-sections -fdata-sections -Xarch_host -fstack-size-section -Xarch_host -fcf-protection -gdwarf-4 -gline-tables-only";
    let ours = run(
        &sandbox,
        &format!(
            "build ours kfarm {flags}; pieces; llvm-dwarfdump --verify --quiet ours.o; on_host ours.o -Wl,--gc-sections"
        ),
    );
    assert_eq!(
        ours,
        run(&sandbox, "echo 4 Executed; build stock ''; on_host stock.o")
    );
}

#[test]
fn the_pieces_of_later_releases_are_merged() {
    for release in 20..=23 {
        let sandbox = Sandbox::new();
        let script = format!(
            "{} for n in $(seq 24); do printf '%s\\n' \"void f$n(double *a) {{\" '#pragma omp target teams distribute parallel for' \
                \"for (int i = 0; i < 9; i++) a[i] *= $n; }}\"; done > a.c
            KFARM_LOG=debug kfarm $CC $BARE_GPU -O1 -c a.c 2> log; pieces",
            crate::toolchain::environment(release)
        );
        assert_eq!(run(&sandbox, &script), "6 Executed\n", "{release}");
    }
}

#[test]
fn a_sanitizer_keeps_the_host_module_whole() {
    let sandbox = Sandbox::with("tests/inputs/host-pieces.cpp");
    assert_eq!(
        run(
            &sandbox,
            "build ours kfarm -Xarch_host -fsanitize=address; pieces || true; llvm-nm ours.o | grep -c asan.module_ctor"
        ),
        "\n1\n"
    );
}

#[test]
fn a_kernel_in_dead_code_needs_nothing_at_the_link() {
    let sandbox = Sandbox::with("tests/inputs/host-pieces.cpp");
    let dead = "double nowhere(int);\nstatic int never;\nstatic KERNEL(dead, nowhere(i))\ndouble alive() { return never ? dead(9) : 0; }\n";
    let source = sandbox.text("host-pieces.cpp") + dead;
    sandbox.write("host-pieces.cpp", source);
    for launcher in ["''", "kfarm"] {
        assert_eq!(
            run(
                &sandbox,
                &format!("build a {launcher}; llvm-nm -u a.o | grep -c nowhere || true")
            ),
            "0\n"
        );
    }
}

#[test]
fn a_section_of_an_unknown_type_is_not_merged() {
    let sandbox = Sandbox::new();
    let merge = |kinds: [&str; 2]| {
        let objects = kinds.map(|kind| {
            let (kind, value) = kind.split_once(' ').unwrap();
            sandbox.run(&format!(
                "echo '.section own,\"\",@{kind}; .long {value}' | clang -c -x assembler - -o a.o"
            ));
            sandbox.read("a.o")
        });
        kfarm_image::merge_objects(&objects, &Default::default())
            .map(drop)
            .map_err(|error| error.to_string())
    };
    assert_eq!(merge(["progbits 1", "progbits 2"]), Ok(()));
    assert_eq!(merge(["note 1", "note 1"]), Ok(()));
    for kinds in [
        ["note 1", "note 2"],
        ["0x6fff4c09 1", "progbits 1"],
        ["progbits 1", "0x80000001 1"],
    ] {
        assert!(
            merge(kinds).unwrap_err().contains("a section own of type"),
            "{kinds:?}"
        );
    }
}
