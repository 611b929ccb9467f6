//! Reads a user's file of IR, and has LLVM print it in the one form that kfarm's reader knows.

use super::tools::Tools;
use crate::output::without_file_names;
use kfarm_compiler::diagnostics;
use kfarm_launcher::{CompileError, Session};
use kfarm_process::Finished;
use kfarm_target::Target;
use kfarm_target::nvptx::TRIPLE;
use std::io::{self, Read};
use std::path::Path;
use tokio::process::Command;

const MAX_BYTES: u64 = 1 << 30;
/// How bitcode starts: bare, and in the wrapper that some platforms use.
const BITCODE: [&[u8]; 2] = [kfarm_image::BITCODE_MAGIC, b"\xde\xc0\x17\x0b"];

pub(crate) struct Input {
    /// The module as LLVM prints it, with opaque pointers whatever the input had.
    pub printed: String,
    /// The user's own text, to point at lines of. Bitcode has none.
    pub written: Option<String>,
}

pub(crate) async fn load(
    session: &Session<'_>,
    tools: &Tools,
    path: &Path,
) -> Result<Input, CompileError> {
    let mut bytes = read(path)?;
    let mut written = None;
    if !BITCODE.iter().any(|magic| bytes.starts_with(magic)) {
        if bytes.contains(&0) {
            return Err(CompileError::refused(
                format!("{} is neither LLVM bitcode nor LLVM text", path.display()),
                "text must be in UTF-8 or another encoding that extends ASCII",
            ));
        }
        bytes = bytes
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&bytes)
            .to_vec();
        let text = written.insert(String::from_utf8_lossy(&bytes).replace("\r\n", "\n"));
        // As with llc, the default alignments are the GPU's. The layout joins the first line, so
        // that no line moves.
        if data_layout(text).is_none() {
            let layout = data_layout(&tools.layout).unwrap_or_default();
            bytes.splice(0..0, layout.bytes().chain([b' ']));
        }
    }
    let printed = reprint(session, tools, path, &bytes).await?;
    check_target(path, written.as_deref(), &printed)?;
    Ok(Input { printed, written })
}

fn read(path: &Path) -> Result<Vec<u8>, CompileError> {
    if !path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        let bytes = read_start(path).map_err(|error| {
            CompileError::refused(
                format!("cannot read {}: {error}", path.display()),
                "name a .ll or .bc file, or - for standard input",
            )
        })?;
        if bytes.len() as u64 <= MAX_BYTES {
            return Ok(bytes);
        }
    }
    Err(CompileError::refused(
        format!("{} is larger than {} MiB", path.display(), MAX_BYTES >> 20),
        "cut it up with llvm-split",
    ))
}

/// Reads at most one byte past the limit.
fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let reader: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn data_layout(text: &str) -> Option<&str> {
    text.lines()
        .find(|line| line.trim_start().starts_with("target datalayout"))
}

fn triple(text: &str) -> Option<&str> {
    text.lines().find_map(|line| {
        line.trim_start()
            .strip_prefix("target triple")?
            .split('"')
            .nth(1)
    })
}

async fn reprint(
    session: &Session<'_>,
    tools: &Tools,
    path: &Path,
    bytes: &[u8],
) -> Result<String, CompileError> {
    let folder = session.folder()?;
    fs_err::write(folder.path().join("input"), bytes)?;
    let mut command = Command::new(&tools.clang);
    command.args([
        "-cc1",
        "-triple",
        TRIPLE,
        "-emit-llvm",
        "-disable-llvm-passes",
    ]);
    command.args(["-o", "-", "-x", "ir", "input"]);
    command
        .current_dir(folder.path())
        .env("LLVM_DISABLE_SYMBOLIZATION", "1");
    let finished = session.capture("LLVM's reader", &mut command).await?;
    if !finished.status.success() {
        return Err(CompileError::Rejected(
            reader_errors(path, &finished).into(),
        ));
    }
    Ok(without_file_names(&finished.stdout_text()))
}

/// What LLVM's reader said, under the user's name for the file and without any stack dump.
fn reader_errors(path: &Path, reader: &Finished) -> String {
    let path = path.display();
    let output = String::from_utf8_lossy(&diagnostics::without_colour(&reader.stderr)).into_owned();
    let lines = output.split_inclusive('\n');
    let said: String = lines
        .take_while(|line| !line.starts_with("PLEASE submit") && !line.starts_with("Stack dump"))
        .collect();
    let mut errors = match said.strip_prefix("input:") {
        Some(rest) => format!("{path}:{rest}"),
        None if said.is_empty() => String::new(),
        None => format!("{path}: {said}"),
    };
    if said.is_empty() || reader.status.code() != Some(1) {
        errors += &format!(
            "{path}: error: LLVM's reader crashed on this file ({})\n",
            reader.status
        );
        errors += &format!(
            "{path}: note: the file may be damaged, nested too deeply, \
             or from another release of LLVM; name that release with --llvm\n"
        );
    }
    errors
}

fn check_target(path: &Path, written: Option<&str>, printed: &str) -> Result<(), CompileError> {
    let hint = format!("make it with --target={TRIPLE}");
    if let Some(other) = written.and_then(triple)
        && !other.is_empty()
        && Target::supported(other) != Some(Target::Nvptx)
    {
        return Err(CompileError::refused(
            format!("{} is for the target {other:?}", path.display()),
            hint,
        ));
    }
    // Clang has replaced the triple of bitcode, so only the functions' attributes are left to go
    // by.
    if printed.contains("\"target-cpu\"=\"x86-64\"") || printed.contains("\"target-cpu\"=\"gfx") {
        return Err(CompileError::refused(
            format!("{} is not for an NVIDIA GPU", path.display()),
            hint,
        ));
    }
    Ok(())
}
