//! The programs that an agent offers, by the digest of their contents.

use kfarm_cache::{DiskCache, file_digest};
use kfarm_proto::{Digest, Failure};
use kfarm_toolchain::{Limits, RunError, tool_contents};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolKind {
    Clang,
    Ptxas,
    /// LLVM's optimiser, for device LTO.
    Opt,
}

#[derive(Debug)]
pub struct Tool {
    pub kind: ToolKind,
    pub program: PathBuf,
    pub digest: Digest,
    /// For people. Empty until it is asked for.
    pub version: String,
    /// Its own files and headers. `None` for a script, which may need anything and so cannot be confined.
    pub(crate) files: Option<Vec<PathBuf>>,
    /// The files that the digest covers, as they were before they were read.
    stamps: Vec<(PathBuf, Stamp)>,
}

#[derive(Debug, Default)]
pub struct Tools(Vec<Tool>);

impl Tools {
    /// Offers a program, whose path must be absolute. `cache` remembers the digests of large files.
    pub async fn add(
        &mut self,
        kind: ToolKind,
        program: &Path,
        cache: Option<&DiskCache>,
        limits: Limits,
    ) -> Result<&mut Tool, RunError> {
        if let Some(known) = self.0.iter().position(|tool| tool.program == program) {
            return Ok(&mut self.0[known]);
        }
        let contents = tool_contents(program, limits).await?;
        let stamps = contents.files.iter().map(|file| (file.clone(), stamp(file))).collect();
        let digests = futures::future::try_join_all(contents.files.iter().map(|file| file_digest(cache, file))).await?;
        let script = Digest::of(contents.script_version.as_deref().unwrap_or_default());
        let digest = Digest::of_all(digests.iter().chain([&script]));
        let prefix = program.parent().and_then(Path::parent);
        let beside =
            prefix.into_iter().flat_map(|prefix| ["lib", "lib64", "include"].map(|folder| prefix.join(folder)));
        let files = contents.files.into_iter().chain(contents.libraries).chain(beside).collect();
        let files = contents.script_version.is_none().then_some(files);
        let place = self.0.len();
        self.0.push(Tool { kind, program: program.to_owned(), digest, version: String::new(), files, stamps });
        Ok(&mut self.0[place])
    }

    pub fn all(&self) -> &[Tool] {
        &self.0
    }

    /// The digest under which actions ask for the program.
    pub fn digest(&self, program: &Path) -> Option<Digest> {
        self.0.iter().find(|tool| tool.program == program).map(|tool| tool.digest.clone())
    }

    pub(crate) fn find(&self, name: &str, wanted: Option<&Digest>) -> Result<&Tool, Failure> {
        let found = self.0.iter().find(|tool| Some(&tool.digest) == wanted);
        found.ok_or_else(|| Failure::invalid(format!("the agent lacks the action's {name}")))
    }

    /// Copies of one program are offered once.
    pub(crate) fn offer(&self, kind: ToolKind) -> Vec<kfarm_proto::Tool> {
        let is_first =
            |tool: &&Tool| self.find("", Some(&tool.digest)).is_ok_and(|first| first.program == tool.program);
        let describe =
            |tool: &Tool| kfarm_proto::Tool { digest: Some(tool.digest.clone()), version: tool.version.clone() };
        self.0.iter().filter(|tool| tool.kind == kind).filter(is_first).map(describe).collect()
    }

    /// The files that the digests cover. `None` if one tool is a script, which may start any other.
    pub fn files(&self) -> Option<Vec<PathBuf>> {
        let files = self.0.iter().flat_map(|tool| &tool.stamps).map(|(path, _)| path.clone());
        self.0.iter().all(|tool| tool.files.is_some()).then(|| files.collect())
    }

    /// A tool that was replaced since it was hashed. Its results would be stored under the old digest.
    pub fn changed(&self) -> Option<&Path> {
        let mut stamps = self.0.iter().flat_map(|tool| &tool.stamps);
        stamps.find(|(path, then)| stamp(path) != *then).map(|(path, _)| path.as_path())
    }
}

type Stamp = Option<(u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    std::fs::metadata(path).ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
}
