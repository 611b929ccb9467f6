//! GCC's C and C++ compilers, with the system's tools that they start.

use crate::family::{Clock, Family};
use bstr::ByteSlice;

pub(crate) const FAMILY: Family = Family {
    drivers: "cc c++ gcc g++",
    driver_text: "COLLECT_GCC_OPTIONS",
    parts: "cc1 cc1plus lto1 as objcopy rm cat",
    sources: "c C cc CC cp cpp CPP cxx CXX c++ C++ i ii m mm h H hh hpp hxx s S sx",
    // The driver turns the first into the second.
    cpu_flags: &["=native", "l1-cache-size="],
    maps_debug_folder: true,
    has_gccs_driver: true,
    clock: Clock::UsedUnlessFixed,
    compares_times,
    ..Family::UNKNOWN
};

/// Whether the text has `#pragma GCC dependency`, which compares the times of two files. Clang knows it too.
fn compares_times(text: &[u8]) -> bool {
    text.find_iter("dependency").any(|at| {
        let before = text[..at].trim_ascii_end();
        let line = before
            .rsplit(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        (line.ends_with(b"GCC") || line.ends_with(b"clang")) && line.contains_str("ragma")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_pragma_compares_times() {
        assert!(compares_times(b"#  pragma GCC\tdependency \"a.y\""));
        assert!(compares_times(b"_Pragma(\"clang dependency \\\"a.y\\\"\")"));
        assert!(!compares_times(b"#pragma once\n// a GCC dependency"));
    }
}
