//! A span's place in a trace, as W3C Trace Context spells it.

use kfarm_proto::Span;
use std::fmt;

/// The variable that passes a context to a child. The gRPC header has the same name in lower case.
pub const TRACEPARENT: &str = "TRACEPARENT";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Context {
    pub trace: String,
    pub span: String,
    pub is_sampled: bool,
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_zero(id: &str) -> bool {
    id.bytes().all(|byte| byte == b'0')
}

/// Whether a text can be the id of a span or a build, and so a file's name.
pub fn is_id(text: &str) -> bool {
    is_hex(text, 16)
}

/// A random id. It is seeded by the kernel, since a build's launchers can agree in the clock.
pub fn new_id() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}", RandomState::new().hash_one(0).max(1))
}

impl Context {
    /// Returns `None` for a malformed context, which the standard says to ignore.
    pub fn parse(text: &str) -> Option<Self> {
        let parts: Vec<&str> = text.trim().split('-').collect();
        let (&[version, trace, span, flags], more) = parts.split_first_chunk()?;
        let is_known =
            is_hex(version, 2) && version != "ff" && (version != "00" || more.is_empty());
        let is_well_formed = is_hex(trace, 32) && is_id(span) && is_hex(flags, 2);
        if !is_known || !is_well_formed || is_zero(trace) || is_zero(span) {
            return None;
        }
        Some(Self {
            trace: trace.to_owned(),
            span: span.to_owned(),
            is_sampled: u8::from_str_radix(flags, 16).ok()? & 1 == 1,
        })
    }

    pub fn inherited() -> Option<Self> {
        Self::parse(&std::env::var(TRACEPARENT).ok()?)
    }

    pub fn of(span: &Span) -> Self {
        Self {
            trace: span.trace.clone(),
            span: span.id.clone(),
            is_sampled: true,
        }
    }
}

impl fmt::Display for Context {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "00-{}-{}-0{}",
            self.trace,
            self.span,
            u8::from(self.is_sampled)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_a_whole_one_is_read(text in "00-[1-9a-f]{32}-[1-9a-f]{16}-0[01]", at in 0..55usize, stray in "[G/é]") {
            prop_assert_eq!(Context::parse(&text).unwrap().to_string(), text.clone());
            for broken in [format!("{}{stray}{}", &text[..at], &text[at + 1..]), text[..at].to_owned(), text + "-0"] {
                prop_assert_eq!(Context::parse(&broken), None);
            }
        }
    }
}
