//! Links the program at a fixed address. Every compile of a build starts it, and relocating it would take a large part
//! of a hit.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-no-pie");
}
