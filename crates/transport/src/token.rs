//! A shared secret that cannot be printed by accident.

use std::ffi::OsString;
use std::io::Read;

const MAX_LENGTH: usize = 1024;

#[derive(Clone)]
pub struct Token(String);

/// No message holds any part of the token.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("{0} must be 1 to {MAX_LENGTH} printable ASCII characters, without blanks")]
    Malformed(String),
    #[error("cannot read the file that {0}_FILE names: {1}")]
    Unreadable(String, std::io::Error),
    #[error("both {0} and {0}_FILE are set")]
    Both(String),
    #[error("neither {0} nor {0}_FILE is set")]
    Missing(String),
}

impl Token {
    /// `origin` says where the text came from.
    pub fn new(text: &str, origin: &str) -> Result<Self, TokenError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let is_valid = (1..=MAX_LENGTH).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_graphic());
        if !is_valid {
            return Err(TokenError::Malformed(origin.to_owned()));
        }
        Ok(Self(text.to_owned()))
    }

    /// The text of a new, random token.
    pub fn generate() -> std::io::Result<String> {
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
        Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// Reads the variable `name`, or the file that `<name>_FILE` names.
    pub fn from_env(name: &str) -> Result<Self, TokenError> {
        Self::choose(name, variable(name), variable(&format!("{name}_FILE")))
    }

    /// Takes the token from `value`, or from `file`. `name` is the variable of the first.
    pub fn choose(
        name: &str,
        value: Option<OsString>,
        file: Option<OsString>,
    ) -> Result<Self, TokenError> {
        match (value, file) {
            (Some(value), None) => Self::new(&value.to_string_lossy(), name),
            (None, Some(path)) => {
                let mut bytes = Vec::new();
                let read = std::fs::File::open(path)
                    .and_then(|file| file.take(4 * MAX_LENGTH as u64).read_to_end(&mut bytes));
                read.map_err(|error| TokenError::Unreadable(name.to_owned(), error))?;
                let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
                Self::new(&text, &format!("the token in {name}_FILE"))
            }
            (Some(_), Some(_)) => Err(TokenError::Both(name.to_owned())),
            (None, None) => Err(TokenError::Missing(name.to_owned())),
        }
    }

    /// The value of the `authorization` header.
    pub fn header(&self) -> String {
        format!("Bearer {}", self.0)
    }
}

impl std::fmt::Debug for Token {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Token(..)")
    }
}

/// A variable that is empty counts as not set.
fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_may_come_from_any_editor() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}secret\r\n").unwrap();
        assert_eq!(
            Token::choose("T", None, Some(file.path().into()))
                .unwrap()
                .header(),
            "Bearer secret"
        );
    }

    #[test]
    fn nothing_that_can_be_printed_holds_the_token() {
        let printed = format!(
            "{:?} {:?}",
            Token::new("secret", "T"),
            Token::new("sec ret", "T").map_err(|error| error.to_string())
        );
        assert_eq!(
            printed,
            r#"Ok(Token(..)) Err("T must be 1 to 1024 printable ASCII characters, without blanks")"#
        );
    }

    #[test]
    fn an_endless_file_is_refused() {
        assert!(matches!(
            Token::choose("T", None, Some("/dev/zero".into())),
            Err(TokenError::Malformed(_))
        ));
    }
}
