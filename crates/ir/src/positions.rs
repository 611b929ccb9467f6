//! Keeps source positions out of a piece, so that its key outlasts an edit that only moves it.
//!
//! Each line number becomes a stand-in, and so does each string that holds a line, and each file's
//! checksum. The real values are later written over them in the compiled file. So every stand-in
//! takes at least the room of its value, and a string's has room for lines with more digits.

use crate::lex;
use crate::module::Module;
use crate::runtime::{self, KERNEL_PREFIX};
use crate::symbol::Symbol;
use kfarm_proto::StandIns;
use rustc_hash::FxHashMap;
use std::borrow::Cow;

const REAL_LINES: u32 = 1 << 20;
const LINE_DIGITS: usize = REAL_LINES.ilog10() as usize + 1;

/// A text's stand-in is this mark and its number, filled up with dots.
const MARK: &str = "kfarm@";
const DIGITS: usize = 6;
const MAX_TEXTS: usize = 10_usize.pow(DIGITS as u32);

/// Whether nothing in the module could be taken for a stand-in.
pub(crate) fn can_hide(module: &Module, text: &str) -> bool {
    let is_too_long = |at: usize| {
        let digits = text[at + "line: ".len()..]
            .bytes()
            .take_while(u8::is_ascii_digit);
        digits.fold(0_u32, |line, digit| {
            line.saturating_mul(10)
                .saturating_add((digit - b'0').into())
        }) >= REAL_LINES
    };
    !module
        .nodes_of("llvm.module.flags")
        .any(|flag| flag.contains("DWARF64"))
        && !lex::contains(text, MARK)
        && !memchr::memmem::find_iter(text.as_bytes(), "line: ").any(is_too_long)
}

/// A kernel is named after its line, and so is a type without a name where it is a template's
/// argument, as in `apply<(lambda at a.cpp:12:9)>`.
fn holds_a_line(name: &str) -> bool {
    name.contains(KERNEL_PREFIX) || name.contains(" at ")
}

/// How many bytes a text would gain if each line in it, as in `;12;`, `:12:` or `_l12`, had all digits.
fn spare_room(text: &[u8]) -> usize {
    let starts =
        (1..text.len()).filter(|&at| matches!(text[..at], [.., b';' | b':'] | [.., b'_', b'l']));
    starts
        .map(|at| {
            text[at..]
                .iter()
                .take_while(|byte| byte.is_ascii_digit())
                .count()
        })
        .filter(|&digits| digits > 0)
        .map(|digits| LINE_DIGITS.saturating_sub(digits))
        .sum()
}

/// The value of one field in a node such as `!DILocation(line: 3, scope: !7)`.
fn field<'a>(node: &'a str, name: &str) -> Option<&'a str> {
    fields(node).find_map(|field| field.strip_prefix(name)?.strip_prefix(": "))
}

fn fields(node: &str) -> impl Iterator<Item = &str> {
    let inside = node.strip_suffix(')').and_then(|node| node.split_once('('));
    lex::split_outside(inside.map_or("", |(_, fields)| fields), b',')
}

/// Hands out the stand-ins of one piece.
pub(crate) struct Hider<'a> {
    module: &'a Module<'a>,
    pub stand_ins: StandIns,
    /// The number of each stand-in, by the path of its file and its real line.
    lines: FxHashMap<(&'a str, u32), usize>,
    texts: FxHashMap<Vec<u8>, usize>,
    paths: FxHashMap<&'a str, Option<&'a str>>,
}

impl<'a> Hider<'a> {
    pub fn new(module: &'a Module<'a>) -> Self {
        Self {
            module,
            stand_ins: StandIns::default(),
            lines: FxHashMap::default(),
            texts: FxHashMap::default(),
            paths: FxHashMap::default(),
        }
    }

    /// Hides a variable's string if it names a kernel, or tells the OpenMP runtime where a call is, as in
    /// `@3 = private constant [14 x i8] c";a.c;f;12;1;;\00"`. A user's own strings have other names.
    pub fn variable<'t>(&mut self, symbol: &Symbol, definition: &'t str) -> Cow<'t, str> {
        let names_kernel = runtime::is_entry_name(symbol) && definition.contains(KERNEL_PREFIX);
        if (names_kernel || is_known_location(definition))
            && let Some((start, rest)) = definition.split_once(" x i8] c\"")
            && let Some((start, _)) = start.rsplit_once('[')
            && let Some((text, end)) = rest.split_once("\\00\"")
            && let Some(stand_in) = self.string(lex::unescape(text))
        {
            let size = stand_in.len() + 1;
            return format!("{start}[{size} x i8] c\"{stand_in}\\00\"{end}").into();
        }
        self.without_length(symbol, definition)
            .map_or(definition.into(), Cow::from)
    }

    /// The record that points at a location's string has its length too, in a reserved field. No runtime reads that, and
    /// OpenMP's own records have 0 there.
    fn without_length(&self, symbol: &Symbol, definition: &str) -> Option<String> {
        if !self.can_pad() || symbol.is_code() || !definition.contains(" constant %struct.ident_t")
        {
            return None;
        }
        let string = self.module.references(symbol.rest()).next()?;
        let (start, rest) = definition.rsplit_once(", i32 ")?;
        let (_, end) = rest.split_once(", ptr ")?;
        is_known_location(self.module.symbols[string].text)
            .then(|| format!("{start}, i32 0, ptr {end}"))
    }

    pub fn node<'t>(&mut self, node: &'t str) -> Cow<'t, str> {
        let kind = node.trim_start_matches("distinct ");
        // A macro's line goes into a section of its own.
        if !kind.starts_with("!DI") || kind.starts_with("!DIMacro") {
            return node.into();
        }
        let mut out = String::new();
        let mut copied = 0;
        for field in fields(node) {
            if let Some((name, value)) = field.split_once(": ")
                && let Some(stand_in) = self.value(node, name, value)
            {
                let span = lex::span_in(node, value);
                out.extend([&node[copied..span.start], &stand_in]);
                copied = span.end;
            }
        }
        if copied == 0 {
            return node.into();
        }
        (out + &node[copied..]).into()
    }

    fn value(&mut self, node: &str, name: &str, value: &str) -> Option<String> {
        match name {
            "line" | "scopeLine" => {
                let holder = field(node, "file").or_else(|| field(node, "scope"))?;
                let path = self.path(holder)?;
                self.line(path, value.parse().ok()?)
            }
            // Only a CPU's line tables hold checksums, and the others need just a fixed one.
            "checksum" if field(node, "checksumkind") == Some("CSK_MD5") => {
                let sum = u128::from_str_radix(value.trim_matches('"'), 16).ok()?;
                let stand_in = self.text(sum.to_be_bytes().into())?;
                let stand_in = u128::from_be_bytes(stand_in.as_bytes().try_into().ok()?);
                Some(format!("\"{stand_in:032x}\""))
            }
            "name" | "linkageName" if holds_a_line(value) => Some(format!(
                "\"{}\"",
                self.string(lex::unescape(value.trim_matches('"')))?
            )),
            _ => None,
        }
    }

    /// The path of a file node, or of a scope's file. The system's headers have none: nobody edits
    /// them, and their real lines take less room.
    fn path(&mut self, reference: &str) -> Option<&'a str> {
        let (&id, &node) = self
            .module
            .metadata
            .get_key_value(reference.strip_prefix('!')?)?;
        if let Some(&known) = self.paths.get(id) {
            return known;
        }
        let path = if node.starts_with("!DIFile(") {
            field(node, "filename").filter(|path| {
                !path.starts_with("\"/usr/include/") && !path.contains("/include/c++/")
            })
        } else {
            field(node, "file").and_then(|file| self.path(file))
        };
        self.paths.insert(id, path);
        path
    }

    fn line(&mut self, path: &'a str, real: u32) -> Option<String> {
        let lines = &mut self.stand_ins.lines;
        if real == 0 || StandIns::for_line(lines.len()).is_none() {
            return None;
        }
        let number = *self.lines.entry((path, real)).or_insert_with(|| {
            lines.push(real);
            lines.len() - 1
        });
        Some(StandIns::for_line(number)?.to_string())
    }

    /// PTX has its debug strings inside other records, where nothing may follow their end.
    fn can_pad(&self) -> bool {
        self.module.description().assembler.is_none()
    }

    fn string(&mut self, mut real: Vec<u8>) -> Option<String> {
        if self.can_pad() {
            real.resize(real.len() + spare_room(&real), 0);
        }
        self.text(real)
    }

    fn text(&mut self, real: Vec<u8>) -> Option<String> {
        let (length, count) = (real.len(), self.texts.len());
        if length < MARK.len() + DIGITS || count == MAX_TEXTS {
            return None;
        }
        let number = *self.texts.entry(real.clone()).or_insert(count);
        let stand_in = format!("{:.<length$}", format!("{MARK}{number:0DIGITS$}"));
        self.stand_ins.texts.insert(stand_in.clone(), real.into());
        Some(stand_in)
    }
}

/// Whether a variable's definition is that of a source location for the OpenMP runtime.
pub(crate) fn is_location(definition: &str) -> bool {
    // A compile for LTO may have named it.
    (definition.as_bytes().get(1).is_some_and(u8::is_ascii_digit)
        || definition.starts_with("@anon."))
        && definition.contains(" = private unnamed_addr ")
        && definition.contains(" constant [")
        && definition.contains(" x i8] c\";")
        && definition.contains(";;\\00\"")
}

fn is_known_location(definition: &str) -> bool {
    is_location(definition) && !definition.contains(";unknown;unknown;0;0;;")
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const FILES: &str = "!1 = !DIFile(filename: \"a.c\")\n!2 = distinct !DISubprogram(file: !1)\n";

    /// What the text is compiled from, and its real values.
    fn hidden(line: u32, file: &str) -> (String, StandIns) {
        let text = format!(
            "@0 = private unnamed_addr constant [{line} x i8] c\";{file};f;{line};2;;\\00\", align 1
@1 = private unnamed_addr constant %struct.ident_t {{ i32 0, i32 2, i32 0, i32 {line}, ptr @0 }}\n{FILES}"
        );
        let module = Module::parse(&text).unwrap();
        let mut hider = Hider::new(&module);
        let location = format!("!DILocation(line: {line}, column: 2, scope: !2)");
        let mut text = hider.node(&location).into_owned();
        for symbol in &module.symbols {
            text += &hider.variable(symbol, symbol.text);
        }
        (text, hider.stand_ins)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn lines_are_hidden_and_come_back(lines in [1..2000_u32, 1..REAL_LINES], file in "[a-z.@0-9]{2,9}") {
            let (text, positions) = hidden(lines[0], &file);
            prop_assert_eq!(&text, &hidden(lines[1], &file).0);
            let restored = positions.restore(&text);
            let (location, ident) = (format!("line: {},", lines[0]), format!("\";{file};f;{};2;;\\00", lines[0]));
            prop_assert!(restored.contains(&location) && restored.contains(&ident), "{}", restored);
        }
    }

    #[test]
    fn a_module_with_something_like_a_stand_in_keeps_its_positions() {
        let can = |more: &str| {
            let text = format!("!llvm.dbg.cu = !{{!2}}\n{FILES}{more}");
            can_hide(&Module::parse(&text).unwrap(), &text)
        };
        assert!(can("!3 = !DILocation(line: 1048575)"));
        assert!(!can("!3 = !DILocation(line: 16777216)"));
        assert!(!can("!3 = !{!\"kfarm@000000\"}"));
    }
}
