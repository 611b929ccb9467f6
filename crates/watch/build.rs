//! Builds the library that reports which variables a tool reads.

use std::path::Path;

const SOURCE: &str = "src/variables.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let folder = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    // It names no C library, and so loads into a program of any.
    let built = cc::Build::new()
        .debug(false)
        .opt_level(2)
        .get_compiler()
        .to_command()
        .args(["-shared", "-nostdlib", "-fno-stack-protector", "-s"])
        .args([SOURCE, "-o"])
        .arg(Path::new(&folder).join("variables.so"))
        .status();
    assert!(
        built.is_ok_and(|status| status.success()),
        "cannot compile {SOURCE}"
    );
}
