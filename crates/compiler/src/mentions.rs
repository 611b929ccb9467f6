//! The names by which a text may make a compiler look for other files.
//!
//! No condition and no macro is evaluated. So this names too many files, and seldom too few, in a small part of a
//! preprocessor's time. Nothing may rely on it.

use bstr::ByteSlice;
use memchr::{memchr_iter, memmem};

const LONGEST_NAME: usize = 1024;

/// The texts between quotes or angle brackets.
fn quoted(mut line: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let start = line.find_byteset("\"'<")?;
        let closing = if line[start] == b'<' {
            b'>'
        } else {
            line[start]
        };
        let (name, rest) = line[start + 1..].split_once_str(&[closing])?;
        line = rest;
        // Assembly in a string has a backslash before each quote.
        Some(name.strip_suffix(b"\\").unwrap_or(name))
    })
}

fn line_from(text: &[u8], at: usize) -> &[u8] {
    text[at..text.len().min(at + LONGEST_NAME)]
        .lines()
        .next()
        .unwrap_or_default()
}

/// Those in any directive, so that `__has_include` and a macro for a header count too, and those that assembly names.
pub fn of_c(text: &[u8]) -> Vec<Vec<u8>> {
    let starts_line = |at: &usize| {
        matches!(
            text[..*at].iter().rfind(|byte| !b" \t".contains(byte)),
            None | Some(b'\n' | b'\r' | 0xBF)
        )
    };
    let directives = memchr_iter(b'#', text).filter(starts_line);
    let of_assembly = [".incbin", ".file\t", ".file "]
        .into_iter()
        .flat_map(|word| memmem::find_iter(text, word));
    let lines = directives.chain(of_assembly).map(|at| line_from(text, at));
    lines
        .flat_map(quoted)
        .filter(|name| !name.is_empty())
        .map(<[u8]>::to_vec)
        .collect()
}

/// The files of modules and submodules, under gfortran's names and flang's, and included files.
pub fn of_fortran(text: &[u8]) -> Vec<Vec<u8>> {
    let mut names = Vec::new();
    for statement in text.split(|byte| b"\n;".contains(byte)) {
        let words = statement.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_');
        // The first may mark a line for OpenMP.
        let words = words
            .filter(|word| !word.is_empty())
            .skip_while(|word| word.eq_ignore_ascii_case(b"c"));
        let words = Vec::from_iter(words.take(4).map(|word| word.to_str_lossy().to_lowercase()));
        match &Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["include", ..] => names.extend(quoted(statement).map(<[u8]>::to_vec)),
            ["use", "intrinsic" | "non_intrinsic", name, ..]
            | ["use", name, ..]
            | ["need", _, _, name] => {
                names.push(format!("{name}.mod").into());
            }
            ["submodule", ancestor, parent, ..] => names.extend(
                [
                    format!("{ancestor}.smod"),
                    format!("{ancestor}@{parent}.smod"),
                    format!("{ancestor}.mod"),
                    format!("{ancestor}-{parent}.mod"),
                ]
                .map(Vec::from),
            ),
            _ => {}
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(names: Vec<Vec<u8>>) -> String {
        names.join(&b' ').to_str_lossy().into_owned()
    }

    #[test]
    fn directives_and_assembly_name_files() {
        let text = b"\xEF\xBB\xBF#include <a>\r\n  #  include_next \"b c.h\"\n#if __has_include(<d.h>)\n#define E <e.h>\n\
            puts(\"#no\" \"no.h\"); asm(\".incbin \\\"f.bin\\\"\");\n\t.file\t1 \"/g.cu\"";
        assert_eq!(listed(of_c(text)), "a b c.h d.h e.h f.bin /g.cu");
    }

    #[test]
    fn statements_name_modules_in_any_case_and_form() {
        let text = b"USE One, only: x; use,intrinsic::two\r\n!$ use omp_lib\nC$    USE four\n include 'Five.inc'\nuser = 1\nsubmodule (a:b) c";
        assert_eq!(
            listed(of_fortran(text)),
            "one.mod two.mod omp_lib.mod four.mod Five.inc a.smod a@b.smod a.mod a-b.mod"
        );
    }

    #[test]
    fn random_bytes_name_only_parts_of_themselves() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut found = 0;
        for _ in 0..5000 {
            let text =
                Vec::from_iter((0..20).map(|_| *random.choice(b"#<>\"'\\\n a\xff").unwrap()));
            for name in of_c(&text).into_iter().chain(of_fortran(&text)) {
                assert!(text.contains_str(&name) && !name.contains(&b'\n'));
                found += 1;
            }
        }
        assert!(found > 100, "{found}");
    }
}
