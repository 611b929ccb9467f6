//! Parses the declaration of a variable, at the top level or in a function.

use super::syntax::{Initial, Linkage, Number, Variable};
use super::tokens::Tokens;
use crate::Result;
use crate::instruction::Type;
use crate::memory::Space;

/// As `.global .align 4 .u32 table[4] = {1, 2}`.
pub fn variable<'a>(tokens: &mut Tokens<'a>, linkage: Linkage) -> Result<Variable<'a>> {
    let space = tokens.peek().strip_prefix('.').and_then(Space::named);
    let space = space.ok_or_else(|| tokens.unexpected("a declaration"))?;
    tokens.take()?;
    let mut alignment = if tokens.accept(".align") {
        tokens.integer()? as usize
    } else {
        1
    };
    let element_type = tokens.peek().trim_start_matches('.');
    let element_size = Type::named(element_type)
        .ok_or_else(|| tokens.unexpected("a type"))?
        .bytes();
    alignment = alignment.max(element_size);
    tokens.take()?;
    // What a kernel's pointer points at, as `.ptr .global .align 8`.
    while tokens.peek().starts_with('.') {
        if tokens.take()?.ends_with(".align") {
            tokens.integer()?;
        }
    }
    let name = tokens.take()?;
    let mut size = element_size;
    while tokens.accept("[") {
        size = size.saturating_mul(if tokens.peek() == "]" {
            0
        } else {
            tokens.integer()? as usize
        });
        tokens.expect("]")?;
    }
    let initial = if !tokens.accept("=") {
        Vec::new()
    } else if tokens.accept("{") {
        tokens.list("}", initial_value)?
    } else {
        vec![initial_value(tokens)?]
    };
    size = size.max(initial.len() * element_size);
    Ok(Variable {
        name,
        linkage,
        space,
        alignment,
        element_type,
        element_size,
        size,
        initial,
    })
}

/// One of `7`, `table`, `generic(table)+8` and `0xFF00(generic(table))`.
fn initial_value<'a>(tokens: &mut Tokens<'a>) -> Result<Initial<'a>> {
    let mut mask = None;
    if tokens.is_at_number() {
        match tokens.number()? {
            Number::Integer(bits) if bits != 0 && tokens.accept("(") => mask = Some(bits),
            number => return Ok(Initial::Number(number)),
        }
    }
    let mut name = tokens.take()?;
    if name == "generic" && tokens.accept("(") {
        name = tokens.take()?;
        tokens.expect(")")?;
    }
    let offset = tokens.offset()?;
    if mask.is_some() {
        tokens.expect(")")?;
    }
    Ok(Initial::Address { name, offset, mask })
}
