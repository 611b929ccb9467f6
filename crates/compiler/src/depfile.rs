//! Reads the lists of files that clang's passes included, and writes one depfile for all of them.

use crate::base::Base;
use bstr::ByteSlice;
use kfarm_proto::Pass;
use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// The target to give each pass, so that its depfile can be read without knowing how the user's are
/// quoted.
pub const PASS_TARGET: &str = "pass";

/// The source of a precompiled header, on which nothing depends.
pub const NO_SOURCE: &str = "/dev/null";

const LINE_WIDTH: usize = 75;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct DepfileRequest {
    /// `-` is standard output.
    pub path: PathBuf,
    /// Already quoted for make.
    pub targets: Vec<OsString>,
    /// Add an empty rule for each header, as `-MP` asks.
    pub phony: bool,
}

/// Each word, with its escapes and with the blank or the line break that ends it.
pub(crate) fn words_with_blanks(depfile: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut escaped = false;
    depfile.split_inclusive(move |&byte| {
        let ends_word = byte == b'\n' || byte == b' ' && !escaped;
        escaped = byte == b'\\' && !escaped;
        ends_word
    })
}

/// The prerequisites in a pass's depfile, with their escapes.
fn prerequisites(depfile: &[u8]) -> impl Iterator<Item = &[u8]> {
    // Clang ends a depfile with a line break, so each word has an end to drop.
    let words = words_with_blanks(depfile).map(|word| &word[..word.len() - 1]);
    words.filter(|word| !matches!(*word, b"" | b"\\")).skip(1)
}

/// The files in the passes' depfiles, one to a line, in order of first mention.
pub fn union<'a>(passes: impl IntoIterator<Item = &'a Pass>) -> Vec<u8> {
    let mut seen = HashSet::new();
    let files = passes
        .into_iter()
        .flat_map(|pass| prerequisites(&pass.depfile));
    Vec::from_iter(files.filter(|file| seen.insert(*file))).join(&b'\n')
}

/// A source as clang lists it. It writes each backslash of a path as a slash.
fn listed(source: &Path) -> Vec<u8> {
    let source = source.strip_prefix(".").unwrap_or(source).as_os_str();
    escaped(OsStr::from_bytes(&source.as_bytes().replace("\\", "/")).as_ref())
}

/// The source, and then the files of some results of `union`, in order of name.
pub fn sorted(source: &Path, lists: &[&[u8]]) -> Vec<u8> {
    let source = listed(source);
    let mut files = BTreeSet::from_iter(lists.iter().flat_map(|list| list.lines()));
    files.retain(|file| *file != source && *file != NO_SOURCE.as_bytes());
    Vec::from_iter([&source[..]].into_iter().chain(files)).join(&b'\n')
}

/// Clang lists a precompiled header's files again, under absolute paths. This leaves those out of `list`.
pub fn without_absolute_twins(
    list: &[u8],
    of_header: &[u8],
    working_folders: &[PathBuf],
) -> Vec<u8> {
    let relative = of_header.lines().filter(|file| !file.starts_with(b"/"));
    let twins: HashSet<Vec<u8>> = relative
        .flat_map(|file| {
            working_folders
                .iter()
                .map(move |folder| [&escaped(folder), file].join(&b'/'))
        })
        .collect();
    Vec::from_iter(list.lines().filter(|file| !twins.contains(*file))).join(&b'\n')
}

/// Whether a compiler's output is a depfile: text whose first line is a rule for make. Flags cannot tell,
/// since each compiler has its own for naming one.
pub fn is_depfile(contents: &[u8]) -> bool {
    let words = words_with_blanks(contents).filter(|word| !matches!(*word, b" " | b"\\\n"));
    let mut line = words.take_while(|word| !word.ends_with(b"\n") && !word.starts_with(b"#"));
    line.any(|word| word.ends_with(b": ")) && !contents.contains(&0) && !contents.contains(&b'\t')
}

/// A path as a depfile spells it.
pub(crate) fn escaped(path: &Path) -> Vec<u8> {
    path.as_os_str()
        .as_bytes()
        .replace(" ", "\\ ")
        .replace("#", "\\#")
        .replace("$", "$$")
}

impl DepfileRequest {
    /// The rule, with its lines broken where clang breaks them.
    fn rule(&self, files: &[&[u8]]) -> Vec<u8> {
        let mut out = Vec::new();
        let mut column = 0;
        for target in &self.targets {
            if column > 0 && column + target.len() + 2 > LINE_WIDTH {
                out.extend(b" \\\n  ");
                column = 2;
            } else if column > 0 {
                out.push(b' ');
                column += 1;
            }
            out.extend(target.as_bytes());
            column += target.len();
        }
        out.push(b':');
        column += 1;
        for file in files {
            if column + file.len() + 3 > LINE_WIDTH {
                out.extend(b" \\\n ");
                column = 2;
            }
            out.push(b' ');
            out.extend(*file);
            column += file.len() + 1;
        }
        out.push(b'\n');
        out
    }

    /// Whether the depfile, or its path, names the base folder.
    pub fn names(&self, base: &Base) -> bool {
        let unescaped = self
            .targets
            .iter()
            .map(|target| target.as_bytes().replace("\\", "").replace("$$", "$"));
        unescaped
            .chain([self.path.as_os_str().as_bytes().into()])
            .any(|path| base.is_named_in(&path))
    }

    /// The depfile for the files that `union` has listed.
    pub fn text(&self, source: &Path, list: &[u8]) -> Vec<u8> {
        let files = Vec::from_iter(
            list.split(|&byte| byte == b'\n')
                .filter(|file| !file.is_empty()),
        );
        let mut out = self.rule(&files);
        if self.phony {
            let source = listed(source);
            out.extend(
                files
                    .iter()
                    .filter(|file| **file != source)
                    .flat_map(|file| [file, &b":\n"[..]].concat()),
            );
        }
        out
    }
}

/// The paths that the files in a `-dependency-dot` graph may have. Its labels drop a leading `/`,
/// so each gives two.
pub fn graph_paths(graph: &[u8]) -> Vec<PathBuf> {
    const LABEL: &[u8] = b"label=\"";
    let mut paths = Vec::new();
    for line in graph.split(|&byte| byte == b'\n') {
        let Some(at) = line.windows(LABEL.len()).position(|part| part == LABEL) else {
            continue;
        };
        let mut bytes = line[at + LABEL.len()..].iter().copied();
        let mut path = vec![b'/'];
        while let Some(byte) = bytes.next().filter(|&byte| byte != b'"') {
            path.extend(if byte == b'\\' {
                bytes.next()
            } else {
                Some(byte)
            });
        }
        paths
            .extend([path[1..].to_vec(), path].map(|path| PathBuf::from(OsString::from_vec(path))));
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn request(phony: bool) -> DepfileRequest {
        DepfileRequest {
            path: "a.d".into(),
            targets: vec!["a.o".into(), "b\\ c".into()],
            phony,
        }
    }

    #[test]
    fn headers_of_every_pass_are_listed_once() {
        let passes = [
            b"pass: a.c my\\ h.h \\\n  both.h\n".to_vec(),
            b"pass: \\\n  a.c gpu.h both.h\n".to_vec(),
        ];
        let passes = passes.map(|depfile| Pass {
            depfile: depfile.into(),
            ..Pass::default()
        });
        let expected = "a.o b\\ c: a.c my\\ h.h both.h gpu.h\nmy\\ h.h:\nboth.h:\ngpu.h:\n";
        assert_eq!(
            String::from_utf8(request(true).text("./a.c".as_ref(), &union(&passes))).unwrap(),
            expected
        );
    }

    #[test]
    fn a_graphs_labels_are_unescaped() {
        let graph = b"digraph \"dependencies\" {\n  header_0 [ shape=\"box\", label=\"usr/a\\{b\\\".h\"];\n}\n";
        assert_eq!(
            graph_paths(graph),
            ["usr/a{b\".h", "/usr/a{b\".h"].map(PathBuf::from)
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn escaped_names_stay_whole(names in prop::collection::vec("[a #$:é]{1,8}", 1..6), wrap: bool) {
            let names: Vec<String> = names.iter().map(|name| String::from_utf8(escaped(name.as_ref())).unwrap()).collect();
            let depfile = format!("{PASS_TARGET}: {}\n", names.join(if wrap { " \\\n  " } else { " " }));
            prop_assert!(prerequisites(depfile.as_bytes()).eq(names.iter().map(String::as_bytes)));

        }
    }
}
