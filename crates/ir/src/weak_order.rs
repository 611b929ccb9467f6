//! Clang's `<complex>` defines weak C functions in every device module. They come in the order of the text, or in that of
//! their names if the header was precompiled. An object's bytes must not depend on that.

use crate::lex;
use crate::module::Module;
use crate::symbol::Symbol;

const START: &str = "define weak ";

fn is_weak_c_function(symbol: &Symbol) -> bool {
    symbol.text.starts_with(START) && !symbol.name.starts_with("_Z")
}

/// The module with those functions, and then all declarations of functions, last and in order of name.
pub fn in_fixed_order(text: String) -> String {
    let Some(module) = lex::contains(&text, START)
        .then(|| Module::parse(&text).ok())
        .flatten()
    else {
        return text;
    };
    let is_moved =
        |symbol: &&Symbol| is_weak_c_function(symbol) || symbol.text.starts_with("declare ");
    let mut moved = Vec::from_iter(module.symbols.iter().filter(is_moved));
    // A name that is a number must keep its place.
    if moved
        .iter()
        .any(|symbol| symbol.name.starts_with(|sign: char| sign.is_ascii_digit()))
    {
        return text;
    }
    let mut ordered = String::with_capacity(text.len());
    let mut copied = 0;
    for symbol in &moved {
        let span = lex::span_in(&text, symbol.text);
        ordered += &text[copied..span.start];
        copied = span.end;
    }
    moved.sort_by_key(|symbol| (!symbol.defined, symbol.name));
    // The last function ends before the attributes.
    let end = module
        .symbols
        .last()
        .map_or(copied, |last| lex::span_in(&text, last.text).end);
    ordered += &text[copied..end];
    ordered.extend(moved.iter().flat_map(|symbol| ["\n", symbol.text]));
    ordered + &text[end..]
}
