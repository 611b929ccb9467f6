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
    std::fs::write(
        std::env::var("OUT_DIR")? + "/descriptors.bin",
        compiler.encode_file_descriptor_set(),
    )?;
    let files = compiler.file_descriptor_set();
    let stored = "#[derive(serde::Serialize, serde::Deserialize)] #[serde(default)]";
    let mut builder = tonic_prost_build::configure()
        .bytes(".")
        .btree_map(".")
        .type_attribute(".kfarm.v1.Span", stored)
        .type_attribute(".kfarm.v1.Tool", "#[derive(Eq, Hash)]");
    for (field, kind) in [
        ("parent", "String"),
        ("error", "String"),
        ("links", "Vec"),
        ("numbers", "std::collections::BTreeMap"),
    ] {
        let skip = format!("#[serde(skip_serializing_if = \"{kind}::is_empty\")]");
        builder = builder.field_attribute(format!(".kfarm.v1.Span.{field}"), skip);
    }
    Ok(builder.compile_fds(files)?)
}
