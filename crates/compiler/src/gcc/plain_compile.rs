//! Reads `gcc -###`, to find the compiles whose object follows from their preprocessed text.

use crate::comments;
use crate::flags::{Meaning, Reader, starts_with_any};
use bstr::ByteSlice;
use kfarm_process::{Invocation, joined};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// These flags of `cc1` and `as` are followed by a value.
const VALUE_FLAGS: &str = "-D -U -I -isystem -iquote -idirafter -imultiarch -imultilib -iprefix -isysroot \
    -include -imacros -MD -MMD -MF -MT -MQ -dumpbase -dumpbase-ext -dumpdir -auxbase-strip --param -o";

/// A flag that starts in one of these ways makes a tool read and write no other file.
const PLAIN_FLAGS: &str = "-quiet -D -U -I -MP -O -W -w -m -g -std= -ansi -pedantic -nostdinc --param= \
    --64 --32 --gdwarf -EL";

/// The same for the flags that start with `-f` or `-fno-`.
const PLAIN_FEATURES: &str = "PIC pic PIE pie openmp exceptions rtti fast-math finite-math math-errno \
    unsafe-math associative-math reciprocal-math signed- unsigned- trapping-math fp-contract cx- \
    unroll- tree- inline strict- visibility omit-frame-pointer asynchronous-unwind unwind-tables \
    stack-protector stack-clash cf-protection function-sections data-sections common builtin wrapv \
    permissive message-length diagnostics-color max-errors debug-prefix-map macro-prefix-map \
    file-prefix-map working-directory preprocessed openacc align- loop- ipa- coroutines concepts template- constexpr- \
    semantic-interposition plt rounding-math signaling-nans aligned-new sized-deallocation threadsafe-statics \
    diagnostics-show-option sanitize";

/// Preprocessed text that has one of these is not all that the compiler would read. In C++ the
/// last two define macros only under `-E`.
const INCOMPLETE_TEXT: [&str; 3] = [
    "#pragma GCC pch_preprocess",
    "#pragma GCC target",
    "#pragma GCC optimize",
];

/// One run of `cc1` or `cc1plus`, and one of `as`, with flags that name no other file.
#[derive(Debug, PartialEq, Eq)]
pub struct PlainCompile {
    pub tools: [PathBuf; 2],
    /// The words of both jobs, without the temporary file between them.
    pub words: Vec<String>,
    /// Any depfile, and then the object.
    pub outputs: Vec<PathBuf>,
}

fn is_plain(flag: &str) -> bool {
    match flag.strip_prefix("-f") {
        Some(feature) => starts_with_any(feature.trim_start_matches("no-"), PLAIN_FEATURES),
        None => starts_with_any(flag, PLAIN_FLAGS) && flag != "-gsplit-dwarf",
    }
}

fn has_plain_flags(job: &[String]) -> bool {
    let mut words = job.iter();
    while let Some(word) = words.next() {
        if VALUE_FLAGS.split(' ').any(|flag| flag == word) {
            words.next();
        } else if word.starts_with('@') || word.starts_with('-') && !is_plain(word) {
            return false;
        }
    }
    true
}

/// Whether a run of `cc1` with these words is known to take nothing from the wording of comments.
pub fn overlooks_comments(job: &[OsString]) -> bool {
    let words = job.iter().map(|word| word.to_string_lossy().into_owned());
    let words = Vec::from_iter(words.filter(|word| word != "-E"));
    has_plain_flags(&words) && !words.iter().any(comments::are_heeded_under)
}

fn last_value<'a>(job: &'a [String], flags: &[&str]) -> Option<&'a String> {
    job.windows(2)
        .rfind(|pair| flags.contains(&pair[0].as_str()))
        .map(|pair| &pair[1])
}

impl PlainCompile {
    /// Returns `None` for any other kind of compile.
    pub fn of_listing(listing: &str) -> Option<Self> {
        let jobs: Vec<Vec<String>> = listing
            .lines()
            .filter(|line| line.starts_with(' '))
            .map(|line| shlex::split(line.trim_end_matches(" |")))
            .collect::<Option<_>>()?;
        let [compiler, assembler] = &jobs[..] else {
            return None;
        };
        let tools = [compiler.first()?, assembler.first()?].map(PathBuf::from);
        let is_c = tools[0].ends_with("cc1") || tools[0].ends_with("cc1plus");
        if !is_c || !has_plain_flags(compiler) || !has_plain_flags(assembler) {
            return None;
        }

        let depfile = last_value(compiler, &["-MD", "-MMD", "-MF"]);
        let object = last_value(assembler, &["-o"])?;
        let temporary = last_value(compiler, &["-o"])?;
        Some(Self {
            tools,
            outputs: depfile
                .into_iter()
                .chain([object])
                .map(Into::into)
                .collect(),
            words: jobs
                .iter()
                .flatten()
                .filter(|word| *word != temporary)
                .cloned()
                .collect(),
        })
    }

    /// The command that writes to these files in place of its outputs.
    pub fn privately(&self, compile: &Invocation, files: &[PathBuf]) -> Invocation {
        let mut private = without_object(compile);
        if let [depfile, _] = files {
            private.args.extend(["-MF".into(), depfile.into()]);
            if !Reader::Driver
                .read(&compile.args)
                .iter()
                .any(|flag| flag.is(Meaning::Target))
            {
                private
                    .args
                    .extend(["-MQ".into(), self.outputs[1].clone().into()]);
            }
        }
        private
            .args
            .extend(files.last().map(|object| joined("-o", object)));
        private
    }

    /// The command that prints the text which `compile` would compile. Its depfile, if it makes
    /// one, goes to `spare`.
    pub fn preprocessor(&self, compile: &Invocation, spare: &Path) -> Invocation {
        let mut command = without_object(compile);
        command
            .args
            .extend(["-E", "-fpch-preprocess"].map(OsString::from));
        if self.outputs.len() > 1 {
            command.args.extend(["-MF".into(), spare.into()]);
        }
        command
    }
}

fn without_object(compile: &Invocation) -> Invocation {
    let others = Reader::Driver
        .read(&compile.args)
        .into_iter()
        .filter(|flag| !flag.is(Meaning::Object));
    Invocation {
        program: compile.program.clone(),
        args: others.flat_map(|flag| flag.words).collect(),
    }
}

/// The headers in preprocessed text, from line markers such as `# 1 "a.h" 1 3`. Returns `None` if
/// the compiler may read more.
pub fn headers_in(text: &[u8]) -> Option<Vec<PathBuf>> {
    if INCOMPLETE_TEXT.iter().any(|sign| text.contains_str(sign)) {
        return None;
    }
    let mut headers = Vec::new();
    for line in text.lines() {
        if let Some((name, flags)) = line
            .strip_prefix(b"# 1 \"")
            .and_then(|marker| marker.rsplit_once_str("\""))
            && flags.starts_with(b" 1")
        {
            if name.contains(&b'\\') {
                return None;
            }
            headers.push(name.to_path().ok()?.to_owned());
        }
    }
    headers.sort();
    headers.dedup();
    Some(headers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn listing(flag: &str) -> String {
        format!(
            "Target: x\n /lib/cc1 -MD a.d -MF \"b c.d\" a.c {flag} -o /t/1.s\n as --64 -o a.o /t/1.s\n"
        )
    }

    #[test]
    fn only_flags_that_name_no_file_are_plain() {
        let compile = PlainCompile::of_listing(&listing("-O2 -fno-rtti -D -fplugin")).unwrap();
        assert_eq!(compile.outputs, ["b c.d", "a.o"].map(PathBuf::from));
        assert!(!compile.words.contains(&"/t/1.s".to_owned()));
        for flag in ["-fplugin=p", "-fprofile-use", "-gsplit-dwarf", "@file"] {
            assert_eq!(PlainCompile::of_listing(&listing(flag)), None, "{flag}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn each_header_that_is_entered_is_found(names in prop::collection::btree_set("[a-z é#1]{1,6}", 0..5)) {
            let text: String = names.iter().map(|name| format!("# 1 \"{name}\" 1 3\nint a;\n# 1 \"a.c\" 2\n")).collect();
            prop_assert_eq!(headers_in(text.as_bytes()).unwrap(), Vec::from_iter(names.iter().map(PathBuf::from)));
        }
    }
}
