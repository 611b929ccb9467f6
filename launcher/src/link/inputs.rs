//! The objects with device code among a link's inputs.

use kfarm_image::{Contents, Image};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub(crate) struct Input {
    pub file: PathBuf,
    /// Its name in an archive. The link may leave it out.
    pub member: Option<String>,
    pub images: Vec<Image>,
    /// Its host code is bitcode, so `images` may lack some.
    pub is_bitcode: bool,
}

impl Input {
    pub fn title(&self, base: &Path) -> String {
        let file = self.file.strip_prefix(base).unwrap_or(&self.file).display();
        self.member.as_ref().map_or(file.to_string(), |member| format!("{file}({member})"))
    }
}

pub(crate) fn read(file: &Path) -> io::Result<Vec<Input>> {
    let contents = |path: &Path| match path.metadata()?.is_file() {
        true => kfarm_image::contents(std::fs::File::open(path)?).map_err(io::Error::other),
        false => Err(io::Error::other("not a regular file")),
    };
    let mut inputs = Vec::new();
    for found in contents(file)? {
        let (name, inner) = match found {
            Contents::Elsewhere(name) => (Some(name.clone()), contents(&file.with_file_name("").join(name))?),
            here => (None, vec![here]),
        };
        for found in inner {
            let (member, images, is_bitcode) = match found {
                Contents::Images(member, images) => (member, images, false),
                _ => (None, Vec::new(), true),
            };
            inputs.push(Input { file: file.to_owned(), member: name.clone().or(member), images, is_bitcode });
        }
    }
    Ok(inputs)
}

/// The values of a flag of one letter, joined or not.
pub(super) fn values<'a>(args: &'a [OsString], flag: &'a str) -> impl Iterator<Item = &'a OsStr> {
    args.iter().enumerate().filter_map(move |(at, arg)| match arg.as_bytes().strip_prefix(flag.as_bytes())? {
        b"" => args.get(at + 1).map(OsString::as_os_str),
        joined => Some(OsStr::from_bytes(joined)),
    })
}

pub(super) fn is_shared_library(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.to_string_lossy().split('.').skip(1).any(|part| part == "so"))
}

/// The files that a link names or searches for, each once.
pub(super) fn files(args: &[OsString]) -> Vec<PathBuf> {
    let is_value = |at: usize| {
        at > 0 && ["-o", "-L", "-l", "-dynamic-linker", "-soname", "-plugin"].iter().any(|flag| args[at - 1] == *flag)
    };
    let named = args.iter().enumerate().filter(|(at, arg)| !arg.as_bytes().starts_with(b"-") && !is_value(*at));
    let library = |name: &OsStr| {
        let names = match name.as_bytes().strip_prefix(b":") {
            Some(exact) => vec![exact.to_vec()],
            None => [".so", ".a"].map(|end| [b"lib", name.as_bytes(), end.as_bytes()].concat()).into(),
        };
        let in_folder = |folder: &OsStr| {
            names.iter().map(|name| Path::new(folder).join(OsStr::from_bytes(name))).find(|path| path.exists())
        };
        values(args, "-L").find_map(in_folder)
    };
    let mut files: Vec<PathBuf> =
        named.map(|(_, arg)| arg.into()).chain(values(args, "-l").filter_map(library)).collect();
    let mut seen = std::collections::HashSet::new();
    files.retain(|file| seen.insert(file.clone()));
    files
}

/// As clang-linker-wrapper finds them: it takes no device code from a shared library.
pub(crate) fn of_link(args: &[OsString]) -> Vec<Input> {
    files(args).iter().filter(|file| !is_shared_library(file)).flat_map(|file| read(file).unwrap_or_default()).collect()
}
