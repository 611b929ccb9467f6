//! Finds the references, strings and comments in a stretch of IR, and splits text outside brackets.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// `@name`
    Global,
    /// `%name`, a type or a named value. Numbered values are not reported.
    Local,
    /// `!12`
    Metadata,
    /// `#12`
    Attributes,
    String,
    /// From the blanks before `;` to the end of the line.
    Comment,
}

#[derive(Clone, Debug)]
pub(crate) struct Token<'a> {
    pub kind: Kind,
    /// The name without its sigil and quotes, but with its escapes.
    pub name: &'a str,
    pub span: Range<usize>,
}

pub(crate) fn is_name_byte(byte: u8) -> bool {
    let is_letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    is_letter | is_digit(byte) | (byte == b'_') | (byte == b'.') | (byte == b'$') | (byte == b'-')
}

fn is_digit(byte: u8) -> bool {
    byte.wrapping_sub(b'0') < 10
}

/// The first index from `start` on whose byte `stops` accepts, or else the length. `stops` also
/// gets the next byte, or 0 at the end. If it has no branch, the compiler makes vector instructions
/// of it.
#[inline(always)]
fn seek(bytes: &[u8], start: usize, stops: impl Fn(u8, u8) -> bool) -> usize {
    const WIDTH: usize = size_of::<u128>();
    let mut at = start;
    while let Some(window) = bytes[at..].first_chunk::<{ WIDTH + 1 }>() {
        let found = std::array::from_fn(|place| {
            0_u8.wrapping_sub(u8::from(stops(window[place], window[place + 1])))
        });
        match u128::from_le_bytes(found) {
            0 => at += WIDTH,
            found => return at + found.trailing_zeros() as usize / 8,
        }
    }
    (at..bytes.len())
        .find(|&at| stops(bytes[at], bytes.get(at + 1).copied().unwrap_or(0)))
        .unwrap_or(bytes.len())
}

/// As `str::contains`, but quicker on a whole module.
pub(crate) fn contains(text: &str, part: &str) -> bool {
    memchr::memmem::find(text.as_bytes(), part.as_bytes()).is_some()
}

pub(crate) fn first_word(text: &str) -> &str {
    &text[..seek(text.as_bytes(), 0, |byte, _| byte == b' ')]
}

pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text.as_bytes())
        .chain([text.len()])
        .map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

/// The index of the quote that closes the string opened at `open`. IR escapes quotes as `\22`.
fn closing_quote(bytes: &[u8], open: usize) -> usize {
    memchr::memchr(b'"', &bytes[open + 1..]).map_or(bytes.len(), |offset| open + 1 + offset)
}

/// Reads the bare or quoted name at `start`, and returns it with the index after it.
pub(crate) fn name_at(text: &str, start: usize) -> (&str, usize) {
    let bytes = text.as_bytes();
    if bytes.get(start) == Some(&b'"') {
        let close = closing_quote(bytes, start);
        (&text[start + 1..close], (close + 1).min(bytes.len()))
    } else {
        let end = seek(bytes, start, |byte, _| !is_name_byte(byte));
        (&text[start..end], end)
    }
}

fn may_start_token(byte: u8, next: u8) -> bool {
    let is_local = (byte == b'%') & !is_digit(next);
    is_local | (byte == b'@') | (byte == b'!') | (byte == b'#') | (byte == b'"') | (byte == b';')
}

pub(crate) fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let mut start = seek(bytes, at, may_start_token);
            let byte = *bytes.get(start)?;
            at = start + 1;

            let (kind, (name, end)) = match byte {
                b'@' => (Kind::Global, name_at(text, at)),
                b'%' => (Kind::Local, name_at(text, at)),
                b'!' | b'#' if bytes.get(at).is_some_and(u8::is_ascii_digit) => {
                    let end = seek(bytes, at, |byte, _| !is_digit(byte));
                    (
                        if byte == b'!' {
                            Kind::Metadata
                        } else {
                            Kind::Attributes
                        },
                        (&text[at..end], end),
                    )
                }
                b'"' => (Kind::String, name_at(text, start)),
                b';' => {
                    start = text[..start].trim_end_matches(' ').len();
                    (
                        Kind::Comment,
                        ("", seek(bytes, at, |byte, _| byte == b'\n')),
                    )
                }
                _ => continue,
            };
            at = end;
            return Some(Token {
                kind,
                name,
                span: start..end,
            });
        }
    })
}

pub(crate) fn names_of(text: &str, kind: Kind) -> impl Iterator<Item = &str> {
    tokens(text)
        .filter(move |token| token.kind == kind)
        .map(|token| token.name)
}

fn is_bracket(byte: u8) -> bool {
    (byte | 1 == b')') | (byte | 2 == b'>') | (byte | 0x20 == b'{') | (byte | 0x20 == b'}')
}

/// Splits at each `separator` outside strings and brackets. Parts are trimmed, and empty ones are
/// left out.
pub(crate) fn split_outside(text: &str, separator: u8) -> impl Iterator<Item = &str> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < bytes.len() {
            let start = at;
            let mut depth = 0_u32;
            loop {
                let ends_part = if depth == 0 { separator } else { b'"' };
                at = seek(bytes, at, |byte, _| {
                    is_bracket(byte) | (byte == b'"') | (byte == ends_part)
                });
                match bytes.get(at) {
                    Some(b'"') => at = closing_quote(bytes, at),
                    Some(b'(' | b'[' | b'{' | b'<') => depth += 1,
                    Some(b')' | b']' | b'}' | b'>') => depth = depth.saturating_sub(1),
                    _ => break,
                }
                at = bytes.len().min(at + 1);
            }
            let part = text[start..at].trim_ascii();
            at += 1;
            if !part.is_empty() {
                return Some(part);
            }
        }
        None
    })
}

/// Where `part`, a slice of `text`, lies in it.
pub(crate) fn span_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr() as usize - text.as_ptr() as usize;
    start..start + part.len()
}

fn hex_byte(text: &str, at: usize) -> Option<u8> {
    u8::from_str_radix(text.get(at..at + 2)?, 16).ok()
}

/// The bytes that a quoted name or string stands for.
pub(crate) fn unescape(spelled: &str) -> Vec<u8> {
    let bytes = spelled.as_bytes();
    let mut out = Vec::with_capacity(bytes.len());
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        let (value, length) = match byte {
            b'\\' if bytes.get(at + 1) == Some(&b'\\') => (b'\\', 2),
            b'\\' => hex_byte(spelled, at + 1).map_or((byte, 1), |value| (value, 3)),
            _ => (byte, 1),
        };
        out.push(value);
        at += length;
    }
    out
}

/// The symbol that a name becomes in an object file. A leading `\01` only turns mangling off.
pub(crate) fn linker_name(spelled: &str) -> String {
    if !spelled.contains('\\') {
        return spelled.to_owned();
    }
    String::from_utf8_lossy(&unescape(spelled.strip_prefix("\\01").unwrap_or(spelled))).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sigils_inside_strings_and_comments_are_text() {
        let found: Vec<_> = tokens(r#"call %t @"a;b"(ptr %1, c"@no !1") #2, !dbg !3 ; @gone"#)
            .map(|token| (token.kind, token.name))
            .collect();
        let expected = [
            (Kind::Local, "t"),
            (Kind::Global, "a;b"),
            (Kind::String, "@no !1"),
            (Kind::Attributes, "2"),
            (Kind::Metadata, "3"),
            (Kind::Comment, ""),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn splitting_respects_brackets_and_strings() {
        let parts: Vec<_> =
            split_outside(r#"[2 x i8] c"(,", <{ i8, i8 }> undef, align 1"#, b',').collect();
        assert_eq!(
            parts,
            [r#"[2 x i8] c"(,""#, "<{ i8, i8 }> undef", "align 1"]
        );
    }

    #[test]
    fn the_quick_tests_of_a_byte_agree_with_the_plain_ones() {
        for byte in 0..=u8::MAX {
            assert_eq!(
                is_name_byte(byte),
                byte.is_ascii_alphanumeric() || b"_.$-".contains(&byte)
            );
            assert_eq!(is_bracket(byte), b"()[]{}<>".contains(&byte));
        }
    }

    #[test]
    fn a_token_is_found_at_any_distance_from_either_end() {
        for (before, after) in (0..40).flat_map(|before| (0..20).map(move |after| (before, after)))
        {
            let name = "n".repeat(after + 1);
            let text = format!("{}%1 %{name}{}", " ".repeat(before), " ".repeat(after));
            assert!(names_of(&text, Kind::Local).eq([&*name]), "{text:?}");
        }
    }

    #[test]
    fn escapes_are_decoded() {
        assert_eq!(unescape(r"a\\\22\00"), b"a\\\"\0");
        assert_eq!(linker_name(r"\01caf\C3\A9"), "café");
    }
}
