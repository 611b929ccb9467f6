//! Keeps source positions out of a piece, so that its key outlasts an edit that only moves it.
//!
//! Each line number becomes a stand-in, and so does each string that holds a line, and each file's
//! checksum. The real values are later written over them in the compiled file. So every stand-in
//! takes at least the room of its value.

use crate::lex;
use crate::module::Module;
use crate::runtime::KERNEL_PREFIX;
use rustc_hash::FxHashMap;
use std::borrow::Cow;

/// DWARF holds the step from one line to the next in as few bytes as it can. Stand-ins are so far
/// apart that this is three or more, which is room for any step between real lines.
const FIRST_LINE: u32 = 1 << 24;
const LINE_STEP: u32 = 1 << 14;
const REAL_LINES: u32 = 1 << 20;
const MAX_LINES: usize = ((i32::MAX as u32 - FIRST_LINE) / LINE_STEP) as usize;

/// A text's stand-in is this mark and its number, filled up with dots.
const MARK: &str = "kfarm@";
const DIGITS: usize = 6;
const MAX_TEXTS: usize = 10_usize.pow(DIGITS as u32);

/// The real values of a piece's stand-ins, in the order of their numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Positions {
    pub lines: Vec<u32>,
    pub texts: Vec<Vec<u8>>,
}

fn stand_in_text(number: usize, length: usize) -> String {
    format!("{:.<length$}", format!("{MARK}{number:0DIGITS$}"))
}

impl Positions {
    /// The real line for a line of the compiled piece. `None` is a number that is neither a real
    /// line nor a stand-in.
    pub fn line(&self, compiled: u32) -> Option<u32> {
        let Some(offset) = compiled.checked_sub(FIRST_LINE) else {
            return Some(compiled);
        };
        if !offset.is_multiple_of(LINE_STEP) {
            return None;
        }
        self.lines.get((offset / LINE_STEP) as usize).copied()
    }

    /// Overwrites each text's stand-in.
    pub fn restore_texts(&self, bytes: &mut [u8]) {
        let places: Vec<usize> = memchr::memmem::find_iter(bytes, MARK).collect();
        for at in places {
            let digits = bytes[at + MARK.len()..].get(..DIGITS);
            if let Some(number) =
                digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok())
                && let Some(real) = self.texts.get::<usize>(number)
                && bytes[at..].starts_with(stand_in_text(number, real.len()).as_bytes())
            {
                bytes[at..][..real.len()].copy_from_slice(real);
            }
        }
    }

    /// A tool's message, with the real lines and texts.
    pub(crate) fn restore_message(&self, message: String) -> String {
        if self.lines.is_empty() && self.texts.is_empty() {
            return message;
        }
        let mut restored = Vec::new();
        for run in message
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric())
        {
            let number = str::from_utf8(run).ok().and_then(|run| run.parse().ok());
            match number
                .filter(|&number| number >= FIRST_LINE)
                .and_then(|number| self.line(number))
            {
                Some(line) => restored.extend(line.to_string().bytes()),
                None => restored.extend(run),
            }
        }
        self.restore_texts(&mut restored);
        String::from_utf8_lossy(&restored).into_owned()
    }
}

/// Whether the module has positions, and nothing in it could be taken for a stand-in.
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
    module.nodes_of("llvm.dbg.cu").next().is_some()
        && !module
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
    pub positions: Positions,
    /// The number of each stand-in, by the path of its file and its real line.
    lines: FxHashMap<(&'a str, u32), usize>,
    texts: FxHashMap<Vec<u8>, usize>,
    paths: FxHashMap<&'a str, Option<&'a str>>,
}

impl<'a> Hider<'a> {
    pub fn new(module: &'a Module<'a>) -> Self {
        Self {
            module,
            positions: Positions::default(),
            lines: FxHashMap::default(),
            texts: FxHashMap::default(),
            paths: FxHashMap::default(),
        }
    }

    /// Hides the string in a variable such as `@3 = private constant [14 x i8] c";a.c;f;12;1;;\00"`,
    /// which tells the OpenMP runtime where a call is. A user's own strings have names.
    pub fn variable<'t>(&mut self, definition: &'t str) -> Cow<'t, str> {
        if is_location(definition)
            && let Some((start, rest)) = definition.split_once(" c\"")
            && let Some((text, end)) = rest.split_once("\\00\"")
            && let Some(stand_in) = self.text(lex::unescape(text))
        {
            return format!("{start} c\"{stand_in}\\00\"{end}").into();
        }
        definition.into()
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
                self.text(lex::unescape(value.trim_matches('"')))?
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
        let lines = &mut self.positions.lines;
        if real == 0 || lines.len() == MAX_LINES {
            return None;
        }
        let number = *self.lines.entry((path, real)).or_insert_with(|| {
            lines.push(real);
            lines.len() - 1
        });
        Some((FIRST_LINE + number as u32 * LINE_STEP).to_string())
    }

    fn text(&mut self, real: Vec<u8>) -> Option<String> {
        let texts = &mut self.positions.texts;
        let length = real.len();
        if length < MARK.len() + DIGITS || texts.len() == MAX_TEXTS {
            return None;
        }
        let number = *self.texts.entry(real).or_insert_with_key(|real| {
            texts.push(real.clone());
            texts.len() - 1
        });
        Some(stand_in_text(number, length))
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

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const FILES: &str = "!1 = !DIFile(filename: \"a.c\")\n!2 = distinct !DISubprogram(file: !1)\n";

    /// What the text is compiled from, and its real values.
    fn hidden(line: u32, file: &str) -> (String, Positions) {
        let module = Module::parse(FILES).unwrap();
        let mut hider = Hider::new(&module);
        let location = format!("!DILocation(line: {line}, column: 2, scope: !2)");
        let ident = format!(
            "@0 = private unnamed_addr constant [9 x i8] c\";{file};f;{line};2;;\\00\", align 1"
        );
        let text = [hider.node(&location), hider.variable(&ident)].join("\n");
        (text, hider.positions)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn lines_are_hidden_and_come_back(lines in [100..1000_u32, 100..1000], file in "[a-z.@0-9]{2,9}") {
            let (text, positions) = hidden(lines[0], &file);
            prop_assert_eq!(&text, &hidden(lines[1], &file).0);
            let restored = positions.restore_message(text);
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
