//! What a command asks of kfarm, and why kfarm may be unable to do it.

use crate::flags::{Meaning, Reader};
use crate::unit::Unit;
use kfarm_process::Invocation;
use kfarm_proto::Failure;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Debug)]
pub enum Recipe {
    /// One source without offload code.
    Plain(Box<Unit>),
    /// Sources with offload code, and the link that follows them if the command has no `-c`.
    Offload {
        units: Vec<Unit>,
        link: Option<Invocation>,
    },
    /// A link of objects that may hold device code.
    Link(Invocation),
    /// The command runs as it is, and is cached whole. For an offload source, this says why its
    /// device code is not split.
    Command(Option<Unsupported>),
}

/// A recipe, with what else the driver said.
#[derive(Debug, Default)]
pub struct Plan {
    /// `None` if the command has nothing for kfarm to do.
    pub recipe: Option<Recipe>,

    /// The jobs that the stock driver would run.
    pub jobs: Vec<Invocation>,
    /// The driver's own warnings, as printed.
    pub diagnostics: Vec<u8>,
    /// The user wants the stock compiler's intermediate files, which the recipe does not make.
    pub saves_temps: bool,
}

impl Recipe {
    pub fn units_mut(&mut self) -> &mut [Unit] {
        match self {
            Self::Plain(unit) => std::slice::from_mut(unit),
            Self::Offload { units, .. } => units,
            Self::Link(_) | Self::Command(_) => &mut [],
        }
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(unit) => write!(out, "compile {} as a plain file", unit.source.display()),
            Self::Link(_) => write!(out, "link"),
            Self::Command(None) => write!(out, "cache the command whole"),
            Self::Command(Some(reason)) => write!(out, "cache the command whole, since {reason}"),
            Self::Offload { units, link } => {
                let sources: Vec<String> = units
                    .iter()
                    .map(|unit| unit.source.display().to_string())
                    .collect();
                let then = if link.is_some() { ", and link" } else { "" };
                write!(
                    out,
                    "compile {} with offload code{then}",
                    sources.join(", ")
                )
            }
        }
    }
}

impl Plan {
    pub fn of_whole_command(reason: Option<Unsupported>) -> Self {
        Self {
            recipe: Some(Recipe::Command(reason)),
            ..Self::default()
        }
    }

    /// The sources to compile.
    pub fn units(&self) -> &[Unit] {
        match &self.recipe {
            Some(Recipe::Plain(unit)) => std::slice::from_ref(unit),
            _ => self.offload_units(),
        }
    }

    /// The driver's job that links, if there is one.
    pub fn link(&self) -> Option<&Invocation> {
        match self.recipe.as_ref()? {
            Recipe::Plain(_) | Recipe::Command(_) => None,
            Recipe::Offload { link, .. } => link.as_ref(),
            Recipe::Link(job) => Some(job),
        }
    }

    /// The sources with offload code.
    pub fn offload_units(&self) -> &[Unit] {
        match &self.recipe {
            Some(Recipe::Offload { units, .. }) => units,
            _ => &[],
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error(transparent)]
    Unsupported(#[from] Unsupported),
    /// The driver ran into a limit of time or memory.
    #[error(transparent)]
    Driver(Failure),
}

#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq, Serialize, Deserialize)]
#[error("kfarm does not handle the flag `{0}`")]
pub struct UnknownFlag(pub String);

#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unsupported {
    #[error(transparent)]
    Flag(#[from] UnknownFlag),
    #[error("kfarm handles device bitcode only for -foffload-lto=full")]
    Lto,
    #[error("kfarm does not handle the offload target {0}")]
    Target(String),
    #[error("kfarm does not handle the language {0}")]
    Language(String),
    #[error("the compiler plans a step that kfarm does not know: {0}")]
    Step(String),
    #[error("the compiler plans to run {0}, which cannot be found")]
    Missing(String),
    /// One of the others, for HIP or CUDA.
    #[error(transparent)]
    OfBundle(Box<Unsupported>),
}

impl Unsupported {
    /// A short, stable name for statistics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Flag(_) => "unsupported-flag",
            Self::Lto => "lto",
            Self::Target(_) => "unsupported-target",
            Self::Language(_) => "unsupported-language",
            Self::Step(_) => "unsupported-step",
            Self::Missing(_) => "missing-tool",
            Self::OfBundle(reason) => reason.code(),
        }
    }

    /// Whether kfarm is meant to split such a command, so that caching it whole is a fallback.
    pub fn is_fallback(&self) -> bool {
        match self {
            Self::Flag(UnknownFlag(flag)) => {
                let name = flag.split(' ').next().unwrap_or(flag);
                !Reader::Cc1.read_word(name.as_ref()).is(Meaning::Report)
            }
            Self::Lto | Self::Step(_) | Self::Missing(_) => true,
            Self::Target(_) | Self::Language(_) | Self::OfBundle(_) => false,
        }
    }
}
