//! The objects with device code among a link's inputs.

use super::arguments::Arguments;
use kfarm_image::{Contents, Entry, Image, Models};
use kfarm_telemetry::OrLog;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub struct Input {
    pub file: PathBuf,
    /// The object's name in an archive, from which the link may not take it.
    pub member: Option<String>,
    pub images: Vec<Image>,
    /// The kernels and variables that the host code registers.
    pub entries: Vec<Entry>,
    /// The host code is bitcode, so `images` and `entries` are not known.
    pub is_bitcode: bool,
}

impl Input {
    pub fn title(&self, base: &Path) -> String {
        let file = self.file.strip_prefix(base).unwrap_or(&self.file).display();
        self.member
            .as_ref()
            .map_or(file.to_string(), |member| format!("{file}({member})"))
    }
}

fn contents(path: &Path, models: Models) -> io::Result<Vec<Contents>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    kfarm_image::contents(File::open(path)?, models).map_err(io::Error::other)
}

/// The objects with device code in an object, an archive or a program.
pub fn read(file: &Path, models: Models) -> io::Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for found in contents(file, models)? {
        let (name, inner) = match found {
            Contents::Elsewhere(name) => (
                Some(name.clone()),
                contents(&file.with_file_name("").join(name), models)?,
            ),
            here => (None, vec![here]),
        };
        for found in inner {
            let (member, images, entries, is_bitcode) = match found {
                Contents::Object {
                    member,
                    images,
                    entries,
                } => (member, images, entries, false),
                _ => (None, Vec::new(), Vec::new(), true),
            };
            inputs.push(Input {
                file: file.to_owned(),
                member: name.clone().or(member),
                images,
                entries,
                is_bitcode,
            });
        }
    }
    Ok(inputs)
}

pub(super) fn is_shared_library(file: &Path) -> bool {
    let mut header = Vec::new();
    let read = file.is_file()
        && File::open(file)
            .and_then(|file| file.take(64).read_to_end(&mut header))
            .is_ok();
    read && kfarm_image::is_shared_library(&header)
}

/// Finds the inputs as clang-linker-wrapper does, which takes no device code from a shared library.
pub(super) fn of_link(arguments: &Arguments) -> Vec<Input> {
    of_files(&arguments.files())
}

pub(super) fn of_files(files: &[PathBuf]) -> Vec<Input> {
    let files = files.iter().filter(|file| !is_shared_library(file));
    files
        .flat_map(|file| {
            read(file, Models::OfTheWrapper)
                .or_log(&format!(
                    "not looking for device code in {}",
                    file.display()
                ))
                .unwrap_or_default()
        })
        .collect()
}
