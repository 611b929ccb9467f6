//! `PATH` and its kin differ between logins. They count only by what they lead to, and the folders in which they
//! led to nothing are no part of a snapshot.

use crate::files::{bytes_of, path_of, proof};
use crate::look::{Look, Who};
use crate::places::LOADER_CACHE;
use crate::start::Start;
use bstr::ByteSlice;
use kfarm_proto::{Digest, SearchFact, SearchResult};
use rustix::fs::Access;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub(crate) const PROGRAMS: &str = "PATH";
pub(crate) const LIBRARIES: &str = "LD_LIBRARY_PATH";

/// GCC's driver looks through this for these names, in a command that does not link.
pub(crate) const OF_THE_DRIVER: &str = "LIBRARY_PATH";
const DRIVERS_FILES: [&str; 2] = ["specs", "finclude"];

/// The loader and GCC also look into such folders of each one that they are given, and into a target's.
const VARIANTS: &str =
    "glibc-hwcaps tls haswell xeon_phi avx512_1 x86_64 aarch64 atomics 32 64 x32";
const SIBLINGS: [&str; 4] = ["../lib", "../lib32", "../lib64", "../libx32"];

fn listed_in(variable: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(variable);
    value
        .iter()
        .flat_map(std::env::split_paths)
        .map(|folder| Path::new(".").join(folder))
        .collect()
}

/// The folders and the file that a search starts from.
fn roots(through: &str) -> Vec<PathBuf> {
    let mut roots = listed_in(through);
    match through {
        LOADER_CACHE => roots = vec![through.into()],
        OF_THE_DRIVER => roots.extend(
            listed_in(through)
                .iter()
                .flat_map(|root| SIBLINGS.map(|other| root.join(other))),
        ),
        _ => {}
    }
    roots
}

fn variants_in(root: &Path) -> Vec<PathBuf> {
    let is_variant = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        (entry.depth() != 1
            || name.contains("-linux")
            || VARIANTS.split(' ').any(|known| known == name))
            && entry.path().is_dir()
    };
    let entries = walkdir::WalkDir::new(root)
        .max_depth(3)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_variant);
    entries
        .flatten()
        .filter(|entry| entry.depth() > 0)
        .map(walkdir::DirEntry::into_path)
        .collect()
}

/// It is 0 if a root may change and keep its times.
fn stamp(roots: &[PathBuf], start: Option<Start>) -> u64 {
    let mut state = Vec::new();
    for root in roots {
        let stamp = match root.metadata() {
            Ok(found) => proof(&found).filter(|_| start.is_none_or(|start| start.is_after(&found))),
            Err(_) => Some(0),
        };
        let Some(stamp) = stamp else { return 0 };
        state.extend([root.as_os_str().as_encoded_bytes(), &stamp.to_le_bytes()].concat());
    }
    Digest::of(&state)
        .hash
        .first_chunk()
        .map_or(0, |first| u64::from_le_bytes(*first) | 1)
}

/// The cache ends in the libraries' paths, each with a zero byte after it.
fn in_loader_cache(cache: &[u8], name: &Path) -> Vec<PathBuf> {
    let end = [b"/", name.as_os_str().as_encoded_bytes(), b"\0"].concat();
    let folders = cache
        .find_iter(&end)
        .filter_map(|at| cache[..at].rsplit(|&byte| byte == 0).next());
    folders.map(|folder| path_of(folder).join(name)).collect()
}

/// What the first root that has the name has under it. Each root is a list of folders.
fn in_folders(through: &str, roots: &[Vec<PathBuf>], name: &Path) -> Vec<PathBuf> {
    let counts = |path: &PathBuf| {
        through != PROGRAMS || path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
    };
    let in_root = |folders: &Vec<PathBuf>| {
        let paths = folders
            .iter()
            .map(|folder| folder.join(name))
            .filter(|path| path.exists());
        Vec::from_iter(paths.filter(counts).flat_map(|path| path.canonicalize()))
    };
    roots
        .iter()
        .map(in_root)
        .find(|found| !found.is_empty())
        .unwrap_or_default()
}

/// What a search finds now. It gets a stamp only with a `start`.
pub(crate) fn search<'a>(
    through: &str,
    names: impl IntoIterator<Item = &'a Path>,
    start: Option<Start>,
) -> SearchFact {
    let roots = roots(through);
    let mut stamp = start.map_or(0, |start| stamp(&roots, Some(start)));
    let cache = (through == LOADER_CACHE).then(|| std::fs::read(through).unwrap_or_default());
    let mut folders = Vec::new();
    for root in roots {
        let variants = if through == PROGRAMS {
            Vec::new()
        } else {
            variants_in(&root)
        };
        if !variants.is_empty() {
            stamp = 0;
        }
        folders.push([variants, vec![root]].concat());
    }
    let result = |name: &Path| {
        let found = match &cache {
            Some(cache) => in_loader_cache(cache, name),
            None => in_folders(through, &folders, name),
        };
        SearchResult {
            name: bytes_of(name),
            found: Vec::from_iter(found.iter().map(bytes_of)).join(&0).into(),
        }
    };
    SearchFact {
        variable: through.to_owned(),
        stamp,
        results: names.into_iter().map(result).collect(),
    }
}

pub(crate) fn repeat(then: &SearchFact, start: Option<Start>) -> SearchFact {
    search(
        &then.variable,
        then.results.iter().map(|result| path_of(&result.name)),
        start,
    )
}

pub(crate) fn change(then: &SearchFact) -> Option<String> {
    if then.stamp != 0 && stamp(&roots(&then.variable), None) == then.stamp {
        return None;
    }
    let now = repeat(then, None);
    let (result, _) = then
        .results
        .iter()
        .zip(&now.results)
        .find(|(then, now)| then != now)?;
    Some(format!(
        "{} leads to another {}",
        then.variable,
        path_of(&result.name).display()
    ))
}

/// Returns `None` if the variable leads GCC's driver to anything, and so counts by its value.
pub(crate) fn of_the_driver(start: Start) -> Option<SearchFact> {
    let fact = search(OF_THE_DRIVER, DRIVERS_FILES.map(Path::new), Some(start));
    fact.results
        .iter()
        .all(|result| result.found.is_empty())
        .then_some(fact)
}

pub(crate) fn of_programs_and_libraries(
    looks: &[(PathBuf, Look)],
    start: Start,
) -> Vec<SearchFact> {
    let path = listed_in(PROGRAMS);
    let mut programs = BTreeSet::new();
    let mut libraries = BTreeSet::new();
    for (file, look) in looks {
        let name = file.file_name().map(Path::new);
        let folder = Path::new(".").join(file.parent().unwrap_or(file));
        if look.is_library {
            libraries.extend(name);
        } else if look.opened_by == Who::Nobody
            && !look.found.as_ref().is_some_and(|found| found.is_dir())
            && path.contains(&folder)
        {
            programs.extend(name);
        }
    }
    [
        (PROGRAMS, &programs),
        (LIBRARIES, &libraries),
        (LOADER_CACHE, &libraries),
    ]
    .map(|(through, names)| search(through, names.iter().copied(), Some(start)))
    .into()
}

/// Takes out the looks that the searches answer for. `texts` are the words and the other values that the tools were
/// given. A folder that those name, or that is the system's, may have been looked into for another reason.
pub(crate) fn take_covered(
    looks: &mut Vec<(PathBuf, Look)>,
    searches: &[SearchFact],
    texts: &[&OsStr],
) -> Vec<(PathBuf, Look)> {
    let is_private = |root: &PathBuf| {
        let has_input = |(path, look): &(PathBuf, Look)| {
            look.found.as_ref().is_some_and(|found| found.is_file()) && path.starts_with(root)
        };
        let text = root.components().as_path().as_os_str().as_encoded_bytes();
        root.is_absolute()
            && !["/usr", "/bin", "/sbin", "/lib", "/lib64"]
                .iter()
                .any(|system| root.starts_with(system))
            && !texts
                .iter()
                .any(|word| word.as_encoded_bytes().contains_str(text))
            && !looks.iter().any(has_input)
    };
    let mut private = Vec::new();
    for fact in searches {
        private.extend(
            listed_in(&fact.variable)
                .into_iter()
                .filter(is_private)
                .map(|root| (&*fact.variable, root)),
        );
    }
    let is_covered = |(path, look): &mut (PathBuf, Look)| {
        let is_drivers = look.looked_by == Who::Driver && look.opened_by == Who::Nobody;
        // GCC's driver also lists the folders that a linker would get, and asks about each as `FOLDER/.`.
        let is_gccs = path.as_os_str().as_encoded_bytes().ends_with(b"/.")
            || look.found.is_none() && DRIVERS_FILES.iter().any(|name| path.ends_with(name));
        private.iter().any(|(through, root)| match *through {
            LIBRARIES => look.looked_by == Who::Loader && path.starts_with(root),
            PROGRAMS => is_drivers && look.found.is_none() && path.parent() == Some(root),
            _ => is_drivers && is_gccs && path.starts_with(root),
        })
    };
    looks.extract_if(.., is_covered).collect()
}
