//! Decides whether a precompiled header would lose the effect of one of its pragmas.
//!
//! Clang keeps some of the state that pragmas set, and silently drops the rest. So a header may have only
//! pragmas that are known to bear on nothing after its end.

use bstr::ByteSlice;

/// Each of these starts a pragma that belongs to one statement or one declaration, or that sets only how
/// messages are given.
const CONFINED: [&str; 16] = [
    "vector",
    "ivdep",
    "once",
    "message",
    "GCC system_header",
    "GCC diagnostic",
    "GCC warning",
    "GCC unroll",
    "GCC ivdep",
    "clang system_header",
    "clang diagnostic",
    "clang loop",
    "unroll",
    "nounroll",
    "region",
    "endregion",
];

/// The same for the word after `omp`.
const CONFINED_DIRECTIVES: &str = "allocate atomic barrier cancel cancellation critical declare distribute \
    flush for loop masked master metadirective ordered parallel scan section sections simd single target task \
    taskgroup taskloop taskwait taskyield teams threadprivate tile unroll";

/// Pragmas that hold from the first of a pair to the second.
const PAIRS: [(&str, &str); 8] = [
    (
        "clang force_cuda_host_device begin",
        "clang force_cuda_host_device end",
    ),
    ("GCC visibility push", "GCC visibility pop"),
    ("pack push", "pack pop"),
    ("clang attribute push", "clang attribute pop"),
    ("omp begin declare target", "omp end declare target"),
    ("omp begin declare variant", "omp end declare variant"),
    ("omp begin assumes", "omp end assumes"),
    ("float_control precise on push", "float_control pop"),
];

/// A pragma's words and numbers, each with a blank after it.
fn words(pragma: &str) -> String {
    let parts = pragma.split(|sign: char| !sign.is_alphanumeric() && sign != '_');
    let words: String = parts
        .filter(|word| !word.is_empty())
        .flat_map(|word| [word, " "])
        .collect();
    if words == "omp declare target " {
        return "omp begin declare target ".to_owned();
    }
    words
}

fn starts(words: &str, start: &str) -> bool {
    words
        .strip_prefix(start)
        .is_some_and(|rest| rest.starts_with(' '))
}

/// The first pragma in preprocessed text that may still be in force at its end.
pub(crate) fn first_lasting(text: &[u8]) -> Option<String> {
    let mut open: Vec<(&str, String)> = Vec::new();
    for line in text.lines() {
        let Some(pragma) = line.trim_ascii_start().strip_prefix(b"#pragma") else {
            continue;
        };
        let pragma = pragma.to_str_lossy().trim().to_owned();
        let words = words(&pragma);
        let is_directive = |name| starts(&words, &format!("omp {name}"));
        if let Some((_, end)) = PAIRS.iter().find(|(begin, _)| starts(&words, begin)) {
            open.push((end, pragma));
        } else if let Some(at) = open.iter().rposition(|(end, _)| starts(&words, end)) {
            open.remove(at);
        } else if !CONFINED.iter().any(|start| starts(&words, start))
            && !CONFINED_DIRECTIVES.split(' ').any(is_directive)
        {
            return Some(pragma);
        }
    }
    open.into_iter().next().map(|(_, pragma)| pragma)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_pragmas_that_have_ended_are_safe() {
        let lasting = |pragmas: &str| {
            let text: String = pragmas
                .split(';')
                .map(|pragma| format!(" #pragma {pragma}\n"))
                .collect();
            first_lasting(text.as_bytes())
        };
        let safe = "omp declare target;GCC visibility push(default);omp parallel for;pack (push, 1);pack(pop);\
            GCC visibility pop;omp declare target link(x);omp end declare target";
        assert_eq!(lasting(safe), None);
        for pragma in [
            "clang fp eval_method(double)",
            "STDC FP_CONTRACT OFF",
            "omp declare target",
            "omp requires unified_shared_memory",
            "omp targets",
            "pack(1)",
            "pack(pop)",
            "weak f",
            "never_seen",
        ] {
            assert_eq!(
                lasting(&format!("{safe};{pragma}")).as_deref(),
                Some(pragma)
            );
        }
    }
}
