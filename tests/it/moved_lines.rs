//! With debug info, a kernel that only moves is not compiled again, and its lines are right.

use crate::sandbox::Sandbox;

/// The lines in the file's line table and in its declarations, and the places that the OpenMP
/// runtime is told of.
const POSITIONS: &str = r##"
    positions() {
        llvm-dwarfdump --debug-line $1 2> /dev/null | awk '/^0x/ && $2 { print "row", $2 }' | sort -u
        llvm-dwarfdump --debug-info $1 2> /dev/null | sed -n 's/.*decl_line/decl_line/p' | sort -u
        strings $1 | sed -n 's/^[^;]*\(;.*;;\)$/\1/p' | sed -E 's/offloading_[0-9a-f]+_[0-9a-f]+//' | sort -u
    }"##;

fn device_positions(sandbox: &Sandbox, object: &str) -> String {
    let images = sandbox.images(object);
    for (number, image) in images.iter().enumerate() {
        sandbox.write(&format!("{object}.{number}.cubin"), &image.bytes);
    }
    sandbox.run(&format!(
        "{POSITIONS}; for image in {object}.*.cubin; do positions $image; done | sort -u"
    ))
}

/// Compiles the source, and again with two more lines. Returns the log of the second compile.
fn compile_and_move(sandbox: &Sandbox, flags: &str) -> String {
    sandbox.run(&format!(
        "kfarm clang++ $BARE_GPU {flags} -c host-pieces.cpp -o ours.o
        sed -i -e '1i //' -e '/^double edited/i //' host-pieces.cpp
        clang++ $BARE_GPU {flags} -c host-pieces.cpp -o stock.o
        KFARM_LOG=debug kfarm clang++ $BARE_GPU {flags} -c host-pieces.cpp -o ours.o 2>&1"
    ))
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with("tests/inputs/host-pieces.cpp");
    // No line then gains a digit, which changes NVIDIA's pieces.
    sandbox.write(
        "host-pieces.cpp",
        "\n".repeat(100) + &sandbox.text("host-pieces.cpp"),
    );
    sandbox
}

#[test]
fn optimised_code_is_reused_with_stocks_lines() {
    let sandbox = sandbox();
    let log = compile_and_move(&sandbox, "-O2 -g");
    assert!(
        log.contains("a host piece's origin is Cache") && !log.contains("origin is Executed"),
        "{log}"
    );

    let [ours, stocks] = ["ours.o", "stock.o"]
        .map(|object| sandbox.run(&format!("{POSITIONS}; positions {object}")));
    assert!(
        ours.contains("row 148\n") && ours.contains(";edited;146;"),
        "{ours}"
    );
    assert_eq!(ours, stocks);
    let ours = device_positions(&sandbox, "ours.o");
    assert!(ours.contains("row 148\n"), "{ours}");
    assert_eq!(ours, device_positions(&sandbox, "stock.o"));

    let checksum = sandbox.run("md5sum < host-pieces.cpp | cut -c1-32");
    assert_eq!(sandbox.run("llvm-dwarfdump --verify --quiet ours.o; llvm-dwarfdump --debug-line ours.o | grep -A2 'name: .host-pieces' | grep -oE '[0-9a-f]{32}' | sort -u"), checksum);
}

#[test]
fn host_code_is_reused_when_a_line_gains_a_digit() {
    for flags in ["-O2", "-O2 -g", "-O2 -gline-tables-only"] {
        let sandbox = Sandbox::with("tests/inputs/host-pieces.cpp");
        sandbox.write(
            "host-pieces.cpp",
            "\n".repeat(54) + &sandbox.text("host-pieces.cpp"),
        );
        let log = compile_and_move(&sandbox, flags);
        assert!(log.contains("reused the host code"), "{log}");
        let [ours, stocks] = ["ours.o", "stock.o"].map(|object| {
            sandbox.run(&format!(
                "{POSITIONS}; llvm-dwarfdump --verify --quiet {object}; objcopy -R .llvm.offloading {object}; positions {object}
                {{ llvm-nm -gj {object}; llvm-dwarfdump {object}; readelf -p .rodata.str1.16 {object}; }} | grep -o 'edited[A-Za-z]*_l[0-9]*' | sort -u"
            ))
        });
        assert!(ours.contains("_l100\n"), "{ours}");
        assert_eq!(ours, stocks);
    }
}

#[test]
fn a_devices_full_debug_info_is_reused_with_stocks_lines() {
    let sandbox = sandbox();
    let log = compile_and_move(&sandbox, "-O0 -g");
    assert!(
        log.contains("a piece's origin is Cache") && !log.contains("origin is Executed"),
        "{log}"
    );
    let ours = device_positions(&sandbox, "ours.o");
    assert!(ours.contains("decl_line\t(147)"), "{ours}");
    assert_eq!(ours, device_positions(&sandbox, "stock.o"));
}

#[test]
fn a_backends_warning_has_the_present_line() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "void f(double *a, int n) {\n#pragma omp target simd map(a[:n])\nfor (int i = 0; i < n; i++) a[i] = __builtin_sin(a[i]);\n}\n");
    let script = "kfarm clang $BARE_GPU -O2 -gline-tables-only -c a.c 2>&1 | grep -o 'a[.]c:[0-9]*' | sort -u; sed -i '1i //' a.c";
    assert_eq!(
        [sandbox.run(script), sandbox.run(script)],
        ["a.c:2\n", "a.c:3\n"]
    );
    assert_eq!(sandbox.stats()["piece_hits"], 1);
}

#[test]
fn types_that_are_named_after_their_lines_move_too() {
    let sandbox = sandbox();
    let more = "template <typename T> __attribute__((noinline)) int first(T t) { volatile int x = t(); return x; }
        int unnamed(int n) {
          struct { int operator()() { return 1; } } one;
          int sum = first(one);
          #pragma omp target map(sum)
          sum += first([n] { return n; });
          return sum + first([n] { return 2 * n; });
        }";
    sandbox.write("host-pieces.cpp", sandbox.text("host-pieces.cpp") + more);
    let log = compile_and_move(&sandbox, "-O2 -g");
    assert!(!log.contains("origin is Executed"), "{log}");
    let [ours, stocks] = ["ours.o", "stock.o"].map(|object| {
        sandbox.run(&format!(
            "llvm-dwarfdump {object} | grep -o 'first<.*>' | sort -u"
        ))
    });
    assert_eq!(ours.matches(" at host-pieces.cpp:").count(), 3, "{ours}");
    assert_eq!(ours, stocks);
}

#[test]
fn the_time_of_the_source_is_not_in_the_object() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let compile = "kfarm clang $BARE_GPU -O1 -g -c two-kernels.c";
    sandbox.run(&format!(
        "{compile} -o first.o; kfarm gc --all; touch -d yesterday two-kernels.c; {compile}
         cmp first.o two-kernels.o"
    ));
}

#[test]
fn no_debug_section_keeps_a_placeholder() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.run("kfarm clang $BARE_GPU -g two-kernels.c -c; kfarm clang $BARE_GPU two-kernels.o");
    sandbox.write(
        "image",
        &sandbox.images("two-kernels.o").pop().unwrap().bytes,
    );
    let sections = sandbox.run("llvm-readelf -SW image | grep -o ' [.][a-z_]*debug_[a-z_.0-9]*'");
    assert!(
        sections.contains("ptx_txt") && sections.contains("reg_sass"),
        "{sections}"
    );
    for section in sections.split_whitespace() {
        let texts = sandbox.run(&format!("llvm-readelf -p {section} image | strings"));
        assert!(!texts.contains("__kfarm_"), "{section}");
    }
}
