//! Parses the top level of a module: variables, and functions up to their bodies.

use super::tokens::Tokens;
use super::{Function, Initial, Linkage, Module, Number, Variable, body};
use crate::Result;
use crate::instruction::Type;
use crate::memory::Space;

pub fn parse(text: &str) -> Result<Module<'_>> {
    let tokens = &mut Tokens::new(text);
    let mut module = Module::default();
    loop {
        let linkage = linkage(tokens);
        match tokens.peek() {
            "" => return Ok(module),
            ".version" | ".target" | ".address_size" | ".file" => tokens.skip_line(),
            ".section" => tokens.skip_through("}")?,
            ".pragma" => tokens.skip_through(";")?,
            ".func" | ".entry" => module.functions.extend(function(tokens, linkage)?),
            ".alias" => {
                tokens.take()?;
                let alias = tokens.take()?;
                tokens.expect(",")?;
                module.aliases.push((alias, tokens.take()?));
                tokens.expect(";")?;
            }
            _ => {
                module.variables.push(variable(tokens, linkage)?);
                tokens.expect(";")?;
            }
        }
    }
}

fn linkage(tokens: &mut Tokens) -> Linkage {
    if tokens.accept(".visible") {
        Linkage::Visible
    } else if tokens.accept(".weak") || tokens.accept(".common") {
        Linkage::Weak
    } else if tokens.accept(".extern") {
        Linkage::Extern
    } else {
        Linkage::Local
    }
}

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

fn parameters<'a>(tokens: &mut Tokens<'a>) -> Result<Vec<Variable<'a>>> {
    if tokens.accept("(") {
        tokens.list(")", |tokens| variable(tokens, Linkage::Local))
    } else {
        Ok(Vec::new())
    }
}

/// `None` for a declaration without a body.
fn function<'a>(tokens: &mut Tokens<'a>, linkage: Linkage) -> Result<Option<Function<'a>>> {
    let is_kernel = tokens.take()? == ".entry";
    let results = parameters(tokens)?;
    let name = tokens.take()?;
    let parameters = parameters(tokens)?;
    let mut max_threads = None;
    loop {
        match tokens.take()? {
            ";" => return Ok(None),
            "{" => break,
            ".pragma" => tokens.skip_through(";")?,
            ".maxntid" | ".reqntid" => {
                let mut product = tokens.integer()? as u32;
                while tokens.accept(",") {
                    product = product.saturating_mul(tokens.integer()? as u32);
                }
                max_threads = Some(product);
            }
            // Advice for ptxas, such as `.minnctapersm 2`.
            _ => {}
        }
    }
    Ok(Some(Function {
        name,
        linkage,
        is_kernel,
        results,
        parameters,
        max_threads,
        body: body::block(tokens)?,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const SAMPLE: &str = ".version 8.4\n.weak .global .align 1 .u8 packed[9] = {1, 0xFF00(generic(table)+4)};
        .visible .entry k(.param .u64 .ptr .global .align 8 p) .maxntid 8, 4, 1 {
        .reg .b32 %r<2>; /* a comment */ top: @!%p ld.shared::cta.v2.u32 {%r0, %r1}, [p+-8]; { call (a), f, (); } }";

    #[test]
    fn declarations_are_read() {
        let module = parse(SAMPLE).unwrap();
        let address = Initial::Address {
            name: "table",
            offset: 4,
            mask: Some(0xFF00),
        };
        assert_eq!(
            module.variables[0].initial,
            [Initial::Number(Number::Integer(1)), address]
        );
        assert_eq!(
            (module.variables[0].size, module.variables[0].linkage),
            (9, Linkage::Weak)
        );
        let kernel = &module.functions[0];
        assert_eq!(
            (
                kernel.parameters[0].name,
                kernel.max_threads,
                kernel.body.len()
            ),
            ("p", Some(32), 4)
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_function_that_is_cut_short_is_an_error(end in SAMPLE.find(" k(").unwrap()..SAMPLE.len()) {
            prop_assert!(parse(&SAMPLE[..end]).is_err());
        }

        #[test]
        fn integers_are_read_in_every_base(value: u64) {
            let text = format!(".global .u64 a[4] = {{{value}, 0x{value:X}U, 0{value:o}, -{}}};", value.wrapping_neg());
            let module = parse(&text).unwrap();
            prop_assert_eq!(&module.variables[0].initial, &[(); 4].map(|()| Initial::Number(Number::Integer(value))));
        }
    }
}
