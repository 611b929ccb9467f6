//! What a step made, by a run or as a hit, and how that reaches the user.

use crate::console::{show_all, show_output};
use crate::outputs;
use crate::self_check::Outputs;
use crate::session::Session;
use crate::stats_delta::StatsDelta;
use kfarm_inputs::{Effects, InputSnapshot, Observed};
use kfarm_process::Spool;
use kfarm_proto::Digest;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

// The names of parts that several kinds of step have.
pub const OBJECT: &str = "object";
pub const SPLIT_DEBUG: &str = "split debug info";
pub const DEPFILE: &str = "depfile";
pub const MESSAGES: &str = "messages";
pub const STANDARD_OUTPUT: &str = "standard output";

#[derive(Default)]
pub struct Made {
    /// A step that has failed is not kept.
    pub(crate) status: u8,
    /// A signal or a limit ended the run, which so says nothing of what it would have made.
    pub(crate) was_cut_short: bool,
    /// The outputs that have no path of their own.
    pub(crate) parts: BTreeMap<String, Spool>,
    /// The files that the tools wrote or removed.
    pub(crate) effects: Effects,
    /// The tools themselves have written those files, and have printed their messages.
    pub(crate) is_delivered: bool,
    pub(crate) snapshot: InputSnapshot,
    /// What a compile adds to the statistics, if it is more than a plain miss.
    pub(crate) delta: Option<StatsDelta>,
    /// The key of the object's `ObjectReport`.
    pub(crate) report: Option<Digest>,
    /// What had to be compiled, in words for `kfarm explain`.
    pub(crate) work: Vec<String>,
    /// For a hit, the time for which tools had worked on it.
    pub(crate) saved: Option<Duration>,
    /// The hit is from a shared store, which is trusted with nothing but the contents of outputs.
    pub(crate) is_shared: bool,
    /// No shared store may get the result, for instance since a part holds the value of a variable.
    pub(crate) is_private: bool,
}

impl From<Observed> for Made {
    fn from(Observed { snapshot, effects }: Observed) -> Self {
        Self {
            snapshot,
            effects,
            ..Self::default()
        }
    }
}

impl Made {
    pub(crate) fn with(mut self, name: &str, part: impl Into<Option<Spool>>) -> Self {
        self.parts
            .extend(part.into().map(|part| (name.to_owned(), part)));
        self
    }

    /// A part that the step did not make is empty.
    pub fn bytes(&self, name: &str) -> io::Result<Vec<u8>> {
        self.parts.get(name).map_or(Ok(Vec::new()), Spool::to_vec)
    }

    /// Those of the files that the tools wrote or removed.
    pub(crate) fn paths(&self) -> Vec<&Path> {
        let written = self.effects.written.iter().map(|file| &file.path);
        written
            .chain(&self.effects.removed)
            .map(AsRef::as_ref)
            .collect()
    }

    pub(super) fn has_printed(&self) -> bool {
        let is_stream =
            |name: &str| name.starts_with(MESSAGES) || name.starts_with(STANDARD_OUTPUT);
        self.parts
            .iter()
            .any(|(name, text)| is_stream(name) && !text.is_empty())
    }

    /// All that the user would get. `object` is the path of that part.
    pub(super) fn outputs(&self, object: Option<&Path>) -> Outputs {
        let mut outputs = Outputs::new();
        for (name, part) in &self.parts {
            let path = object.filter(|_| name == OBJECT).unwrap_or(name.as_ref());
            outputs.insert(path.into(), part.clone());
        }
        let files = self.effects.written.iter();
        outputs.extend(files.map(|file| (file.path.clone(), file.contents.clone())));
        outputs
    }

    pub(crate) fn write_files(&self, session: &Session<'_>) -> io::Result<()> {
        if self.is_delivered || !session.settings.writes_outputs() {
            return Ok(());
        }
        outputs::apply(&self.effects)
    }

    /// Prints the messages and counts the compile. Call this last, since a fallback would do both again.
    pub(crate) fn report(&self, session: &Session<'_>) -> u8 {
        if !self.is_delivered {
            self.parts
                .get(STANDARD_OUTPUT)
                .into_iter()
                .for_each(show_output);
            self.parts.get(MESSAGES).into_iter().for_each(show_all);
        }
        if let Some(delta) = &self.delta {
            session.record(delta);
        }
        self.status
    }
}
