//! Finds the sources, the include paths and the outputs among the words of a command. GCC, clang,
//! flang and nvcc all spell these alike.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const SOURCE_EXTENSIONS: &str = "c C cc CC cp cpp CPP cxx CXX c++ C++ i ii m mm h H hh hpp hxx cu hip s S sx \
    f for ftn fpp f77 f90 f95 f03 f08 f18 F FOR FTN FPP F77 F90 F95 F03 F08 F18 cuf CUF";

/// These flags take a folder, in the same word or in the next.
const FOLDER_FLAGS: [&str; 5] = ["-I", "-isystem=", "-isystem", "-iquote", "-idirafter"];

const FILE_FLAGS: [&str; 2] = ["-include", "-imacros"];

/// These flags name an output or its folder, in the same word or in the next.
const OUTPUT_FLAGS: [(&str, PathKind); 6] = [
    ("-J", PathKind::Modules),
    ("-module-dir", PathKind::Modules),
    ("-o", PathKind::Object),
    ("-MF", PathKind::Depfile),
    ("-MT", PathKind::Target),
    ("-MQ", PathKind::Target),
];

/// The word after one of these flags is no source, whatever its name.
const VALUE_FLAGS: &str = "-x -D -U -MJ -Xclang -Xlinker -Xassembler -Xpreprocessor -Xcompiler \
    -Xptxas -Xcuda-ptxas -mllvm -dumpbase -dumpbase-ext -aux-info -include-pch --options-file -ccbin --config";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PathKind {
    Source,
    /// A header that is included before the source.
    Forced,
    Folder,
    /// The folder into which Fortran modules are written, and in which they are looked for.
    Modules,
    Object,
    Depfile,
    /// The target of the depfile's rule.
    Target,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PathWord<'a> {
    pub position: usize,
    /// The part of the word before the path, as `-I`.
    pub flag: &'static str,
    pub path: &'a Path,
    pub kind: PathKind,
}

impl PathKind {
    pub fn is_input(self) -> bool {
        matches!(
            self,
            Self::Source | Self::Forced | Self::Folder | Self::Modules
        )
    }
}

fn is_among(list: &str, word: &OsStr) -> bool {
    list.split(' ').any(|known| word == known)
}

pub(crate) fn path_words<W: AsRef<OsStr>>(words: &[W]) -> Vec<PathWord<'_>> {
    let mut found = Vec::new();
    let mut has_language = false;
    let mut words = words.iter().map(AsRef::as_ref).enumerate();
    while let Some((position, word)) = words.next() {
        let bytes = word.as_bytes();
        has_language |= bytes.starts_with(b"-x");
        let folder_flags = FOLDER_FLAGS.map(|flag| (flag, PathKind::Folder));
        let mut flags = folder_flags.into_iter().chain(OUTPUT_FLAGS);
        let mut known = flags.find(|(flag, _)| bytes.starts_with(flag.as_bytes()));
        if let Some(flag) = FILE_FLAGS.into_iter().find(|flag| word == *flag) {
            known = Some((flag, PathKind::Forced));
        }

        if let Some((flag, kind)) = known {
            if word != flag {
                let path = OsStr::from_bytes(&bytes[flag.len()..]).as_ref();
                found.push(PathWord {
                    position,
                    flag,
                    path,
                    kind,
                });
            } else if let Some((position, path)) = words.next() {
                found.push(PathWord {
                    position,
                    flag: "",
                    path: path.as_ref(),
                    kind,
                });
            }
        } else if is_among(VALUE_FLAGS, word) {
            words.next();
        } else if !bytes.starts_with(b"-") && is_source(word.as_ref(), has_language) {
            found.push(PathWord {
                position,
                flag: "",
                path: word.as_ref(),
                kind: PathKind::Source,
            });
        }
    }
    found
}

/// After `-x`, a file of any name is a source.
fn is_source(path: &Path, has_language: bool) -> bool {
    path.extension()
        .is_some_and(|end| is_among(SOURCE_EXTENSIONS, end))
        || has_language && path.metadata().is_ok_and(|found| !found.is_dir())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_flags_value_is_no_source() {
        let words: Vec<&str> =
            "-I a.c -Ib -isystem=c -include d.c -MT e.c -DF=f.c -o g.s h.F90 i.o"
                .split(' ')
                .collect();
        let found: Vec<_> = path_words(&words)
            .into_iter()
            .map(|word| (word.path.to_str().unwrap(), word.kind))
            .collect();
        use PathKind::*;
        assert_eq!(
            found,
            [
                ("a.c", Folder),
                ("b", Folder),
                ("c", Folder),
                ("d.c", Forced),
                ("e.c", Target),
                ("g.s", Object),
                ("h.F90", Source)
            ]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn each_path_is_the_end_of_its_word(words in prop::collection::vec("(-I|-isystem=?|-include|-o|-J|)(é|a\\.c|/b|)", 0..8)) {
            for word in path_words(&words) {
                prop_assert_eq!(&words[word.position], &format!("{}{}", word.flag, word.path.display()));
            }
        }
    }
}
