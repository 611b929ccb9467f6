//! Finds in a source's text the headers that it may ask for, and what else its result may depend
//! on.
//!
//! It reads dead branches too. That can only add facts.

use memchr::memmem;
use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

/// Their result is in no file that clang reports.
const UNREPEATABLE: [&str; 5] = [
    "__TIME__",
    "__DATE__",
    "__TIMESTAMP__",
    "__has_embed",
    "GCC dependency",
];

const ASKERS: [&str; 2] = ["__has_include", "__has_include_next"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Header {
    pub name: Vec<u8>,
    /// Such a header is looked for beside the file that names it too.
    pub is_quoted: bool,
}

/// One file's lines that start with `#`, each without that and joined across backslashes.
pub(super) struct Directives(Vec<Vec<u8>>);

fn is_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// Skips blanks and comments.
fn skip(mut text: &[u8]) -> &[u8] {
    loop {
        text = text.trim_ascii_start();
        match text
            .strip_prefix(b"/*")
            .and_then(|rest| Some(&rest[memmem::find(rest, b"*/")? + 2..]))
        {
            Some(rest) => text = rest,
            None => return text,
        }
    }
}

fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = skip(text);
    text.split_at(text.iter().take_while(|byte| is_word(byte)).count())
}

fn header(text: &[u8]) -> Option<Header> {
    let (&open, rest) = skip(text)
        .split_first()
        .filter(|(open, _)| b"<\"".contains(open))?;
    let end = memchr::memchr(if open == b'<' { b'>' } else { b'"' }, rest)?;
    Some(Header {
        name: rest[..end].to_vec(),
        is_quoted: open == b'"',
    })
}

fn spliced(text: &[u8]) -> Cow<'_, [u8]> {
    let (mut out, mut copied) = (Vec::new(), 0);
    for at in memchr::memchr_iter(b'\\', text) {
        if let Some(end) = [&b"\n"[..], b"\r\n"]
            .into_iter()
            .find(|end| text[at + 1..].starts_with(end))
        {
            out.extend(&text[copied..at]);
            copied = at + 1 + end.len();
        }
    }
    if copied == 0 {
        text.into()
    } else {
        [&out, &text[copied..]].concat().into()
    }
}

/// A word that makes the result depend on more than files, unless it is only in a comment.
pub(super) fn unrepeatable(text: &[u8]) -> Option<&'static str> {
    let start_of_line = |at: usize| {
        text[memchr::memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1)..at].trim_ascii_start()
    };
    let is_code = |at: usize| {
        let before = start_of_line(at);
        let opened = memmem::rfind(&text[..at], b"/*")
            .filter(|&open| memmem::find(&text[open..at], b"*/").is_none());
        !(before.starts_with(b"//") || opened.is_some_and(|open| start_of_line(open).is_empty()))
            || memmem::find(before, b"*/").is_some()
    };
    UNREPEATABLE
        .into_iter()
        .find(|name| memmem::find_iter(text, name).any(is_code))
}

impl Directives {
    pub fn of(text: &[u8]) -> Self {
        let text = spliced(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
        let directive = |line: &[u8]| Some(skip(line).strip_prefix(b"#")?.to_vec());
        Self(
            text.split(|byte| b"\n\r".contains(byte))
                .filter_map(directive)
                .collect(),
        )
    }

    /// The headers that it includes by name, and whether it includes one through a macro.
    pub fn included(&self) -> (Vec<Header>, bool) {
        let lines = self.0.iter().map(|line| word(line));
        let operands =
            lines.filter(|(name, _)| matches!(*name, b"include" | b"include_next" | b"import"));
        let found: Vec<Option<Header>> = operands.map(|(_, rest)| header(rest)).collect();
        (
            found.iter().flatten().cloned().collect(),
            found.contains(&None),
        )
    }

    pub fn embeds(&self) -> bool {
        self.0.iter().any(|line| word(line).0 == b"embed")
    }

    /// The name and all that follows it, for each macro.
    fn definitions(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0
            .iter()
            .map(|line| word(line))
            .filter(|(name, _)| *name == b"define")
            .map(|(_, rest)| word(rest))
    }
}

/// What follows the bracket in each use of `asker`.
fn arguments<'a>(line: &'a [u8], asker: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let starts =
        memmem::find_iter(line, asker).filter(|&at| !line[..at].last().is_some_and(is_word));
    starts.filter_map(|at| skip(&line[at + asker.len()..]).strip_prefix(b"("))
}

/// The headers that `__has_include` may be asked about, directly or through macros. The error is a
/// directive whose header only the preprocessor could work out.
pub(super) fn asked_about(files: &[&Directives]) -> Result<BTreeSet<Header>, String> {
    let mut macros: HashMap<&[u8], Vec<&[u8]>> = HashMap::new();
    files
        .iter()
        .flat_map(|file| file.definitions())
        .for_each(|(name, rest)| macros.entry(name).or_default().push(rest));
    let mut askers: Vec<&[u8]> = ASKERS.map(str::as_bytes).into();
    let mut headers = BTreeSet::new();
    let mut next = 0;
    while let Some(&asker) = askers.get(next) {
        next += 1;
        let finder = memmem::Finder::new(asker);
        for line in files
            .iter()
            .flat_map(|file| &file.0)
            .filter(|line| finder.find(line).is_some())
        {
            let (keyword, rest) = word(line);
            let (name, body) = if keyword == b"define" {
                word(rest)
            } else {
                (&b""[..], rest)
            };
            let parameters = body
                .strip_prefix(b"(")
                .and_then(|list| list.split(|&byte| byte == b')').next())
                .filter(|_| !name.is_empty());
            // Another name for the asker, or a macro that hands it its argument, asks too.
            let mut forwards = !name.is_empty()
                && word(body).0 == asker
                && arguments(body, asker).next().is_none();
            for argument in arguments(body, asker) {
                let (macro_name, after) = word(argument);
                let is_parameter = parameters
                    .is_some_and(|list| macro_name == b"__VA_ARGS__" || word(list).0 == macro_name);
                let values = macros
                    .get(macro_name)
                    .into_iter()
                    .flatten()
                    .map(|value| header(value));
                match (header(argument), values.collect::<Option<Vec<Header>>>()) {
                    (Some(literal), _) => _ = headers.insert(literal),
                    _ if is_parameter && skip(after).starts_with(b")") => forwards = true,
                    (None, Some(values))
                        if parameters.is_none() && skip(after).starts_with(b")") =>
                    {
                        headers.extend(values)
                    }
                    _ => return Err(format!("#{}", String::from_utf8_lossy(line).trim())),
                }
            }
            askers.extend((forwards && !askers.contains(&name)).then_some(name));
        }
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn asked(text: &str) -> Result<Vec<String>, String> {
        let headers = asked_about(&[&Directives::of(text.as_bytes())])?;
        Ok(headers
            .into_iter()
            .map(|header| String::from_utf8(header.name).unwrap())
            .collect())
    }

    #[test]
    fn a_question_is_followed_through_macros_or_refused() {
        let known = "#ifndef __has_include\n#define __has_include(x) 0\n#endif\n#define HAS(x) __has_include(x)\n\
            #define ALSO HAS\n#define NAME \"b.h\"\n#if defined(__has_include) && ALSO(<a.h>) || __has_include(NAME)\n";
        assert_eq!(asked(known).unwrap(), ["a.h", "b.h"]);
        for unknown in [
            "#if __has_include(STR(a.h))",
            "#define A B\n#if __has_include(A)",
            "#define Q(x) __has_include(#x)",
        ] {
            assert!(asked(unknown).is_err(), "{unknown}");
        }
    }

    #[test]
    fn the_clock_counts_only_outside_comments() {
        let code = [
            "puts(__TIME__);",
            "/* a */ __DATE__",
            "/**/ n = 2\n  * __TIME__[0];",
            "f(\"/*\")\n * __TIME__[0]",
        ];
        code.iter()
            .for_each(|text| assert!(unrepeatable(text.as_bytes()).is_some(), "{text}"));
        for comment in ["// __DATE__", " /* a\n * __DATE__", "/* __DATE__ */"] {
            assert_eq!(unrepeatable(comment.as_bytes()), None);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_include_is_found_however_it_is_spaced(
            name in "[a-z/. é]{1,12}",
            gaps in prop::collection::vec(prop::sample::select(vec!["", " ", "\t", "/* c */", "\\\n", "\\\r\n"]), 3),
            is_quoted: bool,
        ) {
            let spelled = if is_quoted { format!("\"{name}\"") } else { format!("<{name}>") };
            let text = format!("\u{feff}{}#{}include{}{spelled}\r\nint x;", gaps[0], gaps[1], gaps[2]);
            prop_assert_eq!(Directives::of(text.as_bytes()).included(), (vec![Header { name: name.into(), is_quoted }], false));
        }
    }
}
