//! Parses the top level of a module: variables, and functions up to their bodies.

use super::body;
use super::syntax::{Function, Linkage, Module, Variable};
use super::tokens::Tokens;
use super::variables::variable;
use crate::Result;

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
    use crate::ptx::syntax::{Initial, Number};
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
