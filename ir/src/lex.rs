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
    /// Without its sigil and quotes, but with its escapes.
    pub name: &'a str,
    pub span: Range<usize>,
}

pub(crate) fn is_name_byte(byte: u8) -> bool {
    const IN_NAME: [bool; 256] = table_of(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$-");
    IN_NAME[usize::from(byte)]
}

/// Looking a byte up is quicker than comparing it with several.
const fn table_of(members: &[u8]) -> [bool; 256] {
    let (mut table, mut at) = ([false; 256], 0);
    while at < members.len() {
        table[members[at] as usize] = true;
        at += 1;
    }
    table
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

fn run_end(bytes: &[u8], start: usize, accept: impl Fn(u8) -> bool) -> usize {
    start + bytes[start..].iter().take_while(|&&byte| accept(byte)).count()
}

/// Reads the bare or quoted name at `start`, and returns it with the index after it.
pub(crate) fn name_at(text: &str, start: usize) -> (&str, usize) {
    let bytes = text.as_bytes();
    if bytes.get(start) == Some(&b'"') {
        let close = closing_quote(bytes, start);
        (&text[start + 1..close], (close + 1).min(bytes.len()))
    } else {
        let end = run_end(bytes, start, is_name_byte);
        (&text[start..end], end)
    }
}

const STARTS_TOKEN: [bool; 256] = table_of(b"@%!#\";");

pub(crate) fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        while let Some(offset) = bytes[at..].iter().position(|&byte| STARTS_TOKEN[usize::from(byte)]) {
            let mut start = at + offset;
            let byte = bytes[start];
            at = start + 1;
            let numbered = || bytes.get(start + 1).is_some_and(u8::is_ascii_digit);
            let (kind, (name, end)) = match byte {
                b'@' => (Kind::Global, name_at(text, at)),
                b'%' if !numbered() => (Kind::Local, name_at(text, at)),
                b'!' | b'#' if numbered() => {
                    let end = run_end(bytes, at, |byte| byte.is_ascii_digit());
                    (if byte == b'!' { Kind::Metadata } else { Kind::Attributes }, (&text[at..end], end))
                }
                b'"' => (Kind::String, name_at(text, start)),
                b';' => {
                    start = text[..start].trim_end_matches(' ').len();
                    (Kind::Comment, ("", run_end(bytes, at, |byte| byte != b'\n')))
                }
                _ => continue,
            };
            at = end;
            return Some(Token { kind, name, span: start..end });
        }
        None
    })
}

pub(crate) fn names_of(text: &str, kind: Kind) -> impl Iterator<Item = &str> {
    tokens(text).filter(move |token| token.kind == kind).map(|token| token.name)
}

/// Splits at each `separator` outside strings and brackets. Parts are trimmed, and empty ones are left out.
pub(crate) fn split_outside(text: &str, separator: u8) -> impl Iterator<Item = &str> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < bytes.len() {
            let start = at;
            let mut depth = 0_u32;
            while at < bytes.len() && (depth > 0 || bytes[at] != separator) {
                match bytes[at] {
                    b'"' => at = closing_quote(bytes, at),
                    b'(' | b'[' | b'{' | b'<' => depth += 1,
                    b')' | b']' | b'}' | b'>' => depth = depth.saturating_sub(1),
                    _ => {}
                }
                at += 1;
            }
            let part = text[start..at.min(bytes.len())].trim();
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

/// The bytes that a quoted name or string stands for.
pub(crate) fn unescape(spelled: &str) -> Vec<u8> {
    let bytes = spelled.as_bytes();
    let mut out = Vec::with_capacity(bytes.len());
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        let hex = || spelled.get(at + 1..at + 3).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        let (value, length) = match byte {
            b'\\' if bytes.get(at + 1) == Some(&b'\\') => (b'\\', 2),
            b'\\' => hex().map_or((byte, 1), |value| (value, 3)),
            _ => (byte, 1),
        };
        out.push(value);
        at += length;
    }
    out
}

/// The symbol that a name becomes in an object file. A leading `\01` only turns mangling off.
pub(crate) fn linker_name(spelled: &str) -> String {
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
        let parts: Vec<_> = split_outside(r#"[2 x i8] c"(,", <{ i8, i8 }> undef, align 1"#, b',').collect();
        assert_eq!(parts, [r#"[2 x i8] c"(,""#, "<{ i8, i8 }> undef", "align 1"]);
    }

    #[test]
    fn escapes_are_decoded() {
        assert_eq!(unescape(r"a\\\22\00"), b"a\\\"\0");
        assert_eq!(linker_name(r"\01caf\C3\A9"), "café");
    }
}
