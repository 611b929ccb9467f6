//! How many warps of a kernel one multiprocessor can hold, going by the kernel's registers.

/// A multiprocessor has four schedulers, each with this many registers for each thread of a warp.
const REGISTERS: u32 = 512;
const SCHEDULERS: u32 = 4;

/// A thread gets its registers in blocks of this many.
const BLOCK: u32 = 8;

pub fn resident_warps(architecture: &str, registers: u32) -> u32 {
    let most = match architecture.trim_end_matches(['a', 'f']) {
        "sm_75" => 32,
        "sm_86" | "sm_87" | "sm_89" | "sm_101" | "sm_110" | "sm_120" | "sm_121" => 48,
        _ => 64,
    };
    (REGISTERS / registers.max(1).next_multiple_of(BLOCK) * SCHEDULERS).min(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warps_fall_in_steps() {
        assert_eq!(
            [0, 32, 33, 40, 41, 168, 169, 255].map(|count| resident_warps("sm_80", count)),
            [64, 64, 48, 48, 40, 12, 8, 8]
        );
        assert_eq!(
            [32, 40].map(|count| resident_warps("sm_86", count)),
            [48, 48]
        );
    }
}
