//! Gives values to constants, to a module's names, and to the variables that start with them.

use crate::Result;
use crate::instruction::{Format, Type};
use crate::memory::{Memory, Space};
use crate::ptx::{self, Initial, Number};
use std::collections::{BTreeMap, HashMap};

/// What the names at the top level of one module stand for.
pub struct Names<'a> {
    pub renamed: &'a BTreeMap<String, String>,
    pub locals: &'a HashMap<&'a str, u64>,
    pub globals: &'a HashMap<String, u64>,
}

impl Names<'_> {
    pub fn address(&self, name: &str) -> Option<u64> {
        self.locals
            .get(name)
            .or_else(|| self.globals.get(self.in_cubin(name)))
            .copied()
    }

    pub fn in_cubin<'n>(&'n self, name: &'n str) -> &'n str {
        self.renamed.get(name).map_or(name, String::as_str)
    }
}

/// The bits of a constant, where an instruction or a variable wants a value of this type.
pub fn constant(number: Number, wanted: Option<Type>) -> u64 {
    match (number, wanted) {
        (Number::Integer(value), _) => value,
        (Number::Single(bits), Some(Type::Float(Format::Double))) => {
            f64::from(f32::from_bits(bits)).to_bits()
        }
        (Number::Single(bits), _) => bits.into(),
        (Number::Double(value), Some(Type::Float(Format::Single))) => {
            (value as f32).to_bits().into()
        }
        (Number::Double(value), _) => value.to_bits(),
    }
}

pub fn initialise(
    variable: &ptx::Variable,
    address: u64,
    names: &Names,
    memory: &mut Memory,
) -> Result<()> {
    let bytes = memory.bytes(&mut [], Space::Generic, address, variable.size)?;
    for (initial, element) in variable
        .initial
        .iter()
        .zip(bytes.chunks_mut(variable.element_size))
    {
        let value = match *initial {
            Initial::Number(number) => constant(number, Type::named(variable.element_type)),
            Initial::Address { name, offset, mask } => {
                // nvlink has refused every undefined name but the weak ones, which are null.
                let address = names.address(name).unwrap_or(0).wrapping_add_signed(offset);
                mask.map_or(address, |mask| (address & mask) >> mask.trailing_zeros())
            }
        };
        element.copy_from_slice(&u128::from(value).to_le_bytes()[..element.len()]);
    }
    Ok(())
}
