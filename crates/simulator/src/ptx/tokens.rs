//! Cuts PTX into words, strings and single signs.

use super::syntax::Number;
use crate::{Error, Result};

pub struct Tokens<'a> {
    text: &'a str,
    /// Where the next token starts.
    position: usize,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$%.".contains(&byte)
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Self { text, position: 0 };
        tokens.skip_blanks_and_comments();
        tokens
    }

    fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    fn skip_past(&mut self, end: &str) {
        self.position += self
            .rest()
            .find(end)
            .map_or(self.rest().len(), |at| at + end.len());
    }

    fn skip_blanks_and_comments(&mut self) {
        loop {
            self.position = self.text.len() - self.rest().trim_ascii_start().len();
            if self.rest().starts_with("//") {
                self.skip_past("\n");
            } else if self.rest().starts_with("/*") {
                self.skip_past("*/");
            } else {
                return;
            }
        }
    }

    /// For directives such as `.loc`, which end with their line.
    pub fn skip_line(&mut self) {
        self.skip_past("\n");
        self.skip_blanks_and_comments();
    }

    /// Empty at the end of the text.
    pub fn peek(&self) -> &'a str {
        let rest = self.rest();
        if let Some(string) = rest.strip_prefix('"') {
            return &rest[..string.find('"').map_or(rest.len(), |end| end + 2)];
        }
        let mut length = 0;
        loop {
            length += rest[length..]
                .bytes()
                .take_while(|&byte| is_word_byte(byte))
                .count();
            // As in `ld.shared::cta.u32`.
            if length == 0 || !rest[length..].starts_with("::") {
                break;
            }
            length += 2;
        }
        if length == 0 {
            length = rest.chars().next().map_or(0, char::len_utf8);
        }
        &rest[..length]
    }

    pub fn take(&mut self) -> Result<&'a str> {
        let token = self.peek();
        if token.is_empty() {
            return Err(self.unexpected("more text"));
        }
        self.position += token.len();
        self.skip_blanks_and_comments();
        Ok(token)
    }

    /// Takes the next token only if it is this one.
    pub fn accept(&mut self, token: &str) -> bool {
        self.peek() == token && self.take().is_ok()
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.accept(token) {
            Ok(())
        } else {
            Err(self.unexpected(&format!("`{token}`")))
        }
    }

    pub fn skip_through(&mut self, token: &str) -> Result<()> {
        while self.take()? != token {}
        Ok(())
    }

    /// Items with commas between them, up to and including `end`.
    pub fn list<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.accept(end) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn is_at_number(&self) -> bool {
        self.rest()
            .starts_with(|first: char| first == '-' || first.is_ascii_digit())
    }

    pub fn number(&mut self) -> Result<Number> {
        let is_negative = self.accept("-");
        let number = parse_number(self.peek()).ok_or_else(|| self.unexpected("a number"))?;
        self.take()?;
        Ok(match number {
            _ if !is_negative => number,
            Number::Integer(value) => Number::Integer(value.wrapping_neg()),
            Number::Single(bits) => Number::Single(bits ^ (1 << 31)),
            Number::Double(value) => Number::Double(-value),
        })
    }

    pub fn integer(&mut self) -> Result<u64> {
        match self.number()? {
            Number::Integer(value) => Ok(value),
            _ => Err(self.unexpected("an integer")),
        }
    }

    /// `+8`, `+-8` or `-8` after a name, or else 0.
    pub fn offset(&mut self) -> Result<i64> {
        if self.accept("+") || self.peek() == "-" {
            Ok(self.integer()? as i64)
        } else {
            Ok(0)
        }
    }

    pub fn unexpected(&self, wanted: &str) -> Error {
        let line = self.text[..self.position].matches('\n').count() + 1;
        format!(
            "line {line} of the PTX has `{}` where {wanted} should be",
            self.peek()
        )
        .into()
    }
}

fn parse_number(word: &str) -> Option<Number> {
    let word = word.trim_end_matches('U');
    let (prefix, digits) = word.split_at_checked(2).unwrap_or((word, ""));
    Some(match prefix {
        "0f" | "0F" => Number::Single(u32::from_str_radix(digits, 16).ok()?),
        "0d" | "0D" => Number::Double(f64::from_bits(u64::from_str_radix(digits, 16).ok()?)),
        "0x" | "0X" => Number::Integer(u64::from_str_radix(digits, 16).ok()?),
        "0b" | "0B" => Number::Integer(u64::from_str_radix(digits, 2).ok()?),
        _ if word.contains('.') => Number::Double(word.parse().ok()?),
        _ if word.starts_with('0') => Number::Integer(u64::from_str_radix(word, 8).ok()?),
        _ => Number::Integer(word.parse().ok()?),
    })
}
