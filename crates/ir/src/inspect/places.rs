//! Where an instruction or a symbol is: in the source if debug info says so, and else in the
//! module's own text.

use super::program::Program;
use super::site::Site;
use crate::code::Instruction;
use crate::lex::{self, Kind};
use crate::module::SymbolId;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The source file, or `None` for a place in the module's text.
    pub file: Option<String>,
    pub line: u32,
    /// The column, or 0 if it is not known.
    pub column: u32,
}

fn field<'a>(node: &'a str, name: &str) -> Option<&'a str> {
    let fields = node.split_once('(')?.1.strip_suffix(')')?;
    lex::split_outside(fields, b',').find_map(|field| field.strip_prefix(name)?.strip_prefix(": "))
}

fn number(node: &str, name: &str) -> Option<u32> {
    field(node, name)?.parse().ok()
}

fn string(node: &str, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&lex::unescape(field(node, name)?.trim_matches('"'))).into_owned())
}

impl<'a> Program<'a> {
    fn linked(&self, node: &str, name: &str) -> Option<&'a str> {
        self.module
            .metadata
            .get(field(node, name)?.strip_prefix('!')?)
            .copied()
    }

    /// The place in a metadata node: a location, or the description of a function or a variable.
    fn described(&self, id: &str) -> Option<Place> {
        let node = *self.module.metadata.get(id)?;
        let node = self.linked(node, "var").unwrap_or(node);
        let file = self
            .linked(node, "file")
            .or_else(|| self.linked(self.linked(node, "scope")?, "file"))?;
        let folder = string(file, "directory")
            .filter(|folder| folder != ".")
            .unwrap_or_default();

        Some(Place {
            file: Some(
                std::path::Path::new(&folder)
                    .join(string(file, "filename")?)
                    .display()
                    .to_string(),
            ),
            line: number(node, "line").filter(|&line| line > 0)?,
            column: number(node, "column").unwrap_or(0),
        })
    }

    /// The place that the debug info on a symbol's first line gives.
    fn attached_to(&self, definition: &str) -> Option<Place> {
        let (_, after) = definition.lines().next()?.rsplit_once(" !dbg ")?;
        self.described(lex::names_of(after, Kind::Metadata).next()?)
    }

    fn in_text(&self, part: &str) -> Place {
        let before = &self.text[..lex::span_in(self.text, part).start];
        let column = before.len() - before.rfind('\n').map_or(0, |at| at + 1);
        Place {
            file: None,
            line: before.matches('\n').count() as u32 + 1,
            column: column as u32 + 1,
        }
    }

    pub(super) fn place_in(&self, id: SymbolId, instruction: Option<Instruction>) -> Place {
        let text = self.module.symbols[id].text;
        let own = instruction.and_then(|instruction| self.described(instruction.location()?));
        own.or_else(|| self.attached_to(text)).unwrap_or_else(|| {
            self.in_text(instruction.map_or(text, |instruction| instruction.text))
        })
    }

    pub fn place(&self, site: &Site) -> Place {
        self.place_in(site.symbol, site.instruction)
    }

    /// The symbol that is defined at a place in the module's own text.
    pub fn symbol_at(&self, place: &Place) -> Option<String> {
        let line = self
            .text
            .lines()
            .nth(place.line.checked_sub(1)? as usize)
            .filter(|_| place.file.is_none())?;
        self.symbols()
            .find(|(_, symbol)| std::ptr::eq(symbol.text.as_ptr(), line.as_ptr()))
            .map(|(id, _)| self.name(id))
    }

    /// The nearest place in the source that leads to a symbol, directly or through the values of
    /// variables.
    pub fn first_use(&self, symbol: &str) -> Option<Place> {
        let mut reached = vec![symbol.to_owned()];
        let mut next = 0;
        while let Some(name) = reached.get(next) {
            for site in self.uses(name) {
                let place = self.place(&site);
                if place.file.is_some() {
                    return Some(place);
                }
                if !reached.contains(&site.what) {
                    reached.push(site.what);
                }
            }
            next += 1;
        }
        None
    }

    pub fn place_of(&self, symbol: &str) -> Option<Place> {
        Some(self.place_in(self.find(symbol)?, None))
    }
}
