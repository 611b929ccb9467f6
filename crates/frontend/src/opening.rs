//! Reads the guard and the includes with which a file of C or C++ opens. It stops at anything else, and at any doubt.

use bstr::ByteSlice;

#[derive(Debug, PartialEq)]
pub(crate) struct Include {
    pub name: String,
    pub is_quoted: bool,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Opening {
    pub guard: Option<String>,
    pub includes: Vec<Include>,
}

fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.find_byteset(b"\r\n").unwrap_or(text.len()))
}

fn goes_on(line: &[u8]) -> bool {
    let line = line.trim_ascii_end();
    line.ends_with(b"\\") || line.ends_with(b"??/")
}

/// The next line that is neither blank nor a comment, and what follows it.
fn next_line(mut text: &[u8]) -> Option<(&str, &[u8])> {
    loop {
        text = text.trim_ascii_start();
        if let Some(inside) = text.strip_prefix(b"/*") {
            let (comment, rest) = inside.split_once_str("*/")?;
            // A joined line can end the comment earlier.
            let mut breaks = comment
                .find_iter("/")
                .filter(|&at| comment[..at].ends_with(b"\n") || comment[..at].ends_with(b"\r"));
            if breaks.any(|at| goes_on(&comment[..at])) {
                return None;
            }
            text = rest;
            continue;
        }
        let (line, rest) = split_line(text);
        if goes_on(line) {
            return None;
        } else if !line.starts_with(b"//") {
            let code = line.split_str("//").next()?;
            return Some((code.to_str().ok()?.trim_end(), rest));
        }
        text = rest;
    }
}

/// A directive's name, and the rest of its line.
fn directive(line: &str) -> Option<(&str, &str)> {
    let line = line.strip_prefix('#')?.trim_start_matches([' ', '\t']);
    let (name, rest) =
        line.split_at(line.find(|sign: char| !sign.is_ascii_alphanumeric() && sign != '_')?);
    Some((name, rest.trim_start_matches([' ', '\t'])))
}

fn include(operand: &str) -> Option<Include> {
    let (name, rest) = match operand.split_at_checked(1)? {
        ("\"", rest) => rest.split_once('"')?,
        ("<", rest) => rest.split_once('>')?,
        _ => return None,
    };
    let is_plain =
        !name.is_empty() && !name.starts_with('@') && !name.contains(['\\', '?', '"', '\0']);
    (is_plain && rest.is_empty()).then(|| Include {
        name: name.to_owned(),
        is_quoted: operand.starts_with('"'),
    })
}

impl Opening {
    pub fn of(text: &[u8]) -> Self {
        let mut text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let mut directives = std::iter::from_fn(|| {
            let (line, rest) = next_line(text)?;
            text = rest;
            directive(line)
        });
        let mut opening = Self::default();
        while let Some((name, operand)) = directives.next() {
            let is_word = !operand.is_empty()
                && operand
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            match (name, include(operand)) {
                ("include", Some(include)) => opening.includes.push(include),
                ("pragma", _) if operand == "once" => {}
                ("ifndef", _)
                    if is_word
                        && opening == Self::default()
                        && directives.next() == Some(("define", operand)) =>
                {
                    opening.guard = Some(operand.to_owned());
                }
                _ => break,
            }
        }
        opening
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    fn names(text: &str) -> Vec<String> {
        Opening::of(text.as_bytes())
            .includes
            .into_iter()
            .map(|include| include.name)
            .collect()
    }

    #[test]
    fn whatever_could_change_an_include_ends_the_opening() {
        for doubt in [
            "#define N 1",
            "#if 0",
            "int x;",
            "#include NAME",
            "#include_next <b>",
            "#ifndef G\n#define H",
            "#pragma pack(1)",
            "// joined \\",
            "// joined ??/",
            "/* *\\\n/ int x; /* */",
            "#include <b> /*\n*/ x",
            "#include <b//c>",
            "#ifndef G\n#define G",
        ] {
            assert_eq!(
                names(&format!("#include <a>\n{doubt}\n#include <z>\n")),
                ["a"],
                "{doubt}"
            );
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn comments_and_line_ends_do_not_count(
            gaps in prop::collection::vec(prop::sample::select(&["", "\n", " \t", "// #include <no>\n", "/* #include <no>\n*/", "/*--*\\\n|\n\\*--*/\n"][..]), 5),
            end in prop::sample::select(&["\n", "\r\n", " // why\n"][..]),
            mark in prop::sample::select(&["", "\u{feff}"][..]),
        ) {
            let lines = ["#ifndef G", "#define G", "# pragma once", "#include<a/b>", "#  include \"c d.h\""];
            let text: String = gaps.iter().zip(lines).flat_map(|(gap, line)| [gap, line, end]).collect();
            let opening = Opening::of(format!("{mark}{text}").as_bytes());
            prop_assert_eq!(opening.guard.as_deref(), Some("G"));
            prop_assert_eq!(names(&text), ["a/b", "c d.h"]);
        }
    }
}
