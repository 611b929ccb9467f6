//! Reads a user's file of IR, and has LLVM print it in the one form that kfarm's reader knows.

use super::tools::{TRIPLE, Tools};
use crate::session::Session;
use crate::error::CompileError;
use kfarm_toolchain::diagnostics;
use std::io::Read;
use std::path::Path;
use tokio::process::Command;

const MAX_BYTES: u64 = 1 << 30;

/// Bare, and in the wrapper that some platforms use.
const BITCODE: [&[u8]; 2] = [kfarm_image::BITCODE_MAGIC, b"\xde\xc0\x17\x0b"];

pub(crate) struct Module {
    /// With opaque pointers, whatever the input had.
    pub printed: String,
    /// The user's own text, to point at lines of. `None` for bitcode.
    pub written: Option<String>,
}

fn read(path: &Path) -> Result<Vec<u8>, CompileError> {
    let unreadable = |error| {
        CompileError::refused(
            format!("cannot read {}: {error}", path.display()),
            "name a .ll or .bc file, or - for standard input",
        )
    };
    let too_large = || {
        CompileError::refused(format!("{} is larger than {} MiB", path.display(), MAX_BYTES >> 20), "cut it up with llvm-split")
    };
    if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        return Err(too_large());
    }
    let reader: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path).map_err(unreadable)?)
    };
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
}

fn triple(text: &str) -> Option<&str> {
    text.lines().find_map(|line| line.trim_start().strip_prefix("target triple")?.split('"').nth(1))
}

pub(crate) async fn load(session: &Session<'_>, tools: &Tools, path: &Path) -> Result<Module, CompileError> {
    let mut bytes = read(path)?;
    let mut written = None;
    if !BITCODE.iter().any(|magic| bytes.starts_with(magic)) {
        if bytes.contains(&0) {
            let hint = "text must be in UTF-8 or another encoding that extends ASCII";
            return Err(CompileError::refused(format!("{} is neither LLVM bitcode nor LLVM text", path.display()), hint));
        }
        bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec();
        written = Some(String::from_utf8_lossy(&bytes).replace("\r\n", "\n"));
    }
    // As llc does, so that the default alignments are the GPU's. On the first line, so that no line moves.
    if written.as_ref().is_some_and(|text| !text.lines().any(|line| line.trim_start().starts_with("target datalayout")))
    {
        let layout = tools.layout.lines().find(|line| line.starts_with("target datalayout")).unwrap_or_default();
        bytes.splice(0..0, layout.bytes().chain([b' ']));
    }
    let folder = session.folder()?;
    std::fs::write(folder.path().join("input"), bytes).map_err(CompileError::environment("write a temporary file"))?;
    let mut command = Command::new(&tools.clang);
    command.args(["-cc1", "-triple", TRIPLE, "-emit-llvm", "-disable-llvm-passes", "-o", "-", "-x", "ir", "input"]);
    command.current_dir(folder.path()).env("LLVM_DISABLE_SYMBOLIZATION", "1");
    let finished = session.capture("LLVM's reader", &mut command).await?;
    let said = String::from_utf8_lossy(&diagnostics::without_colour(&finished.stderr)).into_owned();
    let said: String = said.split_inclusive('\n').take_while(|line| !line.starts_with("PLEASE submit")).collect();
    if !finished.status.success() {
        let place = format!("{}:", path.display());
        let said = said.strip_prefix("input:").map_or(format!("{place} {said}"), |rest| format!("{place}{rest}"));
        return Err(CompileError::Rejected(said.into()));
    }
    if let Some(other) =
        written.as_deref().and_then(triple).filter(|other| !other.is_empty() && !other.starts_with("nvptx64"))
    {
        return Err(CompileError::refused(
            format!("{} is for the target {other:?}", path.display()),
            format!("make it with --target={TRIPLE}"),
        ));
    }
    let text = String::from_utf8_lossy(&finished.stdout);
    if text.contains("\"target-cpu\"=\"x86-64\"") || text.contains("\"target-cpu\"=\"gfx") {
        return Err(CompileError::refused(
            format!("{} is not for an NVIDIA GPU", path.display()),
            format!("make it with --target={TRIPLE}"),
        ));
    }
    let printed = text
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("; ModuleID") && !line.starts_with("source_filename"))
        .collect();
    Ok(Module { printed, written })
}
