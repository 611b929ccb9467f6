//! Compiles the contract with protox, so that a build needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=kfarm");
    let files = protox::compile(["kfarm/v1/action.proto", "kfarm/v1/module.proto"], ["."])?;
    Ok(tonic_prost_build::configure().bytes(".").compile_fds(files)?)
}
