//! What breaks the NVPTX backend is repaired, or blamed on a kernel and a line. The inputs are in
//! `tests/crashes`.

mod codegen;
mod errors;
mod links;
mod reduce;
mod reference;
mod running;
mod sources;
mod table;

use crate::toolchain::llvm_prefix;

fn codegen(release: u32, arguments: &str) -> String {
    format!(
        "kfarm codegen --llvm {} --cuda $CUDA {arguments}",
        llvm_prefix(release).display()
    )
}

/// kfarm's own messages, without those of ptxas and the linkers, which name temporary files.
fn own_messages(stderr: &str) -> String {
    let is_foreign = |line: &&str| {
        ["ptxas ", "nvlink ", "clang", "/"]
            .iter()
            .any(|start| line.starts_with(start))
    };
    stderr
        .split_inclusive('\n')
        .filter(|line| !is_foreign(line))
        .collect()
}
