//! Whether two modules are one program.

use crate::host::without_offload_table;
use crate::host_split::without_use_orders;
use crate::module::{Module, ParseError};
use crate::print::{HostForm, print_host};
use rustc_hash::FxHashSet;

/// Whether the modules differ at most in the order of their symbols, in the names that the compiler
/// made up, and in what nothing can reach.
pub fn is_same_program(first: &str, second: &str) -> Result<bool, ParseError> {
    Ok(canonical(first)? == canonical(second)?)
}

fn canonical(text: &str) -> Result<String, ParseError> {
    let text = without_use_orders(&without_offload_table(text));
    let module = Module::parse(&text)?;
    let symbols = &module.symbols;
    let mut found: Vec<usize> = (0..symbols.len())
        .filter(|&id| symbols[id].defined && !symbols[id].linkage.is_local())
        .collect();
    found.sort_by_key(|&id| symbols[id].name);
    let mut seen: FxHashSet<usize> = found.iter().copied().collect();
    let mut next = 0;
    while let Some(&id) = found.get(next) {
        next += 1;
        found.extend(
            module
                .references(symbols[id].text)
                .filter(|&to| seen.insert(to)),
        );
    }
    let members: Vec<_> = found
        .into_iter()
        .map(|id| (id, HostForm::Verbatim))
        .collect();
    Ok(print_host(&module, &members, true, false).0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_order_and_made_up_names_may_differ() {
        let module = |first: &str, second: &str| {
            format!("{first}\n{second}\n@0 = private constant i8 1\n@1 = private constant i8 1\n")
        };
        let base = module(
            "@a = global ptr @0",
            "@b = global [2 x ptr] [ptr @a, ptr @b]",
        );
        let same = |first, second| is_same_program(&base, &module(first, second)).unwrap();
        assert!(same(
            "@b = global [2 x ptr] [ptr @a, ptr @b]",
            "@a = global ptr @1"
        ));
        assert!(!same(
            "@a = global ptr @0",
            "@b = global [2 x ptr] [ptr @b, ptr @a]"
        ));
        assert!(!same(
            "@a = hidden global ptr @0",
            "@b = global [2 x ptr] [ptr @a, ptr @b]"
        ));
    }
}
