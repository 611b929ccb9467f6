//! Expands `@file` in a command's words, as GCC, LLVM's tools and GNU ld do.

use encoding_rs_io::DecodeReaderBytesBuilder;
use kfarm_telemetry::OrLog;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// A word stays as it is if its file cannot be read, is a pipe, or includes itself. The tool then
/// deals with it.
pub fn expand(words: &[OsString]) -> Vec<OsString> {
    expand_within(words, &mut Vec::new())
}

/// Whether the path names a pipe or an open descriptor. Only one process gets to read what is in those.
pub(crate) fn is_stream(path: &Path) -> bool {
    let name = path.as_os_str().as_bytes();
    let is_descriptor = ["/dev/stdin", "/dev/fd/", "/proc/self/fd/"]
        .iter()
        .any(|start| name.starts_with(start.as_bytes()));
    is_descriptor || path.metadata().is_ok_and(|file| file.file_type().is_fifo())
}

/// `open` are the files that these words came from.
fn expand_within(words: &[OsString], open: &mut Vec<PathBuf>) -> Vec<OsString> {
    let mut expanded = Vec::new();
    for word in words {
        match read(word).filter(|(path, _)| !open.contains(path)) {
            Some((path, text)) => {
                open.push(path);
                expanded.extend(expand_within(&split(&text), open));
                open.pop();
            }
            None => expanded.push(word.clone()),
        }
    }
    expanded
}

fn read(word: &OsStr) -> Option<(PathBuf, Vec<u8>)> {
    const UNEXPANDED: &str = "not expanding a response file";
    let path = Path::new(OsStr::from_bytes(word.as_bytes().strip_prefix(b"@")?));
    if is_stream(path) {
        return None;
    }
    let path = fs_err::canonicalize(path)
        .or_log(UNEXPANDED)
        .filter(|path| path.is_file())?;
    let file = fs_err::File::open(&path).or_log(UNEXPANDED)?;
    let mut text = Vec::new();
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file)
        .read_to_end(&mut text)
        .or_log(UNEXPANDED)?;
    Some((path, text))
}

/// Unlike in a shell, a backslash escapes inside single quotes too, and `#` starts no comment.
pub fn split(text: &[u8]) -> Vec<OsString> {
    let mut words = vec![Vec::new()];
    let mut quote = None;
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        let last = words.len() - 1;
        match byte {
            b'\\' => words[last].push(bytes.next().unwrap_or(byte)),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => quote = Some(byte),
            b' ' | b'\t' | b'\r' | b'\n' if quote.is_none() => words.push(Vec::new()),
            _ => words[last].push(byte),
        }
    }
    words
        .into_iter()
        .filter(|word| !word.is_empty())
        .map(OsString::from_vec)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_word_survives_any_quoting(
            words in vec((vec(prop::sample::select(&b"a #'\"\\\n\xff"[..]), 1..6), prop::sample::select(&["", "'", "\""][..])), 0..5),
            blank in prop::sample::select(&[" ", "\r\n", "\t\n"][..]),
        ) {
            let mut text = Vec::new();
            for (word, quote) in &words {
                text.extend(quote.bytes());
                for &byte in word {
                    if byte == b'\\' || quote.as_bytes() == [byte] || quote.is_empty() && b" '\"\n".contains(&byte) {
                        text.push(b'\\');
                    }
                    text.push(byte);
                }
                text.extend(quote.bytes().chain(blank.bytes()));
            }
            let expected: Vec<_> = words.into_iter().map(|(word, _)| OsString::from_vec(word)).collect();
            prop_assert_eq!(split(&text), expected);
        }
    }

    #[test]
    fn a_file_that_includes_itself_is_expanded_once() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let word = format!("@{}", file.path().display());
        std::fs::write(&file, format!("a.o {word}")).unwrap();
        assert_eq!(expand(&[(&word).into()]), ["a.o", &word]);
    }
}
