//! Compiles the contract with protox, so that a build needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=kfarm");
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).include_imports(true);
    compiler.open_files([
        "kfarm/v1/agents.proto",
        "kfarm/v1/blobs.proto",
        "kfarm/v1/farm.proto",
        "kfarm/v1/manifest.proto",
        "kfarm/v1/report.proto",
    ])?;
    std::fs::write(std::env::var("OUT_DIR")? + "/descriptors.bin", compiler.encode_file_descriptor_set())?;
    let files = compiler.file_descriptor_set();
    Ok(tonic_prost_build::configure().bytes(".").compile_fds(files)?)
}
