//! What each compiler family provides. [`Compiler`](crate::Compiler) documents each function.

use crate::base::Base;
use crate::command_line::CommandLine;
use crate::recipe::{Plan, PlanError};
use crate::unit::Unit;
use futures::future::LocalBoxFuture;
use kfarm_process::Runner;
use std::collections::BTreeSet;
use std::path::PathBuf;

type Planning<'a> = LocalBoxFuture<'a, Result<Option<Plan>, PlanError>>;

pub(crate) struct Family {
    /// Guesses from the words alone whether the command is worth a plan.
    pub claims: fn(&CommandLine) -> bool,
    pub plan: for<'a> fn(&'a CommandLine, Runner<'a>) -> Planning<'a>,
    pub probed_paths: fn(&CommandLine, &Plan, &Unit) -> Option<BTreeSet<PathBuf>>,
    pub relocate: fn(&Base, &mut Unit),
}
