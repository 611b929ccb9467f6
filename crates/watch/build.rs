//! Builds the library that is loaded into watched tools.

use std::path::Path;

const SOURCES: [&str; 2] = ["src/variables.c", "src/log.c"];

fn main() {
    for file in SOURCES.iter().chain(&["src/log.h"]) {
        println!("cargo::rerun-if-changed={file}");
    }
    let folder = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    // It names no C library, and so loads into a program of any.
    let built = cc::Build::new()
        .debug(false)
        .opt_level(2)
        .get_compiler()
        .to_command()
        .args(["-shared", "-nostdlib", "-fno-stack-protector", "-s"])
        .args(SOURCES)
        .args(["-lgcc", "-o"])
        .arg(Path::new(&folder).join("variables.so"))
        .status();
    assert!(
        built.is_ok_and(|status| status.success()),
        "cannot compile {SOURCES:?}"
    );
}
