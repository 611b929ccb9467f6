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
    /// Instructions that are likely to outlast optimisation: arithmetic, comparisons and
    /// conversions.
    pub operations: u64,
}

/// Whether an instruction only moves data or control. Unoptimised IR is mostly these, and the
/// optimiser removes them cheaply.
fn is_plumbing(opcode: &str) -> bool {
    matches!(
        opcode,
        "alloca" | "load" | "store" | "getelementptr" | "addrspacecast" | "bitcast"
    ) || matches!(
        opcode,
        "br" | "ret" | "phi" | "unreachable" | "extractvalue" | "insertvalue"
    )
}

/// Whether a word of inline assembly is the name of something that the module defines.
fn names_definition(module: &Module, word: &str) -> bool {
    !word.starts_with(|c: char| c.is_ascii_digit())
        && module
            .by_name
            .get(word)
            .is_some_and(|&id| module.symbols[id].defined)
}

/// Whether a local is a place on the stack that is never read, and whose address goes nowhere. `cast` is the one value that
/// may be made of it.
fn is_only_written(function: &str, local: &str, cast: Option<&str>) -> bool {
    let mentions = |line: &&str| line.split([' ', ',', '(', ')']).any(|word| word == local);
    let mut lines = lex::lines(function)
        .filter(|line| line.contains(local))
        .filter(mentions);
    lines.all(|line| match line.trim_ascii_start().split_once(" = ") {
        Some((result, made)) if result == local => {
            made.starts_with("alloca ")
                || cast.is_none()
                    && made.starts_with("addrspacecast ")
                    && made
                        .split(' ')
                        .find(|word| word.starts_with('%'))
                        .is_some_and(|slot| is_only_written(function, slot, Some(local)))
        }
        Some((result, _)) => Some(result) == cast,
        None => ["  store ptr @", "  call void @llvm.lifetime.", "    #dbg_"]
            .iter()
            .any(|start| line.starts_with(start)),
    })
}

/// Clang stores a `constexpr` pointer to a function, though it calls that function directly.
fn stores_in_vain(function: &str, instruction: &str) -> bool {
    let place = lex::split_outside(instruction, b',')
        .nth(1)
        .and_then(|place| place.rsplit(' ').next());
    instruction.starts_with("store ptr @")
        && place
            .is_some_and(|local| local.starts_with('%') && is_only_written(function, local, None))
}

impl Body {
    pub fn scan(module: &Module, function: &Symbol) -> Result<Self, WholeReason> {
        let mut body = Self::default();
        let text = function.rest();
        let mut lines = lex::lines(text);
        // The header names the function itself, and then perhaps a personality routine.
        body.calls
            .extend(module.references(lines.next().unwrap_or_default()).skip(1));
        let mut sigils = memchr::memchr_iter(b'@', text.as_bytes()).peekable();
        for line in lines
            .filter(|line| line.starts_with(' '))
            .map(str::trim_ascii_start)
        {
            let instruction = if line.starts_with('%') {
                let rest = line[lex::name_at(line, 1).1..].trim_ascii_start();
                rest.strip_prefix('=').unwrap_or(rest).trim_ascii_start()
            } else {
                line
            };
            let opcode = lex::first_word(instruction);
            if matches!(
                opcode,
                "call" | "invoke" | "callbr" | "tail" | "musttail" | "notail"
            ) {
                body.scan_call(module, instruction)?;
                continue;
            }
            if line.starts_with('%') && !is_plumbing(opcode) {
                body.operations += 1;
            }
            let span = lex::span_in(text, instruction);
            while sigils.next_if(|&at| at < span.start).is_some() {}
            if sigils.peek().is_some_and(|&at| at < span.end) {
                let is_dead = module.is_closed && stores_in_vain(text, instruction);
                let uses = if is_dead {
                    &mut body.calls
                } else {
                    &mut body.addresses
                };
                uses.extend(module.references(instruction));
            }
        }
        Ok(body)
    }

    fn scan_call(&mut self, module: &Module, call: &str) -> Result<(), WholeReason> {
        let callee =
            lex::split_outside(call, b' ').find(|word| word.starts_with('@') || *word == "asm");
        let mut mentioned = module.references(call);
        match callee {
            None => self.calls_indirectly = true,
            Some("asm") => {
                let code =
                    lex::unescape(lex::names_of(call, Kind::String).next().unwrap_or_default());
                let code = String::from_utf8_lossy(&code);
                let mut words = code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
                if words.any(|word| names_definition(module, word)) {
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
                        if is_region {
                            self.calls.push(id);
                        } else {
                            self.addresses.push(id);
                        }
                    }
                }
            }
        }
        self.addresses.extend(mentioned);
        Ok(())
    }
}
