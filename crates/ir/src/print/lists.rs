//! A module-wide list of symbols, read once, so that a piece finds its share in a time that depends
//! on that share.

use crate::lex::{self, Kind};
use crate::module::{Module, SymbolId};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) struct SymbolList<'a> {
    /// Each element as it is spelled, with the symbols that it names.
    elements: Vec<(&'a str, Vec<SymbolId>)>,
    /// The places of the elements, by the first symbol that each names.
    places: FxHashMap<Option<SymbolId>, Vec<usize>>,
}

impl<'a> SymbolList<'a> {
    /// Each element comes with the text that names its symbols.
    fn new(module: &Module, elements: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let elements: Vec<(_, Vec<_>)> = elements
            .map(|(spelled, text)| (spelled, module.references(text).collect()))
            .collect();
        let mut places: FxHashMap<_, Vec<usize>> = FxHashMap::default();
        for (place, (_, symbols)) in elements.iter().enumerate() {
            places
                .entry(symbols.first().copied())
                .or_default()
                .push(place);
        }
        Self { elements, places }
    }

    /// Reads the value of named metadata. Its elements are the nodes' numbers.
    pub fn of_nodes(module: &Module<'a>, list: &'a str) -> Self {
        let nodes = lex::names_of(list, Kind::Metadata)
            .map(|id| (id, module.metadata.get(id).copied().unwrap_or_default()));
        Self::new(module, nodes)
    }

    /// Reads the array of that name. Also gives its type from the elements' type on, as in `ptr]`.
    pub fn of_array(module: &Module<'a>, name: &str) -> Option<(&'a str, Self)> {
        let value =
            lex::split_outside(module.symbols[*module.by_name.get(name)?].rest(), b',').next()?;
        let mut words = lex::split_outside(value, b' ').skip_while(|word| !word.starts_with('['));
        let (_, element_type) = words.next()?.split_once(" x ")?;
        let elements =
            lex::split_outside(words.next()?.strip_prefix('[')?.strip_suffix(']')?, b',');
        Some((
            element_type,
            Self::new(module, elements.map(|element| (element, element))),
        ))
    }

    /// The elements that name only symbols in `held`, in their order.
    pub fn share(&self, held: &FxHashSet<SymbolId>) -> Vec<&'a str> {
        let keys = held.iter().copied().map(Some).chain([None]);
        let mut places: Vec<usize> = keys
            .filter_map(|key| self.places.get(&key))
            .flatten()
            .copied()
            .collect();
        places.sort_unstable();
        let elements = places.into_iter().map(|place| &self.elements[place]);
        elements
            .filter(|(_, symbols)| symbols.iter().all(|id| held.contains(id)))
            .map(|(spelled, _)| *spelled)
            .collect()
    }
}
