//! Reads and writes a span's attributes.

use crate::Span;

impl Span {
    pub const WORKER: &str = "worker";

    pub fn set(&mut self, key: &str, text: impl std::fmt::Display) -> &mut Self {
        self.texts.insert(key.to_owned(), text.to_string());
        self
    }

    pub fn count(&mut self, key: &str, number: impl Into<f64>) -> &mut Self {
        self.numbers.insert(key.to_owned(), number.into());
        self
    }

    /// Empty if it has none.
    pub fn text(&self, key: &str) -> &str {
        self.texts.get(key).map_or("", String::as_str)
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        self.numbers.get(key).copied()
    }

    /// Whether the span is work that holds a slot, and so names a worker.
    pub fn is_work(&self) -> bool {
        !self.text(Self::WORKER).is_empty()
    }

    pub fn seconds(&self) -> f64 {
        self.end.saturating_sub(self.start) as f64 / 1e6
    }
}
