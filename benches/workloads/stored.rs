//! Reads the workloads that are files in this folder.

use std::path::Path;

pub fn stored(name: &str) -> std::io::Result<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/workloads");
    fs_err::read_to_string(folder.join(name))
}
