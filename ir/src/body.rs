//! What a function's instructions do with other symbols.

use crate::lex::{self, Kind};
use crate::module::{Module, SymbolId, excerpt};
use crate::refusal::WholeReason;
use crate::symbol::Symbol;

#[derive(Debug, Default)]
pub(crate) struct Body {
    /// One element for each direct call, and for each region handed to the OpenMP runtime to call.
    pub calls: Vec<SymbolId>,
    /// Symbols whose address is used in any other way.
    pub addresses: Vec<SymbolId>,
    pub calls_indirectly: bool,
    /// Instructions that are likely to outlast optimisation: arithmetic, comparisons and conversions.
    pub operations: u64,
}

/// Unoptimised IR is mostly these, and the optimiser removes them cheaply.
const PLUMBING: &[&str] = &[
    "alloca",
    "load",
    "store",
    "getelementptr",
    "br",
    "ret",
    "addrspacecast",
    "bitcast",
    "extractvalue",
    "insertvalue",
    "phi",
    "unreachable",
];

impl Body {
    pub fn scan(module: &Module, function: &Symbol) -> Result<Self, WholeReason> {
        let mut body = Self::default();
        let mut lines = lex::lines(function.rest());
        // The header names the function itself, and then perhaps a personality routine.
        body.calls.extend(module.references(lines.next().unwrap_or_default()).skip(1));
        for line in lines.filter(|line| line.starts_with(' ')).map(str::trim_ascii_start) {
            let instruction = match line.starts_with('%') {
                true => line[lex::name_at(line, 1).1..].trim_start_matches([' ', '=']),
                false => line,
            };
            let opcode = &instruction[..instruction.bytes().position(|byte| byte == b' ').unwrap_or(instruction.len())];
            if matches!(opcode, "call" | "invoke" | "callbr" | "tail" | "musttail" | "notail") {
                body.scan_call(module, instruction)?;
                continue;
            }
            if line.starts_with('%') && !PLUMBING.contains(&opcode) {
                body.operations += 1;
            }
            if memchr::memchr(b'@', instruction.as_bytes()).is_some() {
                body.addresses.extend(module.references(instruction));
            }
        }
        Ok(body)
    }

    fn scan_call(&mut self, module: &Module, call: &str) -> Result<(), WholeReason> {
        let callee = lex::split_outside(call, b' ').find(|word| word.starts_with('@') || *word == "asm");
        let mut mentioned = module.references(call);
        match callee {
            None => self.calls_indirectly = true,
            Some("asm") => {
                let code = lex::unescape(lex::names_of(call, Kind::String).next().unwrap_or_default());
                let code = String::from_utf8_lossy(&code);
                let mut words = code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
                let is_name = |word: &str| !word.starts_with(|c: char| c.is_ascii_digit());
                let defined = |word: &str| module.by_name.get(word).is_some_and(|&id| module.symbols[id].defined);
                if words.any(|word| is_name(word) && defined(word)) {
                    return Err(WholeReason::Assembly(excerpt(code.trim())));
                }
                self.operations += 1;
            }
            Some(word) => {
                self.calls.extend(mentioned.next());
                if word.starts_with("@__kmpc_") {
                    for id in mentioned.by_ref() {
                        let symbol = &module.symbols[id];
                        let is_region = symbol.is_code() && symbol.linkage.is_local();
                        if is_region { &mut self.calls } else { &mut self.addresses }.push(id);
                    }
                }
            }
        }
        self.addresses.extend(mentioned);
        Ok(())
    }
}
