//! The signs of the clock in a source or an output, for a compiler whose system calls do not show its use.

use bstr::ByteSlice;

const CLOCK_MACROS: [&str; 3] = ["__DATE__", "__TIME__", "__TIMESTAMP__"];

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
}
