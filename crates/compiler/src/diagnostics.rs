//! Merges what clang's passes print, so that a warning that several of them give is shown once.

use std::collections::HashMap;

const RESET: &[u8] = b"\x1b[0m";

/// A piece is compiled away from its source, so clang gives a warning's place in a note after it.
const LOST_PLACE: &str = "note: could not determine the original source location for ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    Note,
    Remark,
    Warning,
    Error,
}

/// The text without colour codes.
pub fn without_colour(text: &[u8]) -> Vec<u8> {
    anstream::adapter::strip_bytes(text).into_vec()
}

pub(crate) fn plain(text: &[u8]) -> String {
    String::from_utf8_lossy(&without_colour(text)).into_owned()
}

/// Clang ends a colour after the line break, so that code counts as part of the line before it.
pub(crate) fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let mut end = text
            .iter()
            .position(|&byte| byte == b'\n')
            .map_or(text.len(), |at| at + 1);
        if text[end..].starts_with(RESET) {
            end += RESET.len();
        }
        let line;
        (line, text) = text.split_at(end);
        if !line.is_empty() { Some(line) } else { None }
    })
}

/// The severity of the diagnostic that starts on this line.
pub(crate) fn severity(line: &str) -> Option<Severity> {
    // Quoted source has a margin of blanks or a line number.
    if line.starts_with(' ')
        || line
            .trim_start_matches(|c: char| c.is_ascii_digit())
            .starts_with(" |")
    {
        return None;
    }
    line.split(": ").find_map(|part| match part {
        "note" => Some(Severity::Note),
        "remark" => Some(Severity::Remark),
        "warning" => Some(Severity::Warning),
        "error" | "fatal error" => Some(Severity::Error),
        _ => None,
    })
}

/// Whether the line is like `2 warnings and 1 error generated.`
fn is_summary(line: &str) -> bool {
    let mut words = line.split(' ');
    words
        .next()
        .is_some_and(|count| count.parse::<u32>().is_ok())
        && words
            .next()
            .is_some_and(|noun| noun.starts_with("warning") || noun.starts_with("error"))
        && line.contains(" generated")
}

/// A diagnostic with its notes.
#[derive(Default)]
struct Block {
    text: Vec<u8>,
    /// Its place and message. The notes and the chain of includes may differ between passes.
    key: String,
    severity: Option<Severity>,
}

#[derive(Default)]
pub struct Merger {
    out: Vec<u8>,
    /// How often each key has been shown.
    shown: HashMap<String, usize>,
    warnings: usize,
    errors: usize,
    wants_summary: bool,
}

impl Merger {
    /// Adds one pass's output. What it repeats of an earlier pass is left out, and what it repeats
    /// of itself stays.
    pub fn add(&mut self, output: &[u8]) {
        let mut in_pass: HashMap<String, usize> = HashMap::new();
        for block in self.blocks(output) {
            let count = in_pass
                .entry(block.key.clone())
                .and_modify(|count| *count += 1)
                .or_insert(1);
            let shown = self.shown.entry(block.key).or_default();
            if *count > *shown {
                *shown = *count;
                self.out.extend(block.text);
                self.warnings += usize::from(block.severity == Some(Severity::Warning));
                self.errors += usize::from(block.severity == Some(Severity::Error));
            }
        }
    }

    fn blocks(&mut self, output: &[u8]) -> Vec<Block> {
        let mut blocks = Vec::new();
        let mut block = Block::default();
        let mut includes = Vec::new();
        for line in lines(output) {
            let text = plain(line);
            if is_summary(&text) {
                self.wants_summary = true;
            } else if text.starts_with("In file included from ") {
                includes.extend(line);
            } else if let Some(place) = text.strip_prefix(LOST_PLACE) {
                block.key.insert_str(0, &format!("{}: ", place.trim_end()));
                block
                    .text
                    .splice(0..0, format!("{}: ", place.trim_end()).bytes());
            } else {
                let severity = severity(&text);
                if severity.is_some_and(|severity| severity != Severity::Note) {
                    blocks.push(std::mem::replace(
                        &mut block,
                        Block {
                            severity,
                            ..Block::default()
                        },
                    ));
                }
                if block.key.is_empty() || block.severity.is_none() {
                    // A backend that reads IR puts the place after the severity, and spells out a
                    // missing one.
                    block.key += &text
                        .replacen("warning: ", "", 1)
                        .replace("<unknown>:0:0: ", "");
                }
                block.text.append(&mut includes);
                block.text.extend(line);
            }
        }
        block.text.append(&mut includes);
        blocks.push(block);
        blocks
    }

    /// The merged output, which ends with one count in clang's words.
    pub fn finish(mut self) -> Vec<u8> {
        let counts = [(self.warnings, "warning"), (self.errors, "error")]
            .into_iter()
            .filter(|(count, _)| *count > 0);
        let counts: Vec<_> = counts
            .map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }))
            .collect();
        if self.wants_summary && !counts.is_empty() {
            self.out
                .extend(format!("{} generated.\n", counts.join(" and ")).bytes());
        }
        self.out
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn merge(passes: &[&str]) -> String {
        let mut merger = Merger::default();
        for pass in passes.iter() {
            merger.add(pass.as_bytes());
        }
        String::from_utf8(merger.finish()).unwrap()
    }

    const UNUSED: &str =
        "a.h:1:5: warning: unused 'x'\n    1 | int x; // b: error: c\n      |     ^\n";

    #[test]
    fn the_chain_of_includes_does_not_make_a_warning_new() {
        let host = format!("In file included from a.c:1:\n{UNUSED}1 warning generated.\n");
        let device = format!(
            "In file included from <built-in>:1:\n{UNUSED}a.c:9:1: error: no\n1 warning and 1 error generated.\n"
        );
        let expected = format!(
            "In file included from a.c:1:\n{UNUSED}a.c:9:1: error: no\n1 warning and 1 error generated.\n"
        );
        assert_eq!(merge(&[&host, &device]), expected);
    }

    #[test]
    fn each_instantiation_keeps_its_warning() {
        let [int, long] =
            ["int", "long"].map(|name| format!("{UNUSED}a.c:2:1: note: in f<{name}>\n"));
        let both = int.clone() + &long;
        assert_eq!(merge(&[&int, &both, &both]), both);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn equal_passes_read_as_one(lines in prop::collection::vec(prop::sample::select(vec![
            UNUSED, "a.c:2:1: note: n\n", "In file included from b.h:3:\n", "text\n", "\x1b[1ma.c:3:1: error: é\n\x1b[0m",
        ]), 0..8)) {
            let pass = lines.concat();
            prop_assert_eq!(merge(&[&pass, &pass]), pass);
        }
    }
}
