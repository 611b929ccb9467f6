//! Texts and times as a batch prints them.

/// Text from a database or a compiler must not be able to drive the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(
        |letter: char| letter.is_control() && !"\n\t".contains(letter),
        "?",
    )
}

/// A time for people, as in `4.2 s` or `1m 5s`.
pub(crate) fn brief(seconds: f64) -> String {
    if seconds < 60.0 {
        format!("{seconds:.1} s")
    } else {
        humantime::format_duration(std::time::Duration::from_secs(seconds as u64)).to_string()
    }
}
