//! Tells whether a source has anything for a device, so that its device frontend need not run.

use bstr::ByteSlice;
use kfarm_target::Target;
use memchr::memmem;

/// A guess from a file's own text, to spare the preprocessor where it would find something. Code
/// that tests for the GPU may have warnings or errors that only the device frontend gives.
pub(crate) fn looks_like_device_code(text: &[u8]) -> bool {
    let of_targets = Target::descriptions().flat_map(|target| target.source_signs);
    ["omp target", "declare target"]
        .iter()
        .chain(of_targets)
        .any(|sign| text.contains_str(sign))
}

/// What follows each `#pragma` on its line.
fn pragmas(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    memmem::find_iter(text, "#pragma").map(|at| {
        let rest = &text[at + "#pragma".len()..];
        rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())].trim_ascii()
    })
}

/// Whether a device pass of this text could emit anything.
pub(crate) fn has_device_directive(text: &[u8]) -> bool {
    let has_pragma = pragmas(text).any(|line| {
        line.contains_str("omp") && (line.contains_str("target") || line.contains_str("requires"))
    });
    // An attribute, as in `[[omp::decl(declare target)]]`, may span lines, so any from that
    // namespace counts.
    has_pragma || text.find_iter("omp").any(|start| is_namespace(text, start))
}

/// Whether the `omp` at `start` is the namespace `omp::` or `__omp__::`.
fn is_namespace(text: &[u8], start: usize) -> bool {
    let ends_a_word = text[..start].last().is_some_and(u8::is_ascii_alphanumeric);
    let rest = &text[start + "omp".len()..];
    !ends_a_word
        && rest
            .strip_prefix(b"__")
            .unwrap_or(rest)
            .trim_ascii_start()
            .starts_with(b":")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_device_directive_counts() {
        let device = [
            "#pragma omp begin declare  target",
            "#pragma omp metadirective otherwise(target)",
            "#pragma omp requires unified_shared_memory",
            "[[omp\n::decl(declare target)]] int x;",
            "[[using __omp__ : directive(\ntarget)]];",
        ];
        for text in device {
            assert!(has_device_directive(text.as_bytes()), "{text}");
        }
        let host = b"#pragma omp parallel\nint target = a ? comp : requires;";
        assert!(!has_device_directive(host));
    }
}
