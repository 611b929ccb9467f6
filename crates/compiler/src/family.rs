//! What each compiler family provides. [`Compiler`](crate::Compiler) documents each function.

use crate::base::Base;
use crate::command_line::CommandLine;
use crate::recipe::{Plan, PlanError};
use crate::unit::Unit;
use futures::future::LocalBoxFuture;
use kfarm_process::Runner;

type Planning<'a> = LocalBoxFuture<'a, Result<Option<Plan>, PlanError>>;

pub(crate) struct Family {
    /// Guesses from the words alone whether the command is worth a plan.
    pub claims: fn(&CommandLine) -> bool,
    pub plan: for<'a> fn(&'a CommandLine, Runner<'a>) -> Planning<'a>,
    pub has_driver: bool,
    pub relocate: fn(&Base, &mut Unit),
}
