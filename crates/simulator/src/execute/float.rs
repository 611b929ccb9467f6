//! Floating-point instructions. The host's own arithmetic serves where it rounds in the same way,
//! and a software library serves elsewhere.

use crate::instruction::{FloatMode, FloatOperation, Format, Type};
use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

fn sign_bit(format: Format) -> u64 {
    1 << (Type::Float(format).bits() - 1)
}

/// A subnormal number becomes a zero of its sign.
pub fn flushed(bits: u64, format: Format) -> u64 {
    let exponent: u64 = match format {
        Format::Half => 0x7C00,
        Format::BFloat => 0x7F80,
        Format::Single => 0x7F80_0000,
        Format::Double => 0x7FF0_0000_0000_0000,
    };
    if bits & exponent == 0 {
        bits & sign_bit(format)
    } else {
        bits
    }
}

/// The number that a register holds. A double holds that of every format exactly.
pub fn value(register: u64, format: Format, flushes: bool) -> f64 {
    let bits = if flushes {
        flushed(register, format)
    } else {
        register
    };
    match format {
        Format::Double => f64::from_bits(bits),
        Format::Single => f32::from_bits(bits as u32).into(),
        Format::BFloat => f32::from_bits((bits as u32) << 16).into(),
        Format::Half => {
            let double: Double = Half::from_bits((bits as u16).into())
                .convert(&mut false)
                .value;
            f64::from_bits(double.to_bits() as u64)
        }
    }
}

/// The bits of a number in a format.
pub fn rounded(value: f64, format: Format, rounding: Round) -> u64 {
    fn narrow<F: Float>(value: f64, rounding: Round) -> u64
    where
        Double: FloatConvert<F>,
    {
        Double::from_bits(value.to_bits().into())
            .convert_r(rounding, &mut false)
            .value
            .to_bits() as u64
    }
    match format {
        Format::Double => value.to_bits(),
        Format::Single if rounding == Round::NearestTiesToEven => (value as f32).to_bits().into(),
        Format::Single => narrow::<Single>(value, rounding),
        Format::Half => narrow::<Half>(value, rounding),
        Format::BFloat => narrow::<BFloat>(value, rounding),
    }
}

/// Applies `.sat` and `.ftz` to a result. Every format but double has one NaN, with all bits set
/// but the sign.
pub fn finished(bits: u64, format: Format, mode: FloatMode) -> u64 {
    let number = value(bits, format, mode.flushes);
    if mode.saturates {
        rounded(
            if number > 0.0 { number.min(1.0) } else { 0.0 },
            format,
            mode.rounding,
        )
    } else if number.is_nan() && format != Format::Double {
        sign_bit(format) - 1
    } else if mode.flushes {
        flushed(bits, format)
    } else {
        bits
    }
}

pub fn compute(operation: FloatOperation, of: Type, mode: FloatMode, sources: [u64; 3]) -> u64 {
    match of {
        Type::Float(format) => scalar(operation, format, mode, sources),
        Type::Pair(format) => {
            let [low, high] = [0, 16]
                .map(|shift| scalar(operation, format, mode, sources.map(|pair| pair >> shift)));
            high << 16 | low & 0xFFFF
        }
        Type::Signed(_) | Type::Unsigned(_) => {
            unreachable!("the decoder gives integers other operations")
        }
    }
}

fn scalar(operation: FloatOperation, format: Format, mode: FloatMode, sources: [u64; 3]) -> u64 {
    use FloatOperation::*;
    let numbers = sources.map(|source| value(source, format, mode.flushes));
    let [a, b, _] = numbers;
    let result = match operation {
        CopySign => return sources[0] & sign_bit(format) | sources[1] & (sign_bit(format) - 1),
        Add | Subtract | Multiply | MultiplyAdd | Divide => {
            return finished(
                arithmetic(operation, format, mode.rounding, numbers),
                format,
                mode,
            );
        }
        Reciprocal => {
            return finished(
                arithmetic(Divide, format, mode.rounding, [1.0, a, 0.0]),
                format,
                mode,
            );
        }
        SquareRoot => square_root(a, mode.rounding),
        ReciprocalRoot => a.sqrt().recip(),
        Sine => a.sin(),
        Cosine => a.cos(),
        Tanh => a.tanh(),
        Log2 => a.log2(),
        Exp2 => a.exp2(),
        Absolute => a.abs(),
        Negate => -a,
        Minimum { keeps_nan } | Maximum { keeps_nan } if a.is_nan() || b.is_nan() => {
            if keeps_nan {
                f64::NAN
            } else {
                a.min(b)
            }
        }
        Minimum { .. } => std::cmp::min_by(a, b, f64::total_cmp),
        Maximum { .. } => std::cmp::max_by(a, b, f64::total_cmp),
    };
    finished(rounded(result, format, mode.rounding), format, mode)
}

fn arithmetic(
    operation: FloatOperation,
    format: Format,
    rounding: Round,
    numbers: [f64; 3],
) -> u64 {
    let [a, b, c] = numbers;
    match format {
        // A double has over twice the digits of a single, so for these rounding twice gives what
        // rounding once does.
        Format::Single | Format::Double if rounding == Round::NearestTiesToEven => {
            let result = match operation {
                FloatOperation::Add => a + b,
                FloatOperation::Subtract => a - b,
                FloatOperation::Multiply => a * b,
                FloatOperation::Divide => a / b,
                _ if format == Format::Single => (a as f32).mul_add(b as f32, c as f32).into(),
                _ => a.mul_add(b, c),
            };
            rounded(result, format, rounding)
        }
        Format::Half => in_software::<Half>(operation, format, rounding, numbers),
        Format::BFloat => in_software::<BFloat>(operation, format, rounding, numbers),
        Format::Single => in_software::<Single>(operation, format, rounding, numbers),
        Format::Double => in_software::<Double>(operation, format, rounding, numbers),
    }
}

fn in_software<F: Float>(
    operation: FloatOperation,
    format: Format,
    rounding: Round,
    numbers: [f64; 3],
) -> u64 {
    let [a, b, c] = numbers.map(|number| F::from_bits(rounded(number, format, rounding).into()));
    let result = match operation {
        FloatOperation::Add => a.add_r(b, rounding),
        FloatOperation::Subtract => a.sub_r(b, rounding),
        FloatOperation::Multiply => a.mul_r(b, rounding),
        FloatOperation::Divide => a.div_r(b, rounding),
        _ => a.mul_add_r(b, c, rounding),
    };
    result.value.to_bits() as u64
}

/// The software library has no root, so the nearest one is moved to the side that the rounding asks
/// for.
fn square_root(number: f64, rounding: Round) -> f64 {
    let root = number.sqrt();
    // Scaled by a power of two, so that the excess of a tiny root does not underflow.
    let scale = if number < 1.0 { 2_f64.powi(400) } else { 1.0 };
    let excess = (root * scale).mul_add(root * scale, -number * scale * scale);
    match rounding {
        Round::TowardPositive if excess < 0.0 => root.next_up(),
        Round::TowardNegative | Round::TowardZero if excess > 0.0 => root.next_down(),
        _ => root,
    }
}
