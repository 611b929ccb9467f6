//! Takes CMake's flags for a precompiled header out of a command with offload flags, where stock
//! clang cannot use them. What is left means the same, through the `-include` that CMake also gives.

use bstr::ByteSlice;
use kfarm_process::Invocation;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// How clang's own precompiled headers and modules start.
pub const CLANG_AST_MAGIC: &[u8; 4] = b"CPCH";

/// How a precompiled header of kfarm's ends. It starts as one of clang's.
pub const OWN_HEADER_END: &[u8; 40] = b"\nkfarm's precompiled header, version 2\n\0";

/// What a compile has to do with a precompiled header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Precompiled {
    /// Its output is one.
    Makes,
    /// It may use one in the place of the header's text.
    Uses,
}

/// Where the words stand in the command, each after an `-Xclang`.
fn position(args: &[OsString], words: &[&str]) -> Option<usize> {
    args.windows(2 * words.len()).position(|run| {
        let pairs = run.chunks(2).zip(words);
        pairs
            .into_iter()
            .all(|(pair, word)| pair[0] == "-Xclang" && (pair[1] == *word || word.is_empty()))
    })
}

/// CMake precompiles a source that holds only a comment, and names the header by `-include`.
fn is_blank(source: &Path) -> bool {
    fs_err::read(source).is_ok_and(|text| {
        let text = text.trim_ascii();
        text.is_empty() || text.starts_with(b"/*") && text.find("*/") == Some(text.len() - 2)
    })
}

/// A file that is missing is left to clang too, which reports it.
fn is_for_clang(file: &Path) -> bool {
    let Ok(file) = File::open(file) else {
        return true;
    };
    let has_at = |offset: u64, text: &[u8]| {
        let mut found = vec![0; text.len()];
        file.read_exact_at(&mut found, offset).is_ok() && found == text
    };
    let size = file.metadata().map_or(0, |file| file.len());
    let end = size.saturating_sub(OWN_HEADER_END.len() as u64);
    size == 0 || has_at(0, CLANG_AST_MAGIC) && !has_at(end, OWN_HEADER_END)
}

/// Returns the command without those flags, and what they asked for.
pub(super) fn take(
    command: &Invocation,
    sources: impl FnOnce() -> Vec<PathBuf>,
) -> Option<(Invocation, Precompiled)> {
    position(&command.args, &["-include", ""])?;
    let mut plain = command.clone();
    let args = &mut plain.args;
    if let Some(at) = position(args, &["-include-pch", ""]) {
        let file = PathBuf::from(&args[at + 3]);
        args.drain(at..at + 4);
        return (!is_for_clang(&file)).then_some((plain, Precompiled::Uses));
    }

    let at = position(args, &["-emit-pch"])?;
    args.drain(at..at + 2);
    // This flag would instantiate templates at another point than `-include` does.
    args.retain(|arg| arg != "-fpch-instantiate-templates");
    let language = args.iter().rposition(|arg| arg == "-x")? + 1;
    args[language] = args
        .get(language)?
        .to_str()?
        .strip_suffix("-header")?
        .into();
    let sources = sources();
    let header = &command.args[position(&command.args, &["-include", ""])? + 3];
    let mut own = sources.iter().filter(|source| source.as_os_str() != header);
    own.all(|source| is_blank(source))
        .then_some((plain, Precompiled::Makes))
}
