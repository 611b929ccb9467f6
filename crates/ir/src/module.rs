//! A module as a list of top-level entities, each a slice of its text.

use crate::lex::{self, Kind};
use crate::symbol::Symbol;
use kfarm_target::{Description, Target};
use rustc_hash::FxHashMap;

pub(crate) type SymbolId = usize;

/// Symbol `n` of a piece is called `__kfarm_<n>_` in its text.
pub(crate) const PLACEHOLDER: &str = kfarm_proto::StandIns::PLACEHOLDER;

/// Whether the text has something that could be taken for the stand-in of a symbol or of a file id.
pub(crate) fn has_reserved_name(text: &str) -> bool {
    crate::lex::contains(text, PLACEHOLDER) || crate::lex::contains(text, "kfarm_id000")
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum ParseError {
    #[error("the IR ends inside the function that starts with `{0}`")]
    UnfinishedFunction(String),
    #[error("the IR has a symbol that cannot be read: `{0}`")]
    BadSymbol(String),
    #[error(
        "the IR uses the prefix `{}`, which kfarm keeps for its own names",
        PLACEHOLDER
    )]
    ReservedName,
}

#[derive(Debug, Default)]
pub(crate) struct Module<'a> {
    /// The `target` lines.
    pub target: Vec<&'a str>,
    pub types: FxHashMap<&'a str, &'a str>,
    /// The lines that define numbered types, which cannot be told from values where they are used.
    pub numbered_types: Vec<&'a str>,
    pub comdats: FxHashMap<&'a str, &'a str>,
    pub symbols: Vec<Symbol<'a>>,
    pub by_name: FxHashMap<&'a str, SymbolId>,
    pub attributes: FxHashMap<&'a str, &'a str>,
    pub named_metadata: Vec<(&'a str, &'a str)>,
    pub metadata: FxHashMap<&'a str, &'a str>,
    /// Lines that are not understood, module assembly among them.
    pub unknown: Vec<&'a str>,
    /// See `SplitOptions`.
    pub is_closed: bool,
}

pub(crate) fn excerpt(text: &str) -> String {
    text.lines()
        .next()
        .unwrap_or_default()
        .chars()
        .take(100)
        .collect()
}

/// Splits `<sigil>name = value`.
fn binding(line: &str) -> Option<(&str, &str)> {
    let (name, end) = lex::name_at(line, 1);
    Some((name, line[end..].strip_prefix(" = ")?))
}

impl<'a> Module<'a> {
    pub fn parse(text: &'a str) -> Result<Self, ParseError> {
        let mut module = Self::default();
        let function_end = memchr::memmem::Finder::new("\n}");
        let mut rest = text;
        while !rest.is_empty() {
            let end = if rest.starts_with("define ") {
                let mut ends = function_end.find_iter(rest.as_bytes()).map(|at| at + 2);
                ends.find(|&at| matches!(rest.as_bytes().get(at), None | Some(b'\n')))
                    .ok_or_else(|| ParseError::UnfinishedFunction(excerpt(rest)))?
            } else {
                memchr::memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len())
            };
            module.add(&rest[..end])?;
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        Ok(module)
    }

    fn add(&mut self, entity: &'a str) -> Result<(), ParseError> {
        if entity.is_empty() || entity.starts_with(';') || entity.starts_with("source_filename = ")
        {
            return Ok(());
        }
        if entity.starts_with('@')
            || entity.starts_with("define ")
            || entity.starts_with("declare ")
        {
            let symbol =
                Symbol::parse(entity).ok_or_else(|| ParseError::BadSymbol(excerpt(entity)))?;
            self.by_name.insert(symbol.name, self.symbols.len());
            self.symbols.push(symbol);
        } else if self.add_binding(entity).is_none() {
            self.unknown.push(entity);
        }
        Ok(())
    }

    fn add_binding(&mut self, line: &'a str) -> Option<()> {
        let numbered = line.as_bytes().get(1).is_some_and(u8::is_ascii_digit);
        match line.as_bytes()[0] {
            b't' if line.starts_with("target ") => self.target.push(line),
            b'%' if numbered => self.numbered_types.push(line),
            b'%' => self.types.extend([binding(line)?]),
            b'$' => self.comdats.extend([(binding(line)?.0, line)]),
            b'!' if numbered => self.metadata.extend([binding(line)?]),
            b'!' => self.named_metadata.push(binding(line)?),
            _ => self
                .attributes
                .extend([binding(line.strip_prefix("attributes ")?)?]),
        }
        Some(())
    }

    /// The description of the target that the module's triple names. Without a known triple that is
    /// the CPU's.
    pub fn description(&self) -> &'static Description {
        let triple = self
            .target
            .iter()
            .find_map(|line| line.strip_prefix("target triple = \"")?.split('"').next());
        triple
            .and_then(Target::of_triple)
            .unwrap_or(Target::Cpu)
            .description()
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.symbols.iter().filter(|symbol| symbol.defined)
    }

    /// The symbols that `text` mentions, in order.
    pub fn references<'s>(&'s self, text: &'s str) -> impl Iterator<Item = SymbolId> + 's {
        lex::names_of(text, Kind::Global).filter_map(|name| self.by_name.get(name).copied())
    }

    /// The nodes that the named metadata `name` lists.
    pub fn nodes_of(&self, name: &str) -> impl Iterator<Item = &'a str> {
        let list = self
            .named_metadata
            .iter()
            .find(|(found, _)| *found == name)
            .map_or("", |(_, list)| *list);
        lex::names_of(list, Kind::Metadata).filter_map(|id| self.metadata.get(id).copied())
    }
}
