//! A stand-in for the callers that other files can see, of which a piece has only private copies.
//!
//! A table takes each function's address, so OpenMP's optimiser treats it as it does in the whole module. The table's one
//! user is dead code, so it is gone before anything is inlined, just as those callers would be.

use crate::symbol::Symbol;

pub(super) const FUNCTION: &str = "__other_callers_kfarm";

/// The stand-in's IR for these functions, if there are any.
pub(super) fn stand_in<'a>(functions: impl Iterator<Item = &'a Symbol<'a>>) -> Option<String> {
    let addresses = Vec::from_iter(functions.map(|function| format!("ptr @\"{}\"", function.name)));
    let (count, list) = (addresses.len(), addresses.join(", "));
    (count > 0).then(|| {
        format!(
            "@{FUNCTION}_table = internal constant [{count} x ptr] [{list}]
define available_externally void @{FUNCTION}() {{
  %unused = ptrtoint ptr @{FUNCTION}_table to i64
  ret void
}}"
        )
    })
}
