//! How much text a pass has parsed for each of its leading includes, going by its `-dependency-dot` graph.

use crate::leading::Prefix;
use bstr::ByteSlice;
use kfarm_compiler::depfile::graph_paths;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

#[derive(Default)]
struct File<'a> {
    paths: Vec<PathBuf>,
    includes: Vec<&'a [u8]>,
    is_included: bool,
}

struct Graph<'a> {
    /// Those that are not counted yet.
    files: HashMap<&'a [u8], File<'a>>,
    bytes: u64,
}

impl<'a> Graph<'a> {
    fn parse(text: &'a [u8]) -> Self {
        let mut files: HashMap<_, File> = HashMap::new();
        for line in text.lines() {
            match Vec::from_iter(
                line.trim_end_with(|sign| sign == ';')
                    .fields_with(char::is_whitespace)
                    .take(3),
            )[..]
            {
                [from, b"->", to] => {
                    files.entry(from).or_default().includes.push(to);
                    files.entry(to).or_default().is_included = true;
                }
                [node, b"[", _] => files.entry(node).or_default().paths = graph_paths(line),
                _ => {}
            }
        }
        Self { files, bytes: 0 }
    }

    /// Counts the files that are meant, and all that they include.
    fn count(&mut self, is_meant: impl Fn(&File) -> bool) {
        let mut unread = Vec::from_iter(
            self.files
                .iter()
                .filter(|(_, file)| is_meant(file))
                .map(|(node, _)| *node),
        );
        while let Some(node) = unread.pop() {
            if let Some(file) = self.files.remove(node) {
                self.bytes += file
                    .paths
                    .iter()
                    .find_map(|path| path.metadata().ok())
                    .map_or(0, |file| file.len());
                unread.extend(file.includes);
            }
        }
    }
}

/// The bytes for each prefix. They are estimates, since a header is known only by the end of its path.
pub fn text_sizes(graph: &[u8], source: &Path, prefixes: &[Prefix]) -> Vec<u64> {
    let is_named = |file: &File, name: &Path| file.paths.iter().any(|path| path.ends_with(name));
    let source: PathBuf = source
        .components()
        .filter(|part| part.as_os_str() != ".")
        .collect();
    let mut graph = Graph::parse(graph);
    // What the flags include has no includer.
    graph.count(|file| !file.is_included && !is_named(file, &source));
    let mut sizes = Vec::new();
    for prefix in prefixes {
        graph.count(|file| {
            prefix
                .names
                .last()
                .is_some_and(|name| is_named(file, name.as_ref()))
        });
        sizes.push(graph.bytes);
    }
    sizes
}
