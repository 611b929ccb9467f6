//! Reads what `clang -###` prints: the jobs that the driver would run, and its own diagnostics.

use crate::diagnostics::{self, Severity};

use kfarm_process::Invocation;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

#[derive(Debug, Default)]
pub struct Listing {
    pub jobs: Vec<Invocation>,
    /// The driver's warnings and errors, as printed.
    pub diagnostics: Vec<u8>,
    /// The driver lists its jobs even after an error.
    pub has_error: bool,
}

impl Listing {
    pub fn parse(mut text: &[u8]) -> Self {
        let mut listing = Self::default();

        while let Some(line) = diagnostics::lines(text).next() {
            if let Some((job, rest)) = read_job(text) {
                listing.jobs.push(job);
                text = rest;
                continue;
            }
            if let Some(severity) = diagnostics::severity(&diagnostics::plain(line)) {
                listing.has_error |= severity == Severity::Error;
                listing.diagnostics.extend(line);
            }
            text = &text[line.len()..];
        }
        listing
    }
}

/// A job is a line of words, each quoted and after a blank. A word may hold a line break.
fn read_job(mut text: &[u8]) -> Option<(Invocation, &[u8])> {
    let mut words = Vec::new();
    while let Some(quoted) = text.strip_prefix(b" \"") {
        let mut bytes = quoted.iter();
        let mut word = Vec::new();
        loop {
            match *bytes.next()? {
                b'"' => break,
                b'\\' => word.push(*bytes.next()?),
                byte => word.push(byte),
            }
        }
        words.push(OsString::from_vec(word));
        text = bytes.as_slice();
    }
    let mut words = words.into_iter();
    Some((
        Invocation {
            program: words.next()?.into(),
            args: words.collect(),
        },
        text.strip_prefix(b"\n")?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    #[test]
    fn the_banner_is_dropped_and_diagnostics_are_kept() {
        let text =
            b"clang version 19\nTarget: x\nclang: warning: unused\n (in-process)\n \"cc\" \"-a\"\nclang: error: no\n";
        let listing = Listing::parse(text);
        assert_eq!(
            listing.jobs,
            [Invocation {
                program: "cc".into(),
                args: vec!["-a".into()]
            }]
        );
        assert_eq!(
            listing.diagnostics,
            b"clang: warning: unused\nclang: error: no\n"
        );
        assert!(listing.has_error);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_word_survives_clangs_quoting(words in vec(vec(prop::sample::select(&b"a \"\\$\n\xff:"[..]), 0..8), 0..6)) {
            let mut line = b" \"cc\"".to_vec();
            for word in &words {
                let escape = |&byte: &u8| b"\"\\$".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
                line.extend(b" \"".iter().copied().chain(word.iter().flat_map(escape)).chain([b'"']));
            }
            line.push(b'\n');
            let job = Invocation { program: "cc".into(), args: words.into_iter().map(OsString::from_vec).collect() };
            prop_assert_eq!(Listing::parse(&line.repeat(2)).jobs, [job.clone(), job]);
        }
    }
}
