//! `cvt`, between any two of the integer and floating-point types.

use super::float;
use crate::instruction::{FloatMode, Format, Type};
use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, Round};

pub fn convert(register: u64, to: Type, from: Type, mode: FloatMode, to_integral: bool) -> u64 {
    let Type::Float(source_format) = from else {
        return from_integer(from.integer(register), to, mode);
    };
    // `.ftz` applies only to singles here.
    let mut number = float::value(
        register,
        source_format,
        mode.flushes && source_format == Format::Single,
    );
    if to_integral {
        number = match mode.rounding {
            Round::TowardZero => number.trunc(),
            Round::TowardNegative => number.floor(),
            Round::TowardPositive => number.ceil(),
            _ => number.round_ties_even(),
        };
    }
    match to {
        Type::Float(format) => {
            let mode = FloatMode {
                flushes: mode.flushes && format == Format::Single,
                ..mode
            };
            float::finished(float::rounded(number, format, mode.rounding), format, mode)
        }
        _ if number.is_nan() && (source_format == Format::Double || to.bits() == 64) => {
            1 << (to.bits() - 1)
        }
        _ => to.saturate(number as i128) as u64,
    }
}

fn from_integer(number: i128, to: Type, mode: FloatMode) -> u64 {
    let Type::Float(format) = to else {
        return if mode.saturates {
            to.saturate(number) as u64
        } else {
            to.integer(number as u64) as u64
        };
    };
    let bits = match format {
        _ if number.abs() < 1 << f64::MANTISSA_DIGITS => {
            float::rounded(number as i64 as f64, format, mode.rounding)
        }
        Format::Half => Half::from_i128_r(number, mode.rounding).value.to_bits() as u64,
        Format::BFloat => BFloat::from_i128_r(number, mode.rounding).value.to_bits() as u64,
        Format::Single => Single::from_i128_r(number, mode.rounding).value.to_bits() as u64,
        Format::Double => Double::from_i128_r(number, mode.rounding).value.to_bits() as u64,
    };
    float::finished(bits, format, mode)
}
