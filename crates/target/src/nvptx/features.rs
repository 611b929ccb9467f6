//! What the chosen GPU and version of PTX can do.

/// The GPU and the version of PTX that code is generated for: `sm_80` is 80, and PTX 7.3 is 73.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features {
    pub sm: u32,
    pub ptx: u32,
}

impl Features {
    /// Reads `-target-cpu sm_80` and `-target-feature +ptx73` from clang's flags.
    pub fn of_flags(flags: &[String]) -> Self {
        Self {
            sm: last_number(flags, "-target-cpu", "sm_"),
            ptx: last_number(flags, "-target-feature", "+ptx"),
        }
    }

    /// Whether PTX has ordered loads, stores and fences.
    pub fn has_memory_model(self) -> bool {
        self.sm >= 70 && self.ptx >= 60
    }
}

fn last_number(flags: &[String], flag: &str, prefix: &str) -> u32 {
    let values = flags.windows(2).filter(|pair| pair[0] == flag);
    let Some(digits) = values.rev().find_map(|pair| pair[1].strip_prefix(prefix)) else {
        return 0;
    };
    digits
        .trim_end_matches(char::is_alphabetic)
        .parse()
        .unwrap_or(0)
}
