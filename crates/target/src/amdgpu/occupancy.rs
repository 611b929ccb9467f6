//! How many waves of a kernel one SIMD can hold, going by the kernel's registers and its LDS.

use crate::resources::KernelResources;

const SIMDS: u32 = 4;

/// What one SIMD has.
struct Simd {
    waves: u32,
    lanes: u32,
    /// Vector registers for each lane, and the size of the blocks in which a wave gets them.
    registers: u32,
    block: u32,
    /// What its compute unit shares among four of them.
    lds_bytes: u32,
}

fn simd_of(gpu: &str) -> Simd {
    let [waves, lanes, registers, block] = match gpu {
        "gfx90a" | "gfx940" | "gfx941" | "gfx942" | "gfx950" | "gfx9-4-generic" => [8, 64, 512, 8],
        "gfx1100" | "gfx1101" | "gfx1151" | "gfx1200" | "gfx1201" | "gfx12-generic" => {
            [16, 32, 1536, 24]
        }
        _ if gpu.starts_with("gfx1") => [16, 32, 1024, 16],
        _ => [10, 64, 256, 4],
    };
    Simd {
        waves,
        lanes,
        registers,
        block,
        lds_bytes: if gpu == "gfx950" { 160 << 10 } else { 64 << 10 },
    }
}

pub(super) fn resident_waves(architecture: &str, kernel: &KernelResources) -> u32 {
    let simd = simd_of(architecture.split(':').next().unwrap_or_default());
    let by_registers = simd.registers / kernel.registers.max(1).next_multiple_of(simd.block);
    // From gfx10 on, each wave has all the scalar registers that it can name.
    let by_scalars = match kernel.scalar_registers.filter(|_| simd.lanes == 64) {
        None | Some(..=80) => simd.waves,
        Some(81..=88) => 9,
        Some(89..=100) => 8,
        Some(_) => 7,
    };
    let teams = simd.lds_bytes / kernel.shared_bytes.max(1);
    let by_lds = (teams * kernel.max_threads.max(1).div_ceil(simd.lanes)).div_ceil(SIMDS);
    simd.waves.min(by_registers).min(by_scalars).min(by_lds)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waves(registers: u32, scalars: u32, shared_bytes: u32) -> u32 {
        let kernel = KernelResources {
            registers,
            scalar_registers: Some(scalars),
            shared_bytes,
            max_threads: 256,
            ..KernelResources::default()
        };
        resident_waves("gfx90a:xnack-", &kernel)
    }

    #[test]
    fn the_scarcest_resource_decides() {
        assert_eq!(
            [0, 64, 65, 128, 129, 512].map(|count| waves(count, 20, 0)),
            [8, 8, 7, 4, 3, 1]
        );
        assert_eq!([100, 101].map(|count| waves(8, count, 0)), [8, 7]);
        assert_eq!(
            [8192, 8193, 65536].map(|bytes| waves(8, 20, bytes)),
            [8, 7, 1]
        );
    }

    #[test]
    fn only_gfx950_has_room_for_two_teams_of_80_000_bytes() {
        let kernel = KernelResources {
            shared_bytes: 80_000,
            max_threads: 256,
            ..KernelResources::default()
        };
        assert_eq!(
            ["gfx950", "gfx942"].map(|gpu| resident_waves(gpu, &kernel)),
            [2, 0]
        );
        assert!(
            super::super::is_architecture("gfx9-4-generic")
                && !super::super::is_architecture("gfx-generic")
        );
    }
}
