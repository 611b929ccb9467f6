//! How much text a pass has parsed for its includes, going by its `-dependency-dot` graph.

use crate::leading::Prefix;
use crate::source::Source;
use bstr::ByteSlice;
use kfarm_compiler::clang::flags::{Inputs, project_folders};
use kfarm_compiler::depfile::graph_paths;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

#[derive(Default)]
struct File<'a> {
    paths: Vec<PathBuf>,
    includes: Vec<&'a [u8]>,
    is_included: bool,
    /// Files come in the order in which they were first included.
    line: usize,
}

struct Graph<'a> {
    /// Those that are not counted yet.
    files: HashMap<&'a [u8], File<'a>>,
    bytes: u64,
}

impl<'a> Graph<'a> {
    fn parse(text: &'a [u8]) -> Self {
        let mut files: HashMap<_, File> = HashMap::new();
        for (number, line) in text.lines().enumerate() {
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
                [node, b"[", _] => {
                    let file = files.entry(node).or_default();
                    (file.paths, file.line) = (graph_paths(line), number);
                }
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

/// Each of the system's headers that a file of the project includes, with the bytes that it was the first to bring.
pub fn system_headers(graph: &[u8], source: &Source) -> Vec<(PathBuf, u64)> {
    let mut folders = Inputs::of(&source.passes[..1]).folders;
    let own = project_folders(&source.passes[0]).concat();
    folders.retain(|folder| !own.contains(folder));
    let name_of = |file: &File| {
        let names = file.paths.iter().flat_map(|path| {
            folders
                .iter()
                .filter_map(|folder| path.strip_prefix(folder).ok())
        });
        names
            .min_by_key(|name| name.as_os_str().len())
            .map(Path::to_owned)
    };
    let mut graph = Graph::parse(graph);
    let of_project = graph.files.values().filter(|file| name_of(file).is_none());
    let included = of_project
        .flat_map(|file| &file.includes)
        .map(|node| &graph.files[node]);
    let headers =
        BTreeMap::from_iter(included.filter_map(|file| Some((file.line, name_of(file)?))));
    let mut sizes = Vec::new();
    for (line, name) in headers {
        graph.count(|file| file.line == line);
        sizes.push((name, std::mem::take(&mut graph.bytes)));
    }
    sizes
}
