//! The sizes of types, as NVPTX lays them out.

use crate::code;
use crate::lex;
use crate::module::Module;

/// Deeper than any real type, and a bound on one that contains itself.
const MAX_DEPTH: u32 = 64;

/// The count and element of `<N x T>` or `[N x T]`.
pub(crate) fn elements(aggregate: &str) -> Option<(u64, &str)> {
    let (count, element) = aggregate
        .strip_prefix(['<', '['])?
        .strip_suffix(['>', ']'])?
        .split_once(" x ")?;
    Some((count.trim().parse().ok()?, element.trim()))
}

/// The width of `iN`.
pub(crate) fn integer_bits(scalar: &str) -> Option<u64> {
    scalar.strip_prefix('i')?.parse().ok()
}

pub(crate) fn is_pointer(scalar: &str) -> bool {
    scalar == "ptr" || scalar.starts_with("ptr ") || scalar.ends_with('*')
}

impl Module<'_> {
    /// The width of a scalar or a vector.
    pub(crate) fn bits_of(&self, name: &str) -> Option<u64> {
        match name {
            "half" | "bfloat" => Some(16),
            "float" => Some(32),
            "double" => Some(64),
            "fp128" | "ppc_fp128" | "x86_fp80" => Some(128),
            _ if is_pointer(name) => {
                let short = format!("-p{}:32", code::address_space(name));
                Some(if self.target.iter().any(|line| line.contains(&short)) {
                    32
                } else {
                    64
                })
            }
            _ if name.starts_with('<') => elements(name)
                .and_then(|(count, element)| count.checked_mul(self.bits_of(element)?)),
            _ => integer_bits(name),
        }
    }

    pub(crate) fn size_of(&self, name: &str) -> Option<u64> {
        Some(self.size_and_alignment(name, MAX_DEPTH)?.0)
    }

    fn size_and_alignment(&self, name: &str, depth: u32) -> Option<(u64, u64)> {
        let depth = depth.checked_sub(1)?;
        if let Some(bits) = self.bits_of(name) {
            let size = bits.div_ceil(8).checked_next_power_of_two()?;
            return Some((size, size));
        }
        if name.starts_with('%') {
            return self.size_and_alignment(
                self.types
                    .get(lex::name_at(name, 1).0)?
                    .strip_prefix("type ")?,
                depth,
            );
        }
        if name.starts_with('[') {
            let (count, element) = elements(name)?;
            let (size, alignment) = self.size_and_alignment(element, depth)?;
            return Some((size.checked_mul(count)?, alignment));
        }
        let packed = name.starts_with('<');
        let fields = name
            .trim_matches(['<', '>'])
            .strip_prefix('{')?
            .strip_suffix('}')?;
        let mut end = 0_u64;
        let mut widest = 1;
        for field in lex::split_outside(fields, b',') {
            let (size, alignment) = self.size_and_alignment(field, depth)?;
            let alignment = if packed { 1 } else { alignment };
            end = end.checked_next_multiple_of(alignment)?.checked_add(size)?;
            widest = widest.max(alignment);
        }
        Some((end.checked_next_multiple_of(widest)?, widest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_padded_unless_packed() {
        let module =
            Module::parse("%pair = type { i8, double }\n%ring = type { %ring }\n").unwrap();
        let types = [
            "[3 x %pair]",
            "<{ i8, double }>",
            "<3 x float>",
            "{ ptr addrspace(3), i1 }",
            "%ring",
        ];
        assert_eq!(
            types.map(|name| module.size_of(name)),
            [Some(48), Some(9), Some(16), Some(16), None]
        );
    }
}
