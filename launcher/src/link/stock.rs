//! Puts the guard behind a link that the stock driver runs: a fallback, or a command that kfarm would leave alone.

use super::arguments::{Argument, Arguments};
use super::guard::Guard;
use super::inputs;
use crate::command_line::CommandLine;
use crate::session::{FAILURE, Session};
use crate::error::CompileError;
use kfarm_agent::facts::stamp;
use kfarm_toolchain::Limits;
use std::path::{Path, PathBuf};
use std::time::Duration;

const SOURCE_EXTENSIONS: [&str; 14] =
    ["c", "cc", "cp", "cpp", "cxx", "c++", "i", "ii", "cu", "hip", "f", "f90", "f95", "f03"];

pub(crate) struct StockLink<'a> {
    command: &'a CommandLine,
    driver: PathBuf,
    arguments: Arguments,
    /// Of the output, before the command ran.
    old_stamp: Option<u64>,
}

fn stamp_of(file: &Path) -> Option<u64> {
    Some(stamp(&file.metadata().ok()?))
}

impl<'a> StockLink<'a> {
    /// `None` unless the command may link device code. Without offload flags, it would lose that code.
    pub fn of(command: &'a CommandLine) -> Option<Self> {
        if !command.may_link() {
            return None;
        }
        let arguments = Arguments::of_driver(&command.stock.args);
        if !command.has_offload_flag() && inputs::of_link(&arguments).is_empty() {
            return None;
        }
        // A compiler that is missing gets its message where commands run unchanged.
        let driver = which::which(&command.stock.program).ok()?.canonicalize().ok()?;
        Some(Self { command, driver, old_stamp: stamp_of(arguments.output()), arguments })
    }

    /// Runs the command as it would run without kfarm, and so under no limit.
    pub async fn run(&self, session: &Session<'_>) -> Result<u8, CompileError> {
        let limits = Limits { memory: u64::MAX, time: Duration::MAX };
        let status = session.run_stock_under(limits, "the linker", &self.command.stock).await?;
        Ok(self.check(session, status).await)
    }

    /// The command's exit status, now that the stock driver has ended with `status`.
    pub async fn check(&self, session: &Session<'_>, status: u8) -> u8 {
        let output = self.arguments.output();
        if status != 0 || stamp_of(output) == self.old_stamp {
            return status;
        }
        let guard = Guard {
            session,
            command: self.command,
            linker: &self.driver,
            inputs: &inputs::of_link(&self.arguments),
            has_unseen_objects: self.arguments.0.iter().any(is_sign_of_source),
        };
        if guard.passes(output).await {
            return 0;
        }
        super::remove_output(output);
        FAILURE
    }
}

fn is_sign_of_source(argument: &Argument) -> bool {
    match argument {
        Argument::File(path) => {
            path.extension().is_some_and(|own| SOURCE_EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known)))
        }
        Argument::Other(flag) => flag.as_encoded_bytes().starts_with(b"-x"),
        _ => false,
    }
}
