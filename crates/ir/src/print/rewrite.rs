//! Copies lines of IR, renaming and renumbering what they refer to, and then prints what they used.

use crate::lex::{self, Kind};
use crate::module::Module;
use crate::naming;
use crate::piece::Scope;
use crate::positions::Hider;
use crate::runtime::KERNEL_PREFIX;
use crate::symbol::Symbol;
use kfarm_proto::StandIns;
use rustc_hash::FxHashMap;
use std::borrow::Cow;

/// Numbers names in order of first use.
#[derive(Default)]
struct Numbering<'a> {
    numbers: FxHashMap<&'a str, usize>,
    order: Vec<&'a str>,
}

impl<'a> Numbering<'a> {
    fn of(&mut self, name: &'a str) -> usize {
        *self.numbers.entry(name).or_insert_with(|| {
            self.order.push(name);
            self.order.len() - 1
        })
    }
}

pub(super) struct Rewriter<'a> {
    module: &'a Module<'a>,
    placeholders: FxHashMap<&'a str, String>,
    scope: Scope,
    out: String,
    metadata: Numbering<'a>,
    attributes: Numbering<'a>,
    types: Numbering<'a>,
    /// The new name of each of `types`.
    type_names: Vec<String>,
    type_stems: FxHashMap<&'a str, usize>,
    debug_ids: Vec<(String, String)>,
    /// The number of each string that only tells one node of metadata from another.
    labels: FxHashMap<String, usize>,
    hider: Option<Hider<'a>>,
}

/// Inline assembly carries its offset in the source, which means nothing without that source.
const SOURCE_OFFSET: &str = ", !srcloc ";

/// From LLVM 23 on, each symbol of a module for LTO carries a hash of its name. Only ThinLTO and
/// profiles go by that, and a piece has neither.
const NAME_HASH: &str = " !guid ";

/// Whether a string in a node is only a label. Optimised code has such nodes for what may alias, and
/// they are named after functions, with any inode, line or number in those names.
fn is_label(module: &Module, node: &str, string: &str) -> bool {
    let is_scope = node.starts_with("distinct !{!") && !node.starts_with("distinct !{!\"");
    (is_scope || node.starts_with("!{") && string.contains(KERNEL_PREFIX))
        && module.description().is_gpu
}

fn write_number(out: &mut String, before: &str, sigil: char, number: usize) {
    out.push_str(before);
    out.push(sigil);
    out.push_str(itoa::Buffer::new().format(number));
}

impl<'a> Rewriter<'a> {
    /// `size` is about how long the text will be.
    pub fn new(
        module: &'a Module<'a>,
        placeholders: FxHashMap<&'a str, String>,
        scope: Scope,
        size: usize,
        hides_positions: bool,
    ) -> Self {
        Self {
            module,
            placeholders,
            scope,
            out: String::with_capacity(size),
            metadata: Numbering::default(),
            attributes: Numbering::default(),
            types: Numbering::default(),
            type_names: Vec::new(),
            type_stems: FxHashMap::default(),
            debug_ids: Vec::new(),
            labels: FxHashMap::default(),
            hider: hides_positions.then(|| Hider::new(module)),
        }
    }

    pub fn line(&mut self, text: &str) {
        self.copy(text, false);
    }

    /// Prints the definition or the declaration of a symbol.
    pub fn symbol(&mut self, symbol: &Symbol, text: &str) {
        match &mut self.hider {
            Some(hider) => {
                let hidden = hider.variable(symbol, text);
                self.line(&hidden);
            }
            None => self.line(text),
        }
    }

    fn copy(&mut self, text: &str, is_metadata: bool) {
        let module = self.module;
        let mut copied = 0;
        for token in lex::tokens(text) {
            let before = &text[copied..token.span.start.max(copied)];
            match token.kind {
                Kind::Comment => self.out.push_str(before),
                Kind::Metadata if before.ends_with(SOURCE_OFFSET) => {
                    self.out
                        .push_str(&before[..before.len() - SOURCE_OFFSET.len()]);
                }
                Kind::Metadata if before.ends_with(NAME_HASH) => {
                    self.out
                        .push_str(before[..before.len() - NAME_HASH.len()].trim_end_matches(','));
                }
                Kind::Metadata => {
                    let Some((id, _)) = module.metadata.get_key_value(token.name) else {
                        continue;
                    };
                    write_number(&mut self.out, before, '!', self.metadata.of(id))
                }
                Kind::Attributes => {
                    let Some((id, _)) = module.attributes.get_key_value(token.name) else {
                        continue;
                    };
                    write_number(&mut self.out, before, '#', self.attributes.of(id))
                }
                Kind::Global => {
                    let Some(name) = self.placeholders.get(token.name) else {
                        continue;
                    };
                    self.out.extend([before, "@", name]);
                }
                Kind::Local => {
                    let Some((name, _)) = module.types.get_key_value(token.name) else {
                        continue;
                    };
                    let number = self.use_type(name);
                    self.out
                        .extend([before, "%\"", &self.type_names[number], "\""]);
                }
                Kind::String if is_metadata && is_label(module, text, token.name) => {
                    let next = self.labels.len();
                    let number = *self.labels.entry(token.name.to_owned()).or_insert(next);
                    self.out.push_str(&format!("{before}\"label {number}\""));
                }
                Kind::String if is_metadata => {
                    let hidden = naming::hide_ids(token.name, &mut self.debug_ids);
                    self.out.extend([before, "\"", &hidden, "\""]);
                }
                Kind::String => continue,
            }
            copied = token.span.end;
        }
        self.out.extend([&text[copied..], "\n"]);
    }

    /// Clang numbers equally named types across the module, as in `class.anon.7`. They are numbered
    /// afresh.
    fn use_type(&mut self, name: &'a str) -> usize {
        let number = self.types.of(name);
        if number == self.type_names.len() {
            let mut stem = name;
            while let Some((head, tail)) = stem.rsplit_once('.')
                && tail.bytes().all(|byte| byte.is_ascii_digit())
            {
                stem = head;
            }
            let count = self
                .type_stems
                .entry(stem)
                .and_modify(|count| *count += 1)
                .or_default();
            self.type_names.push(if *count == 0 {
                stem.to_owned()
            } else {
                format!("{stem}.{count}")
            });
        }
        number
    }

    pub fn use_node(&mut self, id: &'a str) {
        self.metadata.of(id);
    }

    /// Prints named metadata with those of the nodes that have been used, if any.
    pub fn list_used_nodes(&mut self, name: &str, ids: &[&str]) {
        let mut used = Vec::from_iter(ids.iter().filter_map(|id| self.metadata.numbers.get(id)));
        used.sort_unstable();
        let used = Vec::from_iter(used.iter().map(|number| format!("!{number}")));
        if !used.is_empty() {
            self.out += &format!("!{name} = !{{{}}}\n", used.join(", "));
        }
    }

    /// Prints every metadata node used so far, and those that they use, each as `edit` has it.
    pub fn metadata_nodes(&mut self, edit: impl Fn(&'a str) -> Cow<'a, str>) {
        let mut next = 0;
        while let Some(id) = self.metadata.order.get(next) {
            let node = edit(self.module.metadata[id]);
            let node = match &mut self.hider {
                Some(hider) => hider.node(&node),
                None => Cow::Borrowed(&*node),
            };
            write_number(&mut self.out, "", '!', next);
            self.out.push_str(" = ");
            self.copy(&node, true);
            next += 1;
        }
    }

    /// The finished text, and what its stand-ins mean. The caller knows the placeholders.
    pub fn finish(mut self) -> (String, StandIns) {
        let module = self.module;
        let mut next = 0;
        while let Some(id) = self.attributes.order.get(next) {
            let group = module.attributes[id];
            write_number(&mut self.out, "attributes ", '#', next);
            self.out.push_str(" = ");
            self.line(group);
            next += 1;
        }
        // Types go first, since LLVM needs their sizes while it reads the rest.
        let mut body = std::mem::take(&mut self.out);
        for line in module.target.iter() {
            self.line(line);
        }
        if self.scope == Scope::Whole {
            for line in module.numbered_types.iter() {
                self.line(line);
            }
        }
        let mut next = 0;
        while let Some(name) = self.types.order.get(next) {
            let definition = module.types[name];
            self.out.extend(["%\"", &self.type_names[next], "\" = "]);
            self.line(definition);
            next += 1;
        }
        body.insert_str(0, &self.out);
        let mut stand_ins = self.hider.map(|hider| hider.stand_ins).unwrap_or_default();
        let debug_ids = self.debug_ids.into_iter();
        stand_ins
            .texts
            .extend(debug_ids.map(|(stand_in, real)| (stand_in, real.into())));
        (body, stand_ins)
    }
}
