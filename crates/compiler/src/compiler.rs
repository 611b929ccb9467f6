//! The list of compiler families.

use crate::base::Base;
use crate::clang;
use crate::command_line::CommandLine;
use crate::family::Family;
use crate::recipe::{Plan, PlanError};
use crate::unit::Unit;
use kfarm_process::Runner;
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Clang,
}

impl Compiler {
    const ALL: [Self; 1] = [Self::Clang];

    fn family(self) -> &'static Family {
        match self {
            Self::Clang => &clang::FAMILY,
        }
    }

    /// The family that may have work for kfarm in the command. No program is started to find out.
    pub fn for_command(command: &CommandLine) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|compiler| (compiler.family().claims)(command))
    }

    /// Asks the compiler's driver what it would do. Returns `None` if the program is not of this
    /// family after all, or rejects the command in its own words.
    pub async fn plan(
        self,
        command: &CommandLine,
        runner: Runner<'_>,
    ) -> Result<Option<Plan>, PlanError> {
        (self.family().plan)(command, runner).await
    }

    /// The paths at which a change could change the plan, or `None` if they cannot all be known.
    pub fn probed_paths(
        self,
        command: &CommandLine,
        plan: &Plan,
        unit: &Unit,
    ) -> Option<BTreeSet<PathBuf>> {
        (self.family().probed_paths)(command, plan, unit)
    }

    /// Makes the unit's paths relative where they lie in the base folder.
    pub fn relocate(self, base: &Base, unit: &mut Unit) {
        (self.family().relocate)(base, unit);
    }
}
