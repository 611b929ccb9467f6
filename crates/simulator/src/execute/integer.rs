//! Integer and bit instructions. Sources are widened to 128 bits, where nothing overflows but a
//! product's top bit.

use crate::instruction::{IntegerOperation, Type};

#[inline(always)]
pub fn compute(
    operation: IntegerOperation,
    of: Type,
    [first, second, third, fourth]: [u64; 4],
) -> u64 {
    use IntegerOperation::*;
    let a = of.integer(first);
    let b = of.integer(second);
    let bits = of.bits();
    let unsigned = Type::Unsigned(bits).integer(first) as u64;
    let addend = i128::from(third);
    let result = match operation {
        Add => a + b,
        Subtract => a - b,
        AddSaturated => of.saturate(a + b),
        SubtractSaturated => of.saturate(a - b),
        MultiplyLow => a.wrapping_mul(b).wrapping_add(addend),
        MultiplyHigh => (a.wrapping_mul(b) >> bits) + addend,
        Multiply24Low => product_of_24_bits(of, first, second) + addend,
        Multiply24High => (product_of_24_bits(of, first, second) >> 16) + addend,
        AbsoluteDifference => (a - b).abs() + addend,
        // The manual leaves a division by zero open, and it does not trap.
        Divide => a.checked_div(b).unwrap_or(-1),
        Remainder => a.checked_rem(b).unwrap_or(-1),
        Absolute => a.abs(),
        Negate => -a,
        Minimum => a.min(b),
        Maximum => a.max(b),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => !a,
        ShiftLeft => a << (second as u32).min(bits),
        ShiftRight => a >> (second as u32).min(bits),
        FunnelShift { left, clamps } => {
            let amount = if clamps {
                (third as u32).min(32)
            } else {
                third as u32 % 32
            };
            if left {
                (b << 32 | a) << amount >> 32
            } else {
                (b << 32 | a) >> amount
            }
        }
        CountOnes => unsigned.count_ones().into(),
        LeadingZeros => (unsigned.leading_zeros() - (64 - bits)).into(),
        FindTopBit { as_shift } => match a.max(!a).checked_ilog2() {
            Some(position) if as_shift => (bits - 1 - position).into(),
            Some(position) => position.into(),
            None => -1,
        },
        ReverseBits => (unsigned.reverse_bits() >> (64 - bits)).into(),
        ExtractBits => extract_bits(of, a, second as u8, third as u8),
        InsertBits => {
            let start = u32::from(third as u8).min(bits);
            let length = u32::from(fourth as u8).min(bits);
            let field = ((1 << length) - 1) << start;
            b & !field | a << start & field
        }
        PermuteBytes => permute_bytes((b << 32 | a) as u64, third).into(),
    };
    result as u64
}

/// `add.cc`, `subc`, `madc` and their kin. Returns the result and the new carry, which is a borrow
/// in a subtraction.
pub fn extended(
    operation: IntegerOperation,
    of: Type,
    [first, second, third, _]: [u64; 4],
    carry: bool,
) -> (u64, bool) {
    let word = Type::Unsigned(of.bits());
    let total = match operation {
        IntegerOperation::Add => word.integer(first) + word.integer(second) + i128::from(carry),
        IntegerOperation::Subtract => {
            word.integer(first) - word.integer(second) - i128::from(carry)
        }
        _ => {
            word.integer(compute(operation, of, [first, second, 0, 0]))
                + word.integer(third)
                + i128::from(carry)
        }
    };
    (total as u64, total >> of.bits() != 0)
}

fn product_of_24_bits(of: Type, first: u64, second: u64) -> i128 {
    let narrow = if matches!(of, Type::Signed(_)) {
        Type::Signed(24)
    } else {
        Type::Unsigned(24)
    };
    narrow.integer(first) * narrow.integer(second)
}

fn extract_bits(of: Type, value: i128, start: u8, length: u8) -> i128 {
    let shifted = (value >> u32::from(start).min(of.bits())) as u64;
    match (of, u32::from(length).min(of.bits())) {
        (_, 0) => 0,
        (Type::Signed(_), length) => Type::Signed(length).integer(shifted),
        (_, length) => Type::Unsigned(length).integer(shifted),
    }
}

/// Each nibble of the selector picks one of the eight bytes, or with its top bit that byte's sign.
fn permute_bytes(bytes: u64, selector: u64) -> u32 {
    u32::from_le_bytes([0, 4, 8, 12].map(|shift| {
        let nibble = selector >> shift;
        let byte = bytes.to_le_bytes()[nibble as usize & 7];
        if nibble & 8 == 0 {
            byte
        } else {
            (byte as i8 >> 7) as u8
        }
    }))
}
