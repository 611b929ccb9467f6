//! Settings for glibc's heap that suit a compiler, which makes and frees millions of small objects.
//! They save a short run up to a tenth of its time. An older glibc ignores them.

use tokio::process::Command;

const VARIABLE: &str = "GLIBC_TUNABLES";

/// The heap grows by 32 MiB at a time, and keeps more freed chunks at hand.
const LARGE_STEPS: &str = "glibc.malloc.top_pad=0x2000000:glibc.malloc.mmap_threshold=0x2000000:glibc.malloc.tcache_count=1024";

/// A value that the user has set stands, even an empty one.
pub(crate) fn tune(command: &mut Command) {
    if std::env::var_os(VARIABLE).is_none() {
        command.env(VARIABLE, tuning(rustix::param::page_size()));
    }
}

/// A huge page has 2 MiB where a page has 4 KiB. With the 64 KiB pages of many Arm nodes it has
/// 512 MiB, which every tool would then take.
fn tuning(page_bytes: usize) -> String {
    if page_bytes == 4096 {
        format!("glibc.malloc.hugetlb=1:{LARGE_STEPS}")
    } else {
        LARGE_STEPS.to_owned()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn huge_pages_are_only_for_machines_with_small_pages() {
        let asks =
            [4 << 10, 16 << 10, 64 << 10].map(|size| super::tuning(size).contains("hugetlb"));
        assert_eq!(asks, [true, false, false]);
    }
}
