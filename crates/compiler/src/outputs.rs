//! The files that a compile writes.

use crate::depfile::DepfileRequest;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub enum OutputFile {
    Depfile(DepfileRequest),
    /// The `.dwo` file of `-gsplit-dwarf`.
    SplitDebug(PathBuf),
    Object(PathBuf),
}

/// A compile's outputs, in the order in which they are written. The object is last, since a build
/// tool that finds it trusts the others.
#[derive(Clone, Debug)]
pub struct Outputs(Vec<OutputFile>);

impl OutputFile {
    pub fn path(&self) -> &Path {
        match self {
            Self::Depfile(request) => &request.path,
            Self::SplitDebug(path) | Self::Object(path) => path,
        }
    }
}

impl Outputs {
    pub fn new(object: PathBuf, others: impl IntoIterator<Item = OutputFile>) -> Self {
        Self(
            others
                .into_iter()
                .chain([OutputFile::Object(object)])
                .collect(),
        )
    }

    pub fn files(&self) -> &[OutputFile] {
        &self.0
    }

    pub fn object(&self) -> &Path {
        self.0[self.0.len() - 1].path()
    }

    pub fn split_debug(&self) -> Option<&Path> {
        self.0
            .iter()
            .find(|file| matches!(file, OutputFile::SplitDebug(_)))
            .map(OutputFile::path)
    }

    pub fn depfile(&self) -> Option<&DepfileRequest> {
        self.0.iter().find_map(|file| match file {
            OutputFile::Depfile(request) => Some(request),
            _ => None,
        })
    }
}
