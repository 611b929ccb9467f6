//! The programs that an agent offers, by role and by the digest of their contents.

use crate::compilers::{Compiler, Part};
use futures::future::try_join_all;
use kfarm_cache::DiskCache;
use kfarm_inputs::{FileStamp, file_digest};
use kfarm_process::{Limits, tool_contents};
use kfarm_proto::{Digest, Failure, Toolchain};
use kfarm_target::Role;
use kfarm_telemetry::OrLog;
use std::path::{Path, PathBuf};
use tracing::debug;

#[derive(Debug)]
pub struct Tool {
    pub role: Role,
    pub program: PathBuf,
    pub digest: Digest,
    /// A line of `--version`, for people. A launcher's own agent leaves it empty.
    pub version: String,
    /// The files and folders that the tool is known to need.
    pub(crate) files: Vec<PathBuf>,
    /// A script may need anything, so Landlock cannot confine it.
    pub(crate) is_script: bool,
    /// The files that the digest covers, as they were before they were read.
    stamps: Vec<(PathBuf, Option<FileStamp>)>,
}

#[derive(Debug, Default)]
pub struct Tools {
    for_clang: Vec<Tool>,
    pub compilers: Vec<Compiler>,
}

/// The program of this role's name that belongs to a clang, if it is installed.
pub fn tool_beside(clang: &Path, role: &Role) -> Option<PathBuf> {
    let real = fs_err::canonicalize(clang).or_log("cannot look for clang's tools")?;
    Some(real.with_file_name(role.name())).filter(|tool| tool.is_file())
}

impl Tool {
    async fn identify(
        role: Role,
        program: &Path,
        cache: Option<&DiskCache>,
        limits: Limits,
    ) -> Result<Self, Failure> {
        let contents = tool_contents(program, limits).await?;
        let stamps = contents
            .files
            .iter()
            .map(|file| (file.clone(), FileStamp::at(file)))
            .collect();
        let digests = try_join_all(contents.files.iter().map(|file| file_digest(cache, file)))
            .await
            .map_err(|error| {
                Failure::environment(format!("{} could not be read: {error}", program.display()))
            })?;
        let script_state = Digest::of(contents.script_state.as_deref().unwrap_or_default());
        let digest = Digest::of_all(digests.iter().chain([&script_state]));
        debug!(
            "{role} is {}, with the digest {}",
            program.display(),
            digest.short()
        );

        let mut files = [contents.files, contents.libraries].concat();
        if let Some(prefix) = program.parent().and_then(Path::parent) {
            files.extend(["lib", "lib64", "include"].map(|folder| prefix.join(folder)));
        }
        Ok(Self {
            role,
            program: program.to_owned(),
            digest,
            version: String::new(),
            files,
            is_script: contents.script_state.is_some(),
            stamps,
        })
    }
}

impl Tools {
    /// Offers a program, whose path must be absolute. `cache` remembers the digests of large files.
    pub async fn add(
        &mut self,
        role: Role,
        program: &Path,
        cache: Option<&DiskCache>,
        limits: Limits,
    ) -> Result<&mut Tool, Failure> {
        let position = self
            .for_clang
            .iter()
            .position(|tool| tool.program == program)
            .unwrap_or(self.for_clang.len());
        if position == self.for_clang.len() {
            self.for_clang
                .push(Tool::identify(role, program, cache, limits).await?);
        }
        Ok(&mut self.for_clang[position])
    }

    pub fn all(&self) -> &[Tool] {
        &self.for_clang
    }

    /// The digest under which actions ask for the program.
    pub fn digest(&self, program: &Path) -> Option<Digest> {
        self.for_clang
            .iter()
            .find(|tool| tool.program == program)
            .map(|tool| tool.digest.clone())
    }

    /// The tool that an action asks for in this role.
    pub(crate) fn find(&self, role: &Role, toolchain: &Toolchain) -> Result<&Tool, Failure> {
        let wanted = toolchain.tool(role);
        let found = self
            .for_clang
            .iter()
            .find(|tool| Some(&tool.digest) == wanted);
        found.ok_or_else(|| Failure::invalid(format!("the agent lacks the action's {role}")))
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> {
        self.compilers.iter().flat_map(|compiler| &compiler.parts)
    }

    pub(crate) fn find_part(&self, wanted: Option<&kfarm_proto::Tool>) -> Result<&Part, Failure> {
        let found = self
            .parts()
            .find(|part| wanted.is_some_and(|wanted| wanted.digest == part.tool.digest));
        found.ok_or_else(|| Failure::invalid("the agent lacks one of the action's programs"))
    }

    /// The files that the digests cover, or `None` if one tool is a script, which may start any
    /// other.
    pub fn files(&self) -> Option<Vec<PathBuf>> {
        if self.for_clang.iter().any(|tool| tool.is_script) {
            return None;
        }
        Some(
            self.for_clang
                .iter()
                .flat_map(|tool| &tool.stamps)
                .map(|(path, _)| path.clone())
                .collect(),
        )
    }

    /// A file that was replaced since it was hashed. Its results would be stored under the old
    /// digest.
    pub fn changed(&self) -> Option<&Path> {
        let of_parts = self.parts().flat_map(|part| &part.stamps);
        let mut stamps = self
            .for_clang
            .iter()
            .flat_map(|tool| &tool.stamps)
            .chain(of_parts);
        stamps
            .find(|(path, then)| FileStamp::at(path) != *then)
            .map(|(path, _)| path.as_path())
    }
}
