//! Tells a source that has nothing for a device, so that its device frontend need not run.

use memchr::memmem;

/// A guess from a file's own text, to spare the preprocessor where it would find something. Code that tests for the GPU
/// may have warnings or errors that only the device frontend gives.
pub(super) fn looks_like_device_code(text: &[u8]) -> bool {
    ["omp target", "declare target", "__NVPTX__", "__nvptx"]
        .iter()
        .any(|sign| memmem::find(text, sign.as_bytes()).is_some())
}

/// Whether a device pass of this preprocessed text could emit anything. Clang's own headers count too: `<complex>`
/// defines weak functions for the device, which another file may need.
pub(super) fn has_device_directive(preprocessed: &[u8]) -> bool {
    let has = |text: &[u8], word: &str| memmem::find(text, word.as_bytes()).is_some();
    let line_at = |at: usize| {
        &preprocessed[at..memchr::memchr(b'\n', &preprocessed[at..]).map_or(preprocessed.len(), |end| at + end)]
    };
    let is_for_device = |line: &[u8]| has(line, "omp") && (has(line, "target") || has(line, "requires"));
    // An attribute, as in `[[omp::decl(declare target)]]`, may span lines, so any from that namespace counts.
    let is_namespace = |at: usize| {
        let is_word = preprocessed[..at].last().is_some_and(|byte| byte.is_ascii_alphanumeric());
        let rest = &preprocessed[at + "omp".len()..];
        !is_word && rest.strip_prefix(b"__").unwrap_or(rest).trim_ascii_start().starts_with(b":")
    };
    memmem::find_iter(preprocessed, "#pragma").map(line_at).any(is_for_device)
        || memmem::find_iter(preprocessed, "omp").any(is_namespace)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_of_a_device_directive_counts() {
        let device = [
            "#pragma omp begin declare  target",
            "#pragma omp metadirective otherwise(target)",
            "#pragma omp requires unified_shared_memory",
            "[[omp\n::decl(declare target)]] int x;",
            "[[using __omp__ : directive(\ntarget)]];",
        ];
        device.iter().for_each(|text| assert!(super::has_device_directive(text.as_bytes()), "{text}"));
        assert!(!super::has_device_directive(b"#pragma omp parallel\nint target = a ? comp : requires;"));
    }
}
