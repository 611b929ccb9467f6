//! The few inputs that a file's text shows, and no system call does.

use bstr::ByteSlice;

const CLOCK_MACROS: [&str; 3] = ["__DATE__", "__TIME__", "__TIMESTAMP__"];

/// Whether the text has a flag that asks the CPU itself: `-march=native`, Intel's spellings of it, or
/// what GCC's driver adds for it.
pub(crate) fn names_this_cpu(text: &[u8]) -> bool {
    ["=native", "-xHost", "-xhost", "-xHOST", "l1-cache-size="]
        .iter()
        .any(|sign| text.contains_str(sign))
        || [&b"native"[..], b"-fast"].contains(&text)
}

/// Whether the text has `#pragma GCC dependency`, which compares the times of two files.
pub(crate) fn compares_times(text: &[u8]) -> bool {
    text.find_iter("dependency").any(|at| {
        let before = text[..at].trim_ascii_end();
        let line = before
            .rsplit(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        (line.ends_with(b"GCC") || line.ends_with(b"clang")) && line.contains_str("ragma")
    })
}

pub(crate) fn names_the_clock(text: &[u8]) -> bool {
    CLOCK_MACROS.iter().any(|name| text.contains_str(name))
}

/// Whether the bytes have text such as `12:34:56` or `Dec 29 2026`.
pub(crate) fn holds_a_time(bytes: &[u8]) -> bool {
    const MONTHS: &str = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec";
    let has_time = bytes
        .find_iter(":")
        .any(|at| at >= 2 && fits(&bytes[at - 2..], b"00:00:00"));
    has_time
        || MONTHS.split(' ').any(|month| {
            bytes
                .find_iter(month)
                .any(|at| fits(&bytes[at + 3..], b" ?0 0000"))
        })
}

/// In the pattern, `0` stands for any digit and `?` for any byte.
fn fits(text: &[u8], pattern: &[u8]) -> bool {
    text.len() >= pattern.len()
        && text.iter().zip(pattern).all(|(byte, wanted)| match wanted {
            b'0' => byte.is_ascii_digit(),
            b'?' => true,
            _ => byte == wanted,
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_or_a_date_is_found_anywhere() {
        for text in [
            "12:34:56",
            "\0at 00:00:09\0",
            "Jan  1 2027",
            "x Dec 29 2026",
        ] {
            assert!(holds_a_time(text.as_bytes()), "{text}");
        }
        for text in [":", "1:34:56", "12:34:5", "May", "Dec 29 20"] {
            assert!(!holds_a_time(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn only_the_pragma_compares_times() {
        assert!(compares_times(b"#  pragma GCC\tdependency \"a.y\""));
        assert!(compares_times(b"_Pragma(\"clang dependency \\\"a.y\\\"\")"));
        assert!(!compares_times(b"#pragma once\n// a GCC dependency"));
    }
}
