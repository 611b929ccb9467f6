//! Finds the part of a preprocessed source that is for a device, so that its device frontend need
//! not read the rest.

use bstr::ByteSlice;
use kfarm_target::Target;
use memchr::memmem;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Pragmas that change no code but the statement after them.
const LOCAL_PRAGMAS: [&str; 10] = [
    "GCC diagnostic",
    "clang diagnostic",
    "GCC system_header",
    "GCC unroll",
    "GCC ivdep",
    "clang loop",
    "unroll",
    "nounroll",
    "once",
    "omp ",
];

/// Pragmas that apply to all that follows, each with the one that ends it.
const SCOPES: [[&str; 2]; 2] = [
    ["omp begin ", "omp end "],
    ["GCC visibility push", "GCC visibility pop"],
];

/// Clang's header with complex arithmetic for the device. All that it declares there, it defines
/// and emits.
const COMPLEX: &[u8] = b"/__clang_cuda_complex_builtins.h";

/// Where the preprocessor comes back from a forced header.
const AFTER_FORCED: &str = " \"<built-in>\" 2\n";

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
fn has_device_directive(text: &[u8]) -> bool {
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

fn count_pragmas(text: &[u8], start: &str) -> usize {
    pragmas(text)
        .filter(|line| line.starts_with_str(start))
        .count()
}

/// Whether what follows the text is compiled as it would be without it, as far as pragmas go.
fn leaves_no_pragma_in_force(text: &[u8]) -> bool {
    let known = LOCAL_PRAGMAS.iter().chain(SCOPES.as_flattened());
    pragmas(text).all(|line| known.clone().any(|start| line.starts_with_str(start)))
        && SCOPES
            .iter()
            .all(|[open, close]| count_pragmas(text, open) == count_pragmas(text, close))
}

/// A stretch of the preprocessor's output that comes from one file. It starts with a line marker.
struct Stretch<'a> {
    start: usize,
    text: &'a [u8],
    file: &'a [u8],
}

impl Stretch<'_> {
    /// Whether the file is one of clang's own headers.
    fn is_clangs(&self, resources: &[&PathBuf]) -> bool {
        resources.iter().any(|own| {
            self.file
                .starts_with(own.join("include/").as_os_str().as_bytes())
        })
    }
}

fn stretches(text: &[u8]) -> Vec<Stretch<'_>> {
    let markers = [0]
        .into_iter()
        .chain(memmem::find_iter(text, "\n# ").map(|at| at + 1));
    let mut found: Vec<Stretch> = Vec::new();
    for start in markers {
        let line = text[start..]
            .split(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        let file = line.split(|&byte| byte == b'"').nth(1).unwrap_or_default();
        match found.last_mut() {
            Some(last) if last.file == file => continue,
            Some(last) => last.text = &text[last.start..start],
            None => {}
        }
        found.push(Stretch {
            start,
            text: &text[start..],
            file,
        });
    }
    found
}

/// A short source whose device module is that of a long one.
#[derive(Debug, Default)]
pub(crate) struct StandIn<'a> {
    pub text: Vec<u8>,
    /// All of the long source that is not from clang's own headers. It may redeclare nothing in the
    /// module.
    foreign: Vec<&'a [u8]>,
}

impl<'a> StandIn<'a> {
    /// The stand-in is empty for a source with no device directive. If the only ones came with
    /// `<complex>`, it is the forced headers and the header that has them. `resources` are clang's
    /// own folders.
    pub fn of(preprocessed: &'a [u8], resources: &[&PathBuf]) -> Option<Self> {
        if !has_device_directive(preprocessed) {
            return Some(Self::default());
        }

        let all = stretches(preprocessed);
        let header = all.iter().find(|at| has_device_directive(at.text));
        let header = header.filter(|at| at.is_clangs(resources) && at.file.ends_with(COMPLEX))?;
        let before = &preprocessed[..header.start];
        let after = &preprocessed[header.start + header.text.len()..];
        let marker = memmem::rfind(before, AFTER_FORCED.as_bytes())?;
        let (forced, between) = before.split_at(memchr::memrchr(b'\n', &before[..marker])? + 1);
        // `assumes` applies to the whole source, to what came before it too.
        let assumes =
            count_pragmas(between, "omp assumes") + count_pragmas(after, "omp assumes") > 0;
        if assumes
            || has_device_directive(before)
            || has_device_directive(after)
            || !leaves_no_pragma_in_force(between)
        {
            return None;
        }
        Some(Self {
            // The first line names the source, and would keep sources from sharing a module.
            text: [
                forced
                    .splitn(2, |&byte| byte == b'\n')
                    .nth(1)
                    .unwrap_or_default(),
                header.text,
            ]
            .concat(),
            foreign: all
                .iter()
                .filter(|at| !at.is_clangs(resources))
                .map(|at| at.text)
                .collect(),
        })
    }

    /// Whether the long source leaves these symbols of the module as they are. An overload could
    /// change what a C++ name stands for, and cannot be looked for.
    pub fn holds_for(&self, symbols: &[String]) -> bool {
        !symbols.iter().any(|name| {
            name.starts_with("_Z") || self.foreign.iter().any(|text| text.contains_str(name))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const FORCED: &str = "# 1 \"/clang/include/forced.h\" 1\nint libdevice();\n";
    const HEADER: &str = "# 1 \"/clang/include/__clang_cuda_complex_builtins.h\" 1\n#pragma omp declare target\n\
        # 9 \"/clang/include/__clang_cuda_complex_builtins.h\"\nint multiply();\n#pragma omp end declare target\n";

    fn source(before: &str, after: &str) -> String {
        format!(
            "# 1 \"a.c\"\n{FORCED}# 2 \"<built-in>\" 2\n# 1 \"a.c\" 2\n{before}\n{HEADER}# 2 \"a.c\" 2\n{after}\n"
        )
    }

    fn stand_in(text: &str) -> Option<StandIn<'_>> {
        StandIn::of(text.as_bytes(), &[&"/clang".into()])
    }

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
            assert!(
                [text, &source(text, ""), &source("", text)]
                    .iter()
                    .all(|text| stand_in(text).is_none()),
                "{text}"
            );
        }
        assert_eq!(
            stand_in("#pragma omp parallel\nint target = a ? comp : requires;")
                .unwrap()
                .text,
            b""
        );
    }

    #[test]
    fn clangs_header_stands_in_only_where_the_source_cannot_change_its_code() {
        let closed =
            "#pragma GCC visibility push(default)\n#pragma omp simd\n#pragma GCC visibility pop";
        let text = source(closed, "#pragma STDC FP_CONTRACT OFF\nint divide();");
        let found = stand_in(&text).unwrap();
        assert_eq!(found.text, [FORCED, HEADER].concat().as_bytes());
        let holds = |name: &str| found.holds_for(&[name.to_owned()]);
        assert_eq!(
            ["multiply", "libdevice", "divide", "_Z1fv"].map(holds),
            [true, true, false, false]
        );

        for open in [
            "STDC FP_CONTRACT OFF",
            "GCC visibility push(default)",
            "omp begin assumes",
            "omp assumes",
        ] {
            assert!(
                stand_in(&source(&format!("#pragma {open}"), "")).is_none(),
                "{open}"
            );
        }
        assert!(stand_in(&source("", "#pragma omp assumes no_openmp")).is_none());
        for (own, other) in [("include/__", "included/__"), ("complex_builtins", "other")] {
            assert!(
                stand_in(&source("", "").replace(own, other)).is_none(),
                "{other}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn stretches_cover_any_text(text in "(\n# 1 \"[ab]\"|\n# |\"|\n|x){0,12}") {
            let parts: Vec<&[u8]> = stretches(text.as_bytes()).iter().map(|at| at.text).collect();
            prop_assert_eq!(parts.concat(), text.as_bytes());
        }
    }
}
