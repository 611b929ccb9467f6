//! Tells a file that the build has yet to generate from one that is simply missing.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Component, Path, PathBuf};

/// What stands before and after the name, where clang or GCC cannot find a file.
const COMPLAINTS: [(&str, &str); 6] = [
    ("error: '", "' file not found"),
    ("error: no such file or directory: '", "'"),
    ("error: PCH file '", "' not found"),
    ("error: module file '", "' not found"),
    ("error: unable to read PCH file ", ": 'No such file"),
    ("error: ", ": No such file or directory"),
];

/// The file that the diagnostics say is missing.
pub(crate) fn missing_file(diagnostics: &str) -> Option<&str> {
    let mut lines = diagnostics
        .lines()
        .filter(|line| !line.starts_with([' ', '\t']) && !line.starts_with("kfarm:"));
    let name = lines.find_map(|line| {
        COMPLAINTS
            .iter()
            .find_map(|(before, after)| Some(line.split_once(before)?.1.split_once(after)?.0))
    });
    name.map(|name| name.trim_start_matches('@'))
}

/// The targets of one line of a ninja file or a makefile.
fn targets(line: &str, is_ninja: bool) -> Vec<String> {
    let rule = if is_ninja {
        line.strip_prefix("build ")
    } else {
        Some(line).filter(|line| !line.starts_with(['\t', '#']))
    };
    let rule = rule
        .unwrap_or_default()
        .replace("$ ", "\0")
        .replace("\\ ", "\0")
        .replace("${cmake_ninja_workdir}", "");
    let Some((named, rest)) = rule.split_once(':') else {
        return Vec::new();
    };
    // Ninja's phony rules make no file, and `:=` is an assignment of make's.
    if rest.starts_with(if is_ninja { " phony" } else { "=" }) {
        return Vec::new();
    }
    named
        .split_whitespace()
        .filter(|target| !target.ends_with(".o"))
        .map(|target| target.replace('\0', " "))
        .collect()
}

/// The files that the rules in a folder make.
fn products(folder: &Path) -> Vec<PathBuf> {
    let of_cmake = std::fs::read_dir(folder.join("CMakeFiles"))
        .into_iter()
        .flatten()
        .flatten();
    let listed = std::fs::read_to_string(folder.join("CMakeFiles/TargetDirectories.txt"))
        .unwrap_or_default();
    let of_cmake = of_cmake
        .map(|entry| entry.path())
        .chain(listed.lines().map(PathBuf::from));
    let files =
        ["build.ninja", "GNUmakefile", "Makefile", "makefile"].map(|name| folder.join(name));
    let mut found = Vec::new();
    for path in files
        .into_iter()
        .chain(of_cmake.map(|target| target.join("build.make")))
    {
        let lines = File::open(&path)
            .into_iter()
            .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
        let is_ninja = path.ends_with("build.ninja");
        found.extend(
            lines
                .flat_map(|line| targets(&String::from_utf8_lossy(&line), is_ninja))
                .map(PathBuf::from),
        );
    }
    found
}

/// Reads each folder's rules once, and only after a file was missed.
#[derive(Default)]
pub(crate) struct Rules(RefCell<HashMap<PathBuf, Vec<PathBuf>>>);

impl Rules {
    /// Whether a rule in `folder` makes a file that `name` may mean, and that is not there.
    pub fn will_make(&self, folder: &Path, name: &str) -> bool {
        let name: PathBuf = Path::new(name)
            .components()
            .filter(|part| !matches!(part, Component::CurDir | Component::ParentDir))
            .collect();
        let mut known = self.0.borrow_mut();
        let products = known
            .entry(folder.to_owned())
            .or_insert_with(|| products(folder));
        products
            .iter()
            .map(|product| folder.join(product))
            .any(|product| product.ends_with(&name) && !product.exists())
    }
}
