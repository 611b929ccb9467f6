//! Reads the errors of the AMDGPU backend.

use crate::resources::Overflow;

/// The backend only warns of this, and compiles the access to a trap.
pub(super) const LDS_OUTSIDE_A_KERNEL: &str = "local memory global used by non-kernel function";

pub(super) fn overflows(output: &str) -> Vec<Overflow> {
    output.lines().filter_map(read_overflow).collect()
}

/// Reads `local memory (70000) exceeds limit (65536) in function 'k'`.
fn read_overflow(line: &str) -> Option<Overflow> {
    let (_, rest) = line.split_once("local memory (")?;
    let (bytes, rest) = rest.split_once(") exceeds limit (")?;
    let (limit, rest) = rest.split_once(')')?;
    Some(Overflow {
        kernel: Some(rest.split('\'').nth(1)?.to_owned()),
        bytes: bytes.parse().ok()?,
        limit: limit.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_overflows_figures_are_read(kernel in "[_a-zA-Z0-9$]{1,20}", bytes: u64, limit: u64) {
            let line = format!("ld.lld: error: <unknown>:0:0: local memory ({bytes}) exceeds limit ({limit}) in function '{kernel}'");
            prop_assert_eq!(overflows(&line), [Overflow { kernel: Some(kernel), bytes, limit }]);
        }
    }
}
