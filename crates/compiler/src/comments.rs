//! Tells whether two texts of C or C++ differ only in the wording of their comments. Every token then has the same
//! line and column in both, and no warning can tell them apart.

use crate::flags::starts_with_any;
use bstr::ByteSlice;
use kfarm_proto::Digest;
use std::ffi::OsStr;
use std::ops::Range;

/// GCC counts columns in another way in a very long line.
const LONGEST_LINE: usize = 1000;

/// Stands for the words in one line of a comment.
const WORDS: u8 = 0;

/// Under these flags `//` starts no comment, or clang reads comments.
const HEEDING_FLAGS: &str = "-ansi -std=c89 -std=c90 -std=iso9899:1990 -std=iso9899:1994 -Wdocumentation \
    -Werror=documentation -Weverything";

pub fn are_heeded_under(flag: impl AsRef<OsStr>) -> bool {
    starts_with_any(flag, HEEDING_FLAGS)
}

/// Whether a text may embed a file as it is, or turn on clang's reading of comments.
pub fn are_heeded_after(text: &[u8]) -> bool {
    let line_before = |at: usize| line_before(text, at).trim_ascii_end();
    let embeds = |at: usize| {
        ["#", "%:", "*/", "__has_"]
            .iter()
            .any(|sign| line_before(at).ends_with_str(sign))
    };
    let turns_on = |at: usize| {
        let name = &text[at + 2..];
        (name.starts_with(b"documentation") || name.starts_with(b"everything"))
            && !line_before(at).contains_str("ignored")
    };
    text.find_iter("embed").any(embeds) || text.find_iter("-W").any(turns_on)
}

/// The digest of the text without that wording. From a place that not all compilers read alike, the rest counts as
/// it is.
pub fn code_digest(text: &[u8]) -> Option<Digest> {
    let is_odd = text.find_byte(WORDS).is_some()
        || text.contains_str("??/")
        || text.contains_str("??'")
        || text
            .find_iter("\r")
            .any(|at| text.get(at + 1) != Some(&b'\n'))
        || text.lines().any(|line| line.len() > LONGEST_LINE);
    if is_odd {
        return None;
    }
    let mut code = Vec::with_capacity(text.len());
    let (mut at, mut copied) = (0, 0);
    while let Some((token, is_comment)) = next_token(text, at) {
        if is_comment && is_plain(&text[token.start + 2..token.end]) {
            code.extend_from_slice(&text[copied..token.start + 2]);
            let ends_line = line_from(text, token.end).trim_ascii().is_empty();
            add_shape(&mut code, &text[token.start + 2..token.end], ends_line);
            copied = token.end;
        }
        at = token.end;
    }
    code.extend_from_slice(&text[copied..]);
    Some(Digest::of(&code))
}

fn line_before(text: &[u8], at: usize) -> &[u8] {
    &text[text[..at].rfind_byte(b'\n').map_or(0, |end| end + 1)..at]
}

fn line_from(text: &[u8], at: usize) -> &[u8] {
    text[at..].lines().next().unwrap_or_default()
}

fn is_continued(line: &[u8]) -> bool {
    line.trim_ascii_end().ends_with(b"\\")
}

/// Finds the next comment, or what could hide the start of one. Returns `None` at the end, and in doubt.
fn next_token(text: &[u8], from: usize) -> Option<(Range<usize>, bool)> {
    let start = from + text[from..].find_byteset(b"/\"'\\")?;
    let (before, line) = (line_before(text, start), line_from(text, start));
    let previous = before.last().copied().unwrap_or(b' ');
    let other = |length: usize| Some((start..start + length, false));
    // Whatever this line is, the next starts afresh.
    let skip_line = || {
        let may_go_on = line.contains_str("/*") || line.contains_str("R\"") || is_continued(line);
        other(line.len()).filter(|_| !may_go_on)
    };
    let may_be_in_header_name =
        before.rfind_byte(b'<') > before.rfind_byte(b'>') && line.contains(&b'>');
    match line {
        [b'/', b'/' | b'*', ..] if may_be_in_header_name => skip_line(),
        [b'/', b'/', ..] => (!is_continued(line)).then_some((start..start + line.len(), true)),
        [b'/', b'*', ..] => {
            let end = start + 2 + text[start + 2..].find("*/")? + 2;
            (!text[start + 2..end].contains_str("*\\")).then_some((start..end, true))
        }
        [b'/', ..] => other(1),
        [b'\\', rest @ ..] => {
            let next = text[start..].lines().nth(1).and_then(|next| next.first());
            let joins = rest.trim_ascii().is_empty()
                && !previous.is_ascii_whitespace()
                && next.is_some_and(|sign| b"*/\"'\\".contains(sign));
            other(1).filter(|_| !joins)
        }
        // This may part the digits of a number.
        [b'\'', ..]
            if !previous.is_ascii_whitespace() && !b"(),;=<>?:[{|&!".contains(&previous) =>
        {
            skip_line()
        }
        _ => match literal(line) {
            Some(literal) if is_ambiguous(before, literal) => None,
            Some(literal) => other(literal.len()),
            None if previous == b'R' => None,
            None => skip_line(),
        },
    }
}

/// The string or the character at the line's start, if it ends in that line.
fn literal(line: &[u8]) -> Option<&[u8]> {
    let mut at = 1;
    while *line.get(at)? != line[0] {
        at += if line[at] == b'\\' { 2 } else { 1 };
    }
    Some(&line[..=at])
}

/// Whether a literal would end elsewhere as a raw string, or as a header's name.
fn is_ambiguous(before: &[u8], literal: &[u8]) -> bool {
    let inside = &literal[1..literal.len() - 1];
    if before.ends_with(b"R") {
        let ends_alike = |(delimiter, rest): (&[u8], &[u8])| {
            rest.strip_suffix(delimiter)
                .is_some_and(|rest| rest.ends_with(b")"))
        };
        return inside.contains(&b'\\') || !inside.split_once_str("(").is_some_and(ends_alike);
    }
    inside.contains(&b'\\')
        && ["include", "import", "dependency"]
            .iter()
            .any(|word| before.contains_str(word))
}

/// Whether no compiler has a warning about such a comment, or takes a hint from it, as GCC does from "fall through".
fn is_plain(comment: &[u8]) -> bool {
    let is_usual = |sign: char| {
        sign == '\t'
            || !sign.is_control()
                && !matches!(sign, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let is_plain_line =
        |line: &str| line.chars().all(is_usual) && !line.ends_with([' ', '\t', '\\']);
    let lower = comment.to_ascii_lowercase();
    !["/*", "fall", "\\u", "\\n{"]
        .iter()
        .any(|sign| lower.contains_str(sign))
        && str::from_utf8(comment).is_ok_and(|text| text.lines().all(is_plain_line))
}

/// Adds the indentation of each line, and whether it has words. Words before a token decide its column, and stay.
fn add_shape(code: &mut Vec<u8>, comment: &[u8], ends_line: bool) {
    for (number, line) in comment.lines_with_terminator().enumerate() {
        let words = line.trim_ascii();
        let is_last = !line.ends_with(b"\n");
        if is_last && !ends_line || words.is_empty() {
            code.extend_from_slice(line);
            continue;
        }
        if number > 0 {
            code.extend_from_slice(&line[..line.len() - line.trim_ascii_start().len()]);
        }
        code.push(WORDS);
        code.extend_from_slice(&line[line.trim_ascii_end().len()..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::io::Write;
    use std::process::{Command, Stdio};

    fn is_alike(pattern: &str, first: &str, second: &str) -> bool {
        let [first, second] =
            [first, second].map(|words| code_digest(pattern.replace('@', words).as_bytes()));
        first.is_some() && first == second
    }

    #[test]
    fn only_wording_that_nothing_reads_may_differ() {
        for pattern in [
            "int a; // @\r\n",
            "/* @\n * @\n */ int a;",
            "f('\"', R\"x(/*)x\"); /* @ */\n",
            "#error don't\n// @",
        ] {
            assert!(is_alike(pattern, "one", "größer, and longer"), "{pattern}");
        }
        for pattern in [
            "\"// @\"",
            "/* @ */ int a;",
            "#include <a//@>",
            "R\"(\n// @\n)\"",
            "// a\\\n/*\n@ */",
            "/* *\\\n/\n@ /**/",
        ] {
            assert!(!is_alike(pattern, "one", "two"), "{pattern}");
        }
        for words in ["Falls through", "a /* b", "a\nb", "a ", "\u{202e}", "a ??/"] {
            assert!(!is_alike("/* @\n*/", "one", words), "{words}");
        }
    }

    fn preprocessed(standard: &str, text: &str) -> Vec<u8> {
        let mut gcc = Command::new("gcc");
        gcc.args(["-E", "-w", "-xc++", "-nostdinc", standard, "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut gcc = gcc.stderr(Stdio::null()).spawn().expect("install gcc");
        gcc.stdin
            .take()
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
        gcc.wait_with_output().unwrap().stdout
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 400, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn texts_that_are_alike_are_so_for_gcc(
            pattern in r#"(//|/\*|\*/|\*|/|"|'|1'0|R"\(|\)"|\\|\\\n|\n|\n| ){0,7}(//|/\*)@(\*/|"|\n|\)"){0,3}"#,
            standard in "-std=(c\\+\\+98|gnu\\+\\+17)",
        ) {
            if is_alike(&pattern, "one", "two") {
                let [first, second] = ["one", "two"].map(|words| preprocessed(&standard, &pattern.replace('@', words)));
                prop_assert_eq!(first.as_bstr(), second.as_bstr());
            }
        }
    }
}
