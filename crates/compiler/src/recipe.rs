//! What a command asks of kfarm, and why kfarm may be unable to do it.

use crate::unit::Unit;
use kfarm_process::Invocation;
use kfarm_proto::Failure;
use std::fmt;

/// These flags ask for a report on the compile of the whole module, which pieces would not give.
const REPORT_FLAGS: &str = "-R -ftime-trace -fstack-usage -stack-usage-file -opt-record -coverage- -ftest-coverage \
    -fprofile-arcs -MJ";

#[derive(Debug)]
pub enum Recipe {
    /// One source without offload code, which is compiled and cached whole.
    Whole(Box<Unit>),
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
    pub fn units(&self) -> &[Unit] {
        match self {
            Self::Whole(unit) => std::slice::from_ref(unit),
            Self::Offload { units, .. } => units,
            Self::Link(_) | Self::Command(_) => &[],
        }
    }

    pub fn units_mut(&mut self) -> &mut [Unit] {
        match self {
            Self::Whole(unit) => std::slice::from_mut(unit),
            Self::Offload { units, .. } => units,
            Self::Link(_) | Self::Command(_) => &mut [],
        }
    }

    /// The driver's job that links, if there is one.
    pub fn link(&self) -> Option<&Invocation> {
        match self {
            Self::Whole(_) | Self::Command(_) => None,
            Self::Offload { link, .. } => link.as_ref(),
            Self::Link(job) => Some(job),
        }
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(unit) => write!(out, "compile {} as a plain file", unit.source.display()),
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
        self.recipe.as_ref().map_or(&[], Recipe::units)
    }

    /// The driver's job that links, if there is one.
    pub fn link(&self) -> Option<&Invocation> {
        self.recipe.as_ref()?.link()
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

#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq)]
#[error("kfarm does not handle the flag `{0}`")]
pub struct UnknownFlag(pub String);

#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq)]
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
        }
    }

    /// Whether kfarm is meant to split such a command, so that caching it whole is a fallback.
    pub fn is_fallback(&self) -> bool {
        match self {
            Self::Flag(UnknownFlag(flag)) => {
                !REPORT_FLAGS.split(' ').any(|start| flag.starts_with(start))
            }
            Self::Lto | Self::Step(_) | Self::Missing(_) => true,
            Self::Target(_) | Self::Language(_) => false,
        }
    }
}
