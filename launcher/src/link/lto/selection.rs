//! Has clang-linker-wrapper choose the images that go into a link, and keeps a copy of each.
//!
//! Which members of an archive it takes depends on their symbols, and on the release.

use super::refusal::{of_failed, refuse};
use super::targets::{LtoTarget, RUNTIME};
use crate::error::CompileError;
use crate::link::job::LinkJob;
use crate::link::wrapper;
use kfarm_image::Image;
use kfarm_process::joined;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// The wrapper's output in kfarm's runs of it. The files that it makes itself start with this name.
pub(super) const OUTPUT: &str = "kfarm-link";

pub(super) struct Selection {
    folder: TempDir,
    /// What the wrapper and its tools printed.
    pub messages: Vec<u8>,
}

impl Selection {
    /// `flags` keep the wrapper from generating code.
    pub async fn new(job: &LinkJob<'_>, flags: &[&str]) -> Result<Self, CompileError> {
        let mut changed = job.wrapper.clone();
        changed.args.retain(|arg| {
            *arg != joined("-l", RUNTIME) && !arg.as_encoded_bytes().starts_with(b"--linker-path=")
        });
        changed
            .args
            .extend(flags.iter().chain(&["-o", OUTPUT]).map(Into::into));
        let folder = job.session.folder()?;
        let finished = wrapper::run(
            job.session,
            &changed,
            0,
            Some(wrapper::keep_in(folder.path())),
            None,
        )
        .await?;
        if !finished.status.success() {
            return Err(of_failed("the choice of the device code", &finished));
        }
        Ok(Self {
            folder,
            messages: finished.stderr,
        })
    }

    /// The copy of one of the wrapper's temporary files, if the path is one.
    pub fn copy_of(&self, path: &Path) -> Option<PathBuf> {
        Some(self.folder.path().join(path.file_name()?))
            .filter(|copy| copy.exists() && !path.exists())
    }

    /// The chosen images but for those in `taken`, in the order of the link's inputs. They must be
    /// for other targets than those of LTO.
    pub fn other_images(
        &self,
        job: &LinkJob<'_>,
        targets: &BTreeSet<LtoTarget>,
        taken: &BTreeSet<PathBuf>,
    ) -> Result<Vec<Image>, CompileError> {
        let mut counts: HashMap<Vec<u8>, usize> = HashMap::new();
        for entry in fs_err::read_dir(self.folder.path())? {
            let entry = entry?;
            if !taken.contains(&entry.path())
                && !entry.file_name().to_string_lossy().starts_with(OUTPUT)
            {
                let bytes = fs_err::read(entry.path())?;
                *counts.entry(bytes).or_default() += 1;
            }
        }
        let mut images = Vec::new();
        for input in &job.inputs {
            for image in &input.images {
                let Some(count) = counts.remove(&image.bytes) else {
                    continue;
                };
                if targets.iter().any(|lto| image.target() == Some(lto.target)) {
                    let object = input.title(Path::new(""));
                    return Err(refuse(format!(
                        "some device code was compiled without -foffload-lto, as in {object}"
                    )));
                }
                images.extend(std::iter::repeat_n(image.clone(), count));
            }
        }
        if !counts.is_empty() {
            return Err(refuse(
                "objects of host bitcode have device code for a target without LTO, or one that the command does not name",
            ));
        }
        Ok(images)
    }
}
