//! The programs that an agent offers, by the digest of their contents.

use kfarm_cache::Store;
use kfarm_proto::{Digest, Failure};
use kfarm_toolchain::{Limits, RunError, tool_contents};
use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub struct Tools(Vec<(PathBuf, Digest)>);

impl Tools {
    /// Offers a program, whose path must be absolute.
    pub async fn add(&mut self, program: &Path, store: &Store, limits: Limits) -> Result<(), RunError> {
        if self.digest(program).is_none() {
            let contents = tool_contents(program, limits).await?;
            let files = contents.files.into_iter().map(|file| store.file_digest(file));
            let files = futures::future::try_join_all(files).await?;
            let digest = Digest::of_all(files.iter().chain([&Digest::of(&contents.script_version)]));
            self.0.push((program.to_owned(), digest));
        }
        Ok(())
    }

    /// The digest under which actions ask for the program.
    pub fn digest(&self, program: &Path) -> Option<Digest> {
        self.0.iter().find(|(path, _)| path == program).map(|(_, digest)| digest.clone())
    }

    pub(crate) fn find(&self, name: &str, wanted: Option<&Digest>) -> Result<&Path, Failure> {
        let found = self.0.iter().find(|(_, digest)| Some(digest) == wanted);
        found.map(|(path, _)| &**path).ok_or_else(|| Failure::invalid(format!("the agent lacks the action's {name}")))
    }
}
