//! Reads a text file that a user wrote.

use std::io::{self, ErrorKind};
use std::path::Path;

/// Reads UTF-8, or UTF-16 that starts with its byte order mark. The error for other bytes names
/// their line.
pub fn read_text(path: &Path) -> io::Result<String> {
    let bytes = std::fs::read(path)?;
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let line = 1 + text
            .lines()
            .take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER))
            .count();
        return Err(io::Error::new(
            ErrorKind::InvalidData,
            format!("line {line} is not {}", encoding.name()),
        ));
    }
    Ok(text.into_owned())
}
