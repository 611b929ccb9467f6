//! Finds what decides a tool's behaviour, so that a cache key can cover it.

use crate::environment;
use crate::failure::run_failure;
use crate::limits::Limits;
use crate::runner::Runner;
use kfarm_proto::Failure;
use kfarm_watch::{Answer, Method, Stops, Watch};
use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use tokio::process::Command;

#[derive(Debug)]
pub struct ToolContents {
    /// The program, and then the LLVM libraries that it loads, or for a script the programs that it starts.
    pub files: Vec<PathBuf>,
    /// For a script, whose own text says little about what it does: the output of `--version`, and the
    /// variables that it names.
    pub script_state: Option<Vec<u8>>,
    /// The loader, its cache, and every library that it loads.
    pub libraries: Vec<PathBuf>,
}

pub async fn tool_contents(program: &Path, limits: Limits) -> Result<ToolContents, Failure> {
    let name = program.display().to_string();
    let mut contents = ToolContents {
        files: vec![program.to_owned()],
        script_state: None,
        libraries: Vec::new(),
    };
    let mut command = Command::new(program);
    command.arg("--version");

    if is_elf(program).map_err(|error| run_failure(&name, &error))? {
        contents.libraries = libraries_of(&mut command, limits).await?;
        contents.files.extend(
            contents
                .libraries
                .iter()
                .filter(|path| is_llvms(path))
                .cloned(),
        );
        let cache = contents
            .libraries
            .iter()
            .find_map(|path| loader_cache(path));
        contents.libraries.extend(cache);
    } else {
        let (sender, started) = mpsc::channel();
        let watch = Watch::first_working(&[Method::Ptrace]).map(|_| {
            Watch::new(Stops::Programs, |_| Answer::GoOn).handing_over(move |program, _| {
                drop(sender.send(program.to_owned()));
                None
            })
        });
        let runner = Runner::new(limits).watched_by(watch.as_ref());
        let mut state = runner.capture(&name, &mut command).await?.stdout;
        // The first program is the interpreter.
        contents
            .files
            .extend(BTreeSet::from_iter(started.try_iter().skip(1)));
        let text = fs_err::read(program).map_err(Failure::environment)?;
        for name in environment::expanded_by(&text) {
            state.extend(format!("\0{:?}", std::env::var_os(name)).bytes());
        }
        contents.script_state = Some(state);
    }
    Ok(contents)
}

/// The dynamic loader and all that it would load for the command. The program does not run.
pub async fn libraries_of(command: &mut Command, limits: Limits) -> Result<Vec<PathBuf>, Failure> {
    let name = command.as_std().get_program().display().to_string();
    let listing = Runner::new(limits)
        .capture(&name, command.env("LD_TRACE_LOADED_OBJECTS", "1"))
        .await?;
    Ok(libraries(&listing.stdout_text()).collect())
}

pub fn is_elf(program: &Path) -> io::Result<bool> {
    let mut magic = [0; 4];
    std::fs::File::open(program)?.read_exact(&mut magic)?;
    Ok(magic == *b"\x7fELF")
}

/// Reads lines like `libLLVM.so.19.1 => /usr/lib/libLLVM.so.19.1 (0x7f00)`. The loader itself and a
/// preloaded library have only their path.
fn libraries(listing: &str) -> impl Iterator<Item = PathBuf> {
    listing.lines().filter_map(|line| {
        let (names, _address) = line.trim_start().rsplit_once(" (")?;
        let path = names.split_once(" => ").map_or(names, |(_, path)| path);
        path.contains('/').then(|| path.into())
    })
}

/// A loader outside `/usr`, as of Nix, EESSI or Spack, finds libraries through a cache in its own
/// prefix.
pub fn loader_cache(library: &Path) -> Option<PathBuf> {
    let is_loader = library.file_name()?.to_str()?.starts_with("ld-");
    let prefix = library.parent()?.parent()?;
    is_loader.then(|| prefix.join("etc/ld.so.cache"))
}

fn is_llvms(library: &Path) -> bool {
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("libLLVM") || name.starts_with("libclang")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_llvms_libraries_count() {
        let listing = "\tlinux-vdso.so.1 (0x1)\n\tlibLLVM.so.19 => /my (llvm)/libLLVM.so.19 (0x2)\n\tlibc.so.6 => /c (0x3)\n";
        assert!(
            libraries(listing)
                .filter(|path| is_llvms(path))
                .eq([PathBuf::from("/my (llvm)/libLLVM.so.19")])
        );
    }
}
