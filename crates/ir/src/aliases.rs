//! Keeps kernels' file ids and lines out of a host module, so that its object outlasts an edit that
//! changes only those.
//!
//! The host has each name as data too, so an alias is as long as its name, and can be overwritten
//! in the object.

use crate::lex;
use crate::naming;
use crate::runtime::KERNEL_PREFIX;
use kfarm_proto::StandIns;
use rustc_hash::FxHashMap;

/// A real name has 8 and 8 hex digits here, each with `_` after them.
const MARK: &str = "kfarm_no";
const NUMBER_LENGTH: usize = 9;

/// The aliases of a unit's kernels. They follow from the host's entries alone.
#[derive(Debug)]
pub struct Aliases<'a> {
    /// For each entry, its alias if it has one, and its name.
    entries: Vec<(Option<String>, &'a str)>,
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

fn alias_of(number: usize, name: &str) -> Option<String> {
    let start = format!("{KERNEL_PREFIX}{MARK}{number:0NUMBER_LENGTH$}_");
    let stem = naming::without_file_id(name);
    let (function, line) = stem.strip_prefix(KERNEL_PREFIX)?.rsplit_once("_l")?;
    let alias = format!(
        "{start}{function}_l{}",
        line.replace(|sign: char| sign.is_ascii_digit(), "0")
    );
    if alias.len() != name.len() || !name.as_bytes().iter().all(is_word_byte) {
        return None;
    }
    Some(alias)
}

impl<'a> Aliases<'a> {
    pub fn of(entries: &'a [String]) -> Self {
        Self {
            entries: entries
                .iter()
                .enumerate()
                .map(|(number, name)| (alias_of(number, name), &**name))
                .collect(),
        }
    }

    /// Replaces each name by its alias. A module with debug info stays as it is: it changes with
    /// any edit, and its strings may be compressed.
    pub fn hide(&self, module: String) -> String {
        if lex::contains(&module, "\n!llvm.dbg.cu = ") || lex::contains(&module, MARK) {
            return module;
        }
        let by_name: FxHashMap<&str, &str> = self
            .entries
            .iter()
            .filter_map(|(alias, name)| Some((*name, alias.as_deref()?)))
            .collect();
        let mut out = String::with_capacity(module.len());
        let mut copied = 0;
        for at in memchr::memmem::find_iter(module.as_bytes(), KERNEL_PREFIX) {
            let end = at
                + module.as_bytes()[at..]
                    .iter()
                    .take_while(|byte| is_word_byte(byte))
                    .count();
            if at >= copied
                && let Some(alias) = by_name.get(&module[at..end])
            {
                out.extend([&module[copied..at], alias]);
                copied = end;
            }
        }
        out + &module[copied..]
    }

    /// What turns each alias back into its name.
    pub fn stand_ins(&self) -> StandIns {
        let mut stand_ins = StandIns::default();
        for (alias, name) in &self.entries {
            if let Some(alias) = alias {
                let [alias, name] =
                    [alias, *name].map(|text| text[KERNEL_PREFIX.len()..].to_owned());
                stand_ins.texts.insert(alias, name.into());
            }
        }
        stand_ins
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// Two kernels, the name of one being the start of the other's, and a variable.
    fn unit(id: u64, function: &str, line: u32) -> (Vec<String>, String) {
        let kernel = format!(
            "{KERNEL_PREFIX}{:08x}_{:08x}_{function}_l{line}",
            id >> 32,
            id as u32
        );
        let text = format!(
            "@.{kernel}.region_id = c\"{kernel}\\00\"\n@{kernel}_1 @{kernel}.omp_outlined @counter\n"
        );
        (
            vec![kernel.clone(), "counter".to_owned(), kernel + "_1"],
            text,
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn ids_and_lines_are_hidden_and_come_back(ids: [u64; 2], function in "(_l|[a-z0-9_]){1,6}", lines in [100..1000_u32, 100..1000]) {
            let [first, second] = [0, 1].map(|at| {
                let (entries, text) = unit(ids[at], &function, lines[at]);
                let hidden = Aliases::of(&entries).hide(text.clone());
                assert_eq!(Aliases::of(&entries).stand_ins().restore(&hidden), text);
                hidden
            });
            prop_assert_eq!(first, second);
        }
    }

    #[test]
    fn what_cannot_be_restored_is_not_hidden() {
        let (entries, text) = unit(1, "f", 3);
        let odd = [
            unit(1, "caf\u{e9}", 3),
            (entries.clone(), text.clone() + "!llvm.dbg.cu = !{}"),
            (entries, text + MARK),
        ];
        for (entries, text) in odd {
            assert_eq!(Aliases::of(&entries).hide(text.clone()), text);
        }
    }
}
