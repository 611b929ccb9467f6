//! Finds how much of a source's preprocessed text each header brings in.
//!
//! Each byte counts for one header: the outermost system header around it, or else the header that
//! the source itself includes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Header {
    /// As `target_precompile_headers` takes it: `<vector>`, or a path.
    pub name: String,
    pub is_system: bool,
}

#[derive(Debug, Default)]
pub(super) struct Weights {
    pub bytes: u64,
    pub headers: BTreeMap<Header, u64>,
}

/// A file that the preprocessor is in.
enum Inside {
    Source,
    /// One that the command includes, and that so is precompiled already or clang's own.
    Forced,
    Header(Header),
}

/// Reads a line such as `# 1 "a.h" 1 3` into its path and its flags.
fn marker(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("# ")?
        .split_once(" \"")?
        .1
        .rsplit_once('"')
}

impl Weights {
    /// `text` is what `clang -E -dI` prints in `folder`.
    pub fn of(text: &str, folder: &Path) -> Self {
        let mut weights = Self::default();
        let mut files = vec![Inside::Source];
        let mut written = "";
        for line in text.lines() {
            let outer = files.last().unwrap_or(&Inside::Source);
            if let Some(rest) = line.strip_prefix("#include ") {
                written = rest.trim_end_matches(" /* clang -E -dI */");
            } else if let Some((path, flags)) = marker(line) {
                if flags.starts_with(" 1") {
                    let is_system = flags.contains(" 3");
                    let name = if is_system && written.starts_with('<') {
                        written.to_owned()
                    } else {
                        let path: PathBuf = folder.join(path).components().collect();
                        path.display().to_string()
                    };
                    files.push(match outer {
                        Inside::Forced => Inside::Forced,
                        _ if path.starts_with('<') => Inside::Forced,
                        Inside::Header(outer) if outer.is_system || !is_system => {
                            Inside::Header(outer.clone())
                        }
                        _ => Inside::Header(Header { name, is_system }),
                    });
                } else if flags.starts_with(" 2") {
                    files.pop();
                }
            } else {
                let bytes = line.trim().len() as u64;
                match outer {
                    Inside::Forced => continue,
                    Inside::Source => {}
                    Inside::Header(header) => match weights.headers.get_mut(header) {
                        Some(sum) => *sum += bytes,
                        None => weights.headers.extend([(header.clone(), bytes)]),
                    },
                }
                weights.bytes += bytes;
            }
        }
        weights
    }
}
