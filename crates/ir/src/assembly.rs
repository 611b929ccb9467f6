//! Finds assembly that makes the backend read a file, which the module's text then does not cover.

/// Whether the module's assembly has an `.incbin` or `.include` directive.
pub fn assembly_reads_files(module: &str) -> bool {
    memchr::memmem::find_iter(module.as_bytes(), " asm ")
        .any(|at| may_include_a_file(module[at..].lines().next().unwrap_or_default().as_bytes()))
}

/// Whether text that may be assembly has one of those directives. The assembler takes them in any
/// case.
pub fn may_include_a_file(text: &[u8]) -> bool {
    memchr::memchr_iter(b'.', text).any(|dot| {
        [&b".incbin"[..], b".include"].iter().any(|word| {
            let is_word = text
                .get(dot..dot + word.len())
                .is_some_and(|found| found.eq_ignore_ascii_case(word));
            is_word
                && !text
                    .get(dot + word.len())
                    .is_some_and(|next| next.is_ascii_alphanumeric() || b"_(".contains(next))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directive_counts_in_any_case_and_before_any_blank() {
        let texts = [
            ".INCBIN \"a\"",
            ".Include\t\"a\"",
            ".include\\\"a",
            "set.includes(x)",
            "list.include(x)",
        ];
        assert_eq!(
            texts.map(|text| may_include_a_file(text.as_bytes())),
            [true, true, true, false, false]
        );
    }
}
