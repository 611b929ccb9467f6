//! Chooses which symbols of a piece hide behind placeholders, and what each is called in the image.

use crate::lex;
use crate::module::Module;
use crate::module::PLACEHOLDER;
use crate::module::SymbolId;
use crate::naming::UnitId;
use crate::piece::{Form, Layout, Scope};
use crate::runtime::{self, KERNEL_PREFIX, KERNEL_SUFFIXES, LINK_POINTER_SUFFIX};
use crate::symbol::Linkage;
use kfarm_target::BundleModel;
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) fn placeholder(number: usize) -> String {
    format!("{PLACEHOLDER}{number}_")
}

pub(super) struct Namer<'a> {
    pub module: &'a Module<'a>,
    pub unit: UnitId,
    /// Variables that the home piece defines for other pieces.
    pub shared: &'a FxHashSet<SymbolId>,
    /// Constructors and destructors.
    pub structors: FxHashSet<SymbolId>,
}

impl<'a> Namer<'a> {
    /// The name in the text of each hidden symbol, and the real name of each placeholder.
    pub(super) fn placeholders(
        &self,
        layout: &Layout,
    ) -> (FxHashMap<&'a str, String>, Vec<String>) {
        let mut in_text = FxHashMap::default();
        let mut real_names = Vec::new();
        let mut kernel_numbers: FxHashMap<&str, usize> = FxHashMap::default();
        for &(id, form) in &layout.members {
            let symbol = &self.module.symbols[id];
            if symbol.comdat == Some(symbol.name) && form == Form::Verbatim {
                continue;
            }
            if symbol.name.starts_with(KERNEL_PREFIX) && !symbol.linkage.is_local() {
                // LLVM finds a kernel's variables by their suffix, so that stays.
                let split = KERNEL_SUFFIXES
                    .iter()
                    .find_map(|&end| Some((symbol.name.strip_suffix(end)?, end)));
                let (kernel, suffix) = split.unwrap_or((symbol.name, ""));
                let number = *kernel_numbers.entry(kernel).or_insert_with(|| {
                    real_names.push(lex::linker_name(kernel));
                    real_names.len() - 1
                });
                in_text.insert(symbol.name, placeholder(number) + suffix);
            } else if let Some(real) = self.real_name(id, form, layout.scope) {
                in_text.insert(symbol.name, placeholder(real_names.len()));
                real_names.push(real);
            }
        }
        (in_text, real_names)
    }

    /// The symbol's name in the image, or `None` if it keeps its name in the text.
    fn real_name(&self, id: SymbolId, form: Form, scope: Scope) -> Option<String> {
        let symbol = &self.module.symbols[id];
        let name = lex::linker_name(symbol.name);
        if !symbol.linkage.is_local() {
            // Under -fgpu-rdc, a static variable that the host uses has its unit's id in its name.
            let has_id = symbol.defined
                && [".static.", ".intern."]
                    .iter()
                    .any(|mark| name.contains(mark));
            if self.module.is_closed
                && (name.starts_with(BundleModel::UNIT_MARK)
                    || scope != Scope::Whole && (has_id || runtime::is_kernel(symbol)))
            {
                return Some(name);
            }
            // Under its own name a copy would hide the real definition from the linker's search of
            // archives.
            if form == Form::Internal {
                return Some(self.assembler_safe(&format!("{name}.kfarm")));
            }
            return if name.ends_with(LINK_POINTER_SUFFIX) {
                Some(name)
            } else {
                None
            };
        }
        // The optimiser knows the functions of OpenMP's runtime by their names.
        if self.module.is_closed && symbol.is_code() && runtime::is_runtime(&name) {
            return None;
        }
        let name = if name.starts_with(|c: char| c.is_ascii_digit()) {
            format!("__unnamed_{name}")
        } else {
            name
        };
        if self.shared.contains(&id) || self.structors.contains(&id) {
            // The NVPTX backend makes a global symbol from each constructor's name.
            return Some(format!(
                "{}_kfarm{}_{id}",
                self.assembler_safe(&name),
                self.unit
            ));
        }
        // In a module that is not understood, assembly may name any symbol that the user wrote.
        let generated = symbol.linkage == Linkage::Private || name.contains(KERNEL_PREFIX);
        if scope == Scope::Whole && !generated {
            return None;
        }
        Some(self.assembler_safe(&name))
    }

    /// Spells a name as the NVPTX backend spells local ones.
    fn assembler_safe(&self, name: &str) -> String {
        const UNSAFE: [char; 4] = ['.', '@', '<', '>'];
        let has_any = UNSAFE.iter().any(|&sign| name.contains(sign));
        if has_any && let Some(escape) = self.module.description().local_name_escape {
            name.replace(UNSAFE, escape)
        } else {
            name.to_owned()
        }
    }
}
