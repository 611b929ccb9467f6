//! What is watched, and where it runs.

use crate::files::{bytes_of, link_at};
use crate::machine::Variables;
use crate::places;
use crate::tree::View;
use kfarm_compiler::Base;
use kfarm_watch::Guide;
use prost::bytes::Bytes;
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// Runs of `clang -cc1`. Their key covers clang and its libraries by contents, wherever those
    /// are installed.
    Frontends,
    /// A compiler's driver, which only lists its jobs.
    Driver,
    /// The user's own command.
    Command,
    /// The programs that a client's driver would start, in a view. Their action names them and their libraries.
    Parts,
}

impl Subject {
    /// Whether the tools compile from start to end, as they would without kfarm.
    pub(crate) fn is_whole_compile(self) -> bool {
        matches!(self, Self::Command | Self::Parts)
    }

    /// Whether the key has the programs and their libraries by contents, so that their paths are no inputs.
    pub(crate) fn has_tools_in_key(self) -> bool {
        matches!(self, Self::Frontends | Self::Parts)
    }
}

/// What tools call a temporary folder whose real path must not reach their outputs.
pub const SCRATCH_STAND_IN: &str = "/kfarm-temporary";

#[derive(Clone, Debug)]
pub struct Scope {
    pub subject: Subject,
    /// The working folder. It may be `.`.
    pub folder: PathBuf,
    /// A folder that holds nothing but the run's own temporary files.
    pub scratch: Option<PathBuf>,
    /// The tools know that folder as `SCRATCH_STAND_IN`.
    pub hides_scratch: bool,
    pub variables: Variables,
    /// Paths in the base folder are recorded as relative ones.
    pub base: Option<Base>,
    /// The result's key covers all that the first program uses of these paths, so only the looks of
    /// other programs are recorded.
    pub in_key: HashSet<OsString>,
    /// The tools see these files in place of this machine's.
    pub view: Option<Arc<View>>,
    /// A preprocessor may open a file this often, and the wording of its comments still need not count. With 0 it
    /// always does. The caller must know that no output holds that wording or a checksum of it.
    pub opens_as_source: u32,
}

impl Scope {
    /// Tools that run in this process's folder, with its variables.
    pub fn new(subject: Subject, scratch: Option<&Path>) -> Self {
        Self {
            subject,
            folder: ".".into(),
            scratch: scratch.map(Path::to_owned),
            hides_scratch: false,
            variables: Variables::Own,
            base: None,
            in_key: HashSet::new(),
            view: None,
            opens_as_source: 0,
        }
    }

    fn in_hidden_scratch(&self, path: &Path) -> Option<PathBuf> {
        let rest = path
            .strip_prefix(SCRATCH_STAND_IN)
            .ok()
            .filter(|rest| self.hides_scratch && !goes_up(rest))?;
        Some(self.scratch.as_ref()?.join(rest))
    }

    /// An agent's own locales and time zones serve its parts. A result holds for a client only if those had no effect,
    /// or are the client's too.
    fn is_agents_own(&self, path: &Path) -> bool {
        self.subject == Subject::Parts
            && !goes_up(path)
            && (places::is_of_a_locale(path) || places::is_of_the_time_zone(path))
    }

    /// The path by which this process reaches one that a tool or a fact names.
    pub(crate) fn reach(&self, path: &Path) -> PathBuf {
        let path = self.folder.join(path);
        match (self.in_hidden_scratch(&path), &self.view) {
            (Some(place), _) => place,
            (None, Some(view)) if !self.is_agents_own(&path) => view.reach(&path),
            _ => path,
        }
    }

    /// Where the link at the path leads for the tools. It is empty if there is no link.
    pub(crate) fn link_at(&self, path: &Path) -> Bytes {
        let in_view = self
            .view
            .as_ref()
            .and_then(|view| view.link_at(&self.folder.join(path)));
        in_view.map_or_else(|| link_at(&self.reach(path)), bytes_of)
    }

    /// Whether the tools get what this machine has at the path.
    pub(crate) fn lets_through(&self, path: &Path) -> bool {
        match self.view {
            Some(_) => View::lets_through(path, self.scratch.as_deref()),
            None => self.in_hidden_scratch(path).is_none(),
        }
    }

    /// Whether a tool has found out where its view really is.
    pub(crate) fn is_behind_view(&self, path: &Path) -> bool {
        self.view
            .as_ref()
            .is_some_and(|view| path.starts_with(view.root()))
    }

    pub(crate) fn is_temporary(&self, path: &Path) -> bool {
        self.scratch
            .as_ref()
            .is_some_and(|scratch| path.starts_with(scratch))
            || self.in_hidden_scratch(path).is_some()
    }
}

fn goes_up(path: &Path) -> bool {
    path.iter().any(|name| name == "..")
}

impl Guide for Scope {
    fn place_of(&self, path: &Path) -> Option<PathBuf> {
        (!path.as_os_str().is_empty() && !self.lets_through(path)).then(|| self.reach(path))
    }

    fn program_for(&self, path: &Path) -> Option<PathBuf> {
        let view = self.view.as_ref()?;
        view.helpers
            .get(&view.real_path(&self.folder.join(path)))
            .cloned()
    }

    fn text_of(&self, link: &Path, target: &Path) -> Option<PathBuf> {
        let hidden = self.scratch.as_ref().filter(|_| self.hides_scratch);
        if let Some(rest) = hidden.and_then(|scratch| target.strip_prefix(scratch).ok()) {
            return Some(Path::new(SCRATCH_STAND_IN).join(rest));
        }
        let view = self.view.as_ref()?;
        view.link_at(&self.folder.join(link))
            .or_else(|| view.path_of(target))
    }
}
