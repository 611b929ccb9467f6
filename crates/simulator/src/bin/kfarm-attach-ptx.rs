//! Runs the real ptxas or nvlink, and attaches the PTX of its inputs to the cubin that it wrote.
//!
//! Usage: `kfarm-attach-ptx /path/to/ptxas ARGUMENTS...`

use kfarm_simulator::Result;
use kfarm_simulator::attachment::{self, Module};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// The output, and every other argument that names a file.
fn files(arguments: &[OsString]) -> (Option<PathBuf>, Vec<PathBuf>) {
    let mut output = None;
    let mut inputs = Vec::new();
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        if word == "-o" || word == "--output-file" {
            output = words.next().map(PathBuf::from);
        } else if Path::new(word).is_file() {
            inputs.push(PathBuf::from(word));
        }
    }
    (output, inputs)
}

fn modules_of(input: &Path) -> Result<Vec<Module>> {
    let bytes = std::fs::read(input)?;
    if bytes.starts_with(&object::elf::ELFMAG) {
        return attachment::modules(&bytes);
    }
    Ok(vec![Module {
        ptx: String::from_utf8_lossy(&bytes).into_owned(),
        renamed: Default::default(),
    }])
}

fn run() -> Result<ExitCode> {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let (tool, arguments) = words
        .split_first()
        .ok_or("the first argument must be the real ptxas or nvlink")?;
    let status = Command::new(tool).args(arguments).status()?;
    if !status.success() {
        return Ok(ExitCode::from(status.code().unwrap_or(1) as u8));
    }
    let (output, inputs) = files(arguments);
    if let Some(output) = output.filter(|output| output.is_file()) {
        let mut modules = Vec::new();
        for input in &inputs {
            modules.extend(modules_of(input)?);
        }
        let mut cubin = std::fs::read(&output)?;
        attachment::attach(&mut cubin, modules)?;
        std::fs::write(output, cubin)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("kfarm-simulator: error: cannot attach PTX: {error}");
        ExitCode::FAILURE
    })
}
