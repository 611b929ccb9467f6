//! The list of compiler families.

use crate::base::Base;
use crate::command_line::CommandLine;
use crate::family::Family;
use crate::recipe::{Plan, PlanError};
use crate::unit::Unit;
use crate::{clang, other};
use kfarm_process::Runner;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Clang,
    Other,
}

impl Compiler {
    /// The first family that claims a command gets it.
    const ALL: [Self; 2] = [Self::Clang, Self::Other];

    fn family(self) -> &'static Family {
        match self {
            Self::Clang => &clang::FAMILY,
            Self::Other => &other::FAMILY,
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

    /// Whether a plan costs a run of the compiler's driver, and so is worth caching.
    pub fn has_driver(self) -> bool {
        self.family().has_driver
    }

    /// Makes the unit's paths relative where they lie in the base folder.
    pub fn relocate(self, base: &Base, unit: &mut Unit) {
        (self.family().relocate)(base, unit);
    }
}
