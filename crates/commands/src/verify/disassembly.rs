//! Lists the instructions of an image's functions, with LLVM's disassembler.

use kfarm_compiler::complaint;
use kfarm_image::Image;
use kfarm_launcher::{CompileError, Session};
use std::collections::BTreeMap;
use std::path::Path;
use tokio::process::Command;

const PROGRAM: &str = "llvm-objdump";

/// The names of each function's instructions, in order. Their operands hold addresses, which differ
/// between any two links.
pub(super) type Functions = BTreeMap<String, Vec<String>>;

pub(super) async fn of_image(
    session: &Session<'_>,
    clang: &Path,
    image: &Image,
) -> Result<Functions, CompileError> {
    let program = clang.with_file_name(PROGRAM);
    if !program.is_file() {
        return Err(CompileError::refused(
            format!("there is no {}", program.display()),
            "install the LLVM tools of this clang (Debian: llvm-N)",
        ));
    }
    let file = session.file("image", &image.bytes)?;
    let finished = session
        .capture(
            PROGRAM,
            Command::new(program).arg("--disassemble").arg(file),
        )
        .await?;
    if !finished.status.success() {
        return Err(CompileError::refused(
            format!(
                "{PROGRAM} fails: {}",
                complaint::first(&finished.stderr_text())
            ),
            "use the one that belongs to this clang",
        ));
    }
    Ok(parse(&finished.stdout_text()))
}

fn parse(listing: &str) -> Functions {
    let mut functions = Functions::new();
    for block in listing.split("\n\n") {
        let mut lines = block.lines();
        let Some((_, name)) = lines
            .next()
            .and_then(|head| head.strip_suffix(">:")?.split_once(" <"))
        else {
            continue;
        };
        let names = lines.filter_map(|line| line.split_whitespace().next());
        // These only fill the room up to the next function.
        let code = names.filter(|name| !matches!(*name, "s_nop" | "s_code_end" | "..."));
        functions
            .entry(name.to_owned())
            .or_default()
            .extend(code.map(str::to_owned));
    }
    functions
}
