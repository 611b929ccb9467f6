//! Joins the PTX of pieces into one module. Linking their cubins would change the machine code.

use std::collections::{HashMap, HashSet};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Header,
    Prototype,
    Variable,
    Function,
}

/// One top-level statement.
struct Item<'a> {
    kind: Kind,
    name: &'a str,
    text: &'a str,
}

fn is_in_name(sign: char) -> bool {
    sign.is_ascii_alphanumeric() || matches!(sign, '_' | '$')
}

/// Also takes in registers and the suffixes of instructions, so that those equal no symbol.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_in_word =
        |byte: &u8| is_in_name(*byte as char) || matches!(byte, b'.' | b'%') || !byte.is_ascii();
    let runs = text
        .as_bytes()
        .chunk_by(move |a, b| is_in_word(a) == is_in_word(b));
    runs.flat_map(str::from_utf8)
}

impl<'a> Item<'a> {
    fn read(text: &'a str) -> Option<Self> {
        let head = text.lines().next()?.split(['=', '/']).next()?;
        let directive = head
            .split_whitespace()
            .find(|word| !matches!(*word, ".visible" | ".weak" | ".extern" | ".common"))?;
        let kind = match directive {
            ".version" | ".target" | ".address_size" => Kind::Header,
            ".global" | ".const" | ".shared" => Kind::Variable,
            ".entry" | ".func" if text.contains("\n{") => Kind::Function,
            ".entry" | ".func" => Kind::Prototype,
            _ => return None,
        };
        // A function's result comes before its name, in brackets, and an array's size after it.
        let name = words(head.trim_end().trim_end_matches('('))
            .filter(|word| {
                word.starts_with(|sign: char| is_in_name(sign) && !sign.is_ascii_digit())
            })
            .last();
        Some(Self {
            kind,
            name: if kind == Kind::Header {
                directive
            } else {
                name?
            },
            text,
        })
    }

    fn is_extern(&self) -> bool {
        self.text.starts_with(".extern")
    }

    /// Each piece has its own copy of a function, which may use that piece's own shared memory.
    fn is_private(&self) -> bool {
        match self.kind {
            Kind::Function => !self
                .text
                .lines()
                .next()
                .is_some_and(|head| head.contains(".entry ")),
            Kind::Variable => [".global", ".const", ".shared"]
                .iter()
                .any(|space| self.text.starts_with(space)),
            Kind::Header | Kind::Prototype => false,
        }
    }
}

fn items(ptx: &str) -> Option<Vec<Item<'_>>> {
    let mut items = Vec::new();
    let (mut start, mut end, mut depth) = (0, 0, 0_usize);
    for line in ptx.split_inclusive('\n') {
        let code = line.split("//").next().unwrap_or_default().trim();
        if start == end {
            start += line.len()
                - if code.is_empty() {
                    0
                } else {
                    line.trim_start().len()
                };
        }
        end += line.len();
        depth = (depth + code.matches('{').count()).checked_sub(code.matches('}').count())?;
        let is_header = [".version ", ".target ", ".address_size "]
            .iter()
            .any(|word| code.starts_with(word));
        if depth == 0 && (is_header || code.ends_with([';', '}'])) {
            items.push(Item::read(&ptx[start..end])?);
            start = end;
        }
    }
    (start == end).then_some(items)
}

/// The last piece is the one that defines what others refer to. Returns `None` for PTX that has more than functions and
/// variables, such as debug info.
pub fn join(pieces: &[&str]) -> Option<String> {
    if let [only] = pieces {
        return Some(only.to_string());
    }
    let pieces: Vec<Vec<Item>> = pieces
        .iter()
        .rev()
        .map(|ptx| items(ptx))
        .collect::<Option<_>>()?;
    let mut taken: HashSet<&str> = pieces
        .iter()
        .flatten()
        .filter(|item| !item.is_private() && item.kind != Kind::Prototype && !item.is_extern())
        .map(|item| item.name)
        .collect();
    let mut printed = HashSet::new();
    let mut joined = Vec::new();
    for (number, piece) in pieces.iter().enumerate() {
        let clashing = piece
            .iter()
            .filter(|item| item.is_private() && !taken.insert(item.name));
        let new_names: HashMap<&str, String> = clashing
            .map(|item| (item.name, format!("{}_$kfarm{number}", item.name)))
            .collect();
        for item in piece {
            let renamed = |word| new_names.get(word).map_or(word, String::as_str);
            if printed.insert((item.kind as u8, renamed(item.name).to_owned())) {
                joined.push((item.kind, String::from_iter(words(item.text).map(renamed))));
            }
        }
    }
    joined.sort_by_key(|(kind, _)| *kind);
    Some(joined.into_iter().map(|(_, text)| text).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    const HEADER: &str = "// made\n.version 8.4\n.target sm_80\n.address_size 64\n\n";

    fn piece(kernel: &str) -> String {
        format!(
            "{HEADER}.extern .const .align 4 .b8 c[16];\n.shared .u32 x;\n\
             .weak .func  (.param .b32 func_retval0) f()\n{{\n\tld.shared.u32 %r1, [x];\n\tmov.u32 %r2, %tid.x;\n}}\n\
             \t// .globl\t{kernel}\n.visible .entry {kernel}(\n\t.param .u64 p\n)\n{{\n\t{{ // callseq\n\tcall.uni (r), f, ();\n\t}}\n}}\n"
        )
    }

    #[test]
    fn each_piece_keeps_its_copies_and_uses_the_one_variable() {
        let home = format!("{HEADER}.visible .const .align 4 .b8 c[16] = {{1, 2}};\n");
        let joined = join(&[&piece("a"), &piece("b"), &home]).unwrap();
        let count = |part| joined.matches(part).count();
        let parts = [
            ".version",
            ".extern",
            "c[16] = ",
            ".entry",
            "[x]",
            "[x_$kfarm2]",
            "%tid.x;",
            ", f_$kfarm2, ",
            ", f, ",
        ];
        assert_eq!(parts.map(count), [1, 0, 1, 2, 1, 1, 2, 1, 1], "{joined}");
        assert_eq!(join(&[&piece("a"), &(home + ".file 1 \"a.cu\"\n")]), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn damaged_text_never_panics(at in 0..250usize, text in "[{}\n;.é a/]{0,4}") {
            let mut damaged = piece("a");
            damaged.insert_str(at, &text);
            join(&[&damaged, &piece("b")]);
        }
    }
}
