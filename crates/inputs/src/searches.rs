//! `PATH` and its kin differ between logins. They count only by what they lead to, and the folders in which they
//! led to nothing are no part of a snapshot.

use crate::files::{bytes_of, path_of, proof};
use crate::look::{Look, Who};
use crate::places::{self, LOADER_CACHE};
use crate::start::Start;
use bstr::ByteSlice;
use kfarm_proto::{Digest, SearchFact, SearchResult};
use rustix::fs::Access;
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub(crate) const PROGRAMS: &str = "PATH";
pub(crate) const LIBRARIES: &str = "LD_LIBRARY_PATH";

/// GCC's driver looks through this for these names, in a command that does not link.
pub(crate) const OF_THE_DRIVER: &str = "LIBRARY_PATH";
const DRIVERS_FILES: [&str; 2] = ["specs", "finclude"];

/// The loader also looks into such folders of each one that it is given.
const LOADERS_VARIANTS: &str = "glibc-hwcaps tls haswell xeon_phi avx512_1 x86_64 aarch64 atomics";
const DEEPEST_VARIANT: u32 = 4;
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

/// GCC looks into the folders of a target, a release and a word size.
fn is_variant(through: &str, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if through == OF_THE_DRIVER {
        return name.contains("-linux")
            || name == "x32"
            || name.starts_with(|sign: char| sign.is_ascii_digit());
    }
    LOADERS_VARIANTS.split(' ').any(|known| known == name)
        || path.with_file_name("").ends_with("glibc-hwcaps")
}

fn variants_in(through: &str, folder: &Path, depth: u32) -> Vec<PathBuf> {
    if through == PROGRAMS || depth == DEEPEST_VARIANT {
        return Vec::new();
    }
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let may_be_folder = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
    let mut variants = Vec::from_iter(
        may_be_folder
            .map(|entry| entry.path())
            .filter(|path| is_variant(through, path) && path.is_dir()),
    );
    variants.sort();
    let with_own =
        |variant: PathBuf| [variants_in(through, &variant, depth + 1), vec![variant]].concat();
    variants.into_iter().flat_map(with_own).collect()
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
    let cache = (through == LOADER_CACHE).then(|| std::fs::read(through).unwrap_or_default());
    let mut variants = Vec::new();
    let mut folders = Vec::new();
    let mut seen = HashSet::new();
    for root in roots.iter().filter(|root| {
        root.metadata()
            .is_ok_and(|found| seen.insert((found.dev(), found.ino())))
    }) {
        let own = variants_in(through, root, 0);
        variants.extend(own.clone());
        folders.push([own, vec![root.clone()]].concat());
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
        stamp: start.map_or(0, |start| {
            stamp(&[roots, variants.clone()].concat(), Some(start))
        }),
        variants: variants.iter().map(bytes_of).collect(),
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
    let mut folders = roots(&then.variable);
    folders.extend(then.variants.iter().map(|variant| path_of(variant).into()));
    if then.stamp != 0 && stamp(&folders, None) == then.stamp {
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
    looks: &[(PathBuf, Box<Look>)],
    start: Start,
) -> Vec<SearchFact> {
    let path = listed_in(PROGRAMS);
    let mut programs = BTreeSet::new();
    let mut libraries = BTreeSet::new();
    for (file, look) in looks {
        let name = file.file_name().map(Path::new);
        let folder = || Path::new(".").join(file.parent().unwrap_or(file));
        if look.is_library {
            libraries.extend(name);
        } else if look.opened_by == Who::Nobody
            && look.needs_identity
            && !look.found.as_ref().is_some_and(|found| found.is_dir())
            && path.contains(&folder())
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
    looks: &mut Vec<(PathBuf, Box<Look>)>,
    searches: &[SearchFact],
    texts: &[&OsStr],
) -> Vec<(PathBuf, Box<Look>)> {
    let is_private = |root: &PathBuf| {
        let has_input = |(path, look): &(PathBuf, Box<Look>)| {
            look.found.as_ref().is_some_and(|found| found.is_file()) && path.starts_with(root)
        };
        let text = root.components().as_path().as_os_str().as_encoded_bytes();
        places::is_private(root)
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
    let is_covered = |(path, look): &mut (PathBuf, Box<Look>)| {
        let is_drivers = look.looked_by == Who::Driver && look.opened_by == Who::Nobody;
        if !is_drivers && look.looked_by != Who::Loader {
            return false;
        }
        // GCC's driver also lists the folders that a linker would get, and asks about each as `FOLDER/.`.
        let is_gccs = path.as_os_str().as_encoded_bytes().ends_with(b"/.")
            || look.found.is_none() && DRIVERS_FILES.iter().any(|name| path.ends_with(name));
        private.iter().any(|(through, root)| match *through {
            LIBRARIES => look.looked_by == Who::Loader && path.starts_with(root),
            PROGRAMS => {
                is_drivers
                    && look.needs_identity
                    && look.found.is_none()
                    && path.parent() == Some(root)
            }
            _ => is_drivers && is_gccs && path.starts_with(root),
        })
    };
    looks.extract_if(.., is_covered).collect()
}
