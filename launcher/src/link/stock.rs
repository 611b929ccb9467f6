//! Puts the guard behind a link that the stock driver runs: a fallback, or a command that kfarm
//! would leave alone.

use super::arguments::Arguments;
use super::guard::Guard;
use super::inputs;
use crate::console::FAILURE;
use crate::error::CompileError;
use crate::outputs::{self, Unfinished};
use crate::session::Session;
use kfarm_compiler::{CommandLine, program};
use kfarm_image::Image;
use kfarm_inputs::FileStamp;
use kfarm_process::Limits;
use kfarm_target::{OffloadModel, Target};
use std::cell::LazyCell;
use std::path::PathBuf;

pub(crate) struct StockLink<'a> {
    command: &'a CommandLine,
    driver: PathBuf,
    arguments: Arguments,
    /// The output's stamp before the command ran.
    old_stamp: Option<FileStamp>,
    /// It may link HIP's relocatable device code.
    pub has_hip: bool,
}

impl<'a> StockLink<'a> {
    /// Returns `None` unless the command may link device code. A command without offload flags
    /// counts too, since it would lose that code.
    pub fn of(command: &'a CommandLine) -> Option<Self> {
        if !command.may_link() {
            return None;
        }
        let arguments = Arguments::of_driver(&command.stock.args);
        let is_of_hip = |image: &Image| {
            image.model != OffloadModel::OPENMP.number && image.target() == Some(Target::Amdgpu)
        };
        let inputs = LazyCell::new(|| inputs::of_link(&arguments));
        let has_hip = command.may_link_hip()
            || command.has_relocatable_code()
                && inputs.iter().flat_map(|input| &input.images).any(is_of_hip);
        if !command.has_offload_flag() && !has_hip && inputs.is_empty() {
            return None;
        }
        // A compiler that is missing gets its message where commands run unchanged.
        let driver = program::real_path(&command.stock.program)?;
        Some(Self {
            command,
            driver,
            has_hip,
            old_stamp: FileStamp::at(arguments.output()),
            arguments,
        })
    }

    /// Runs the command as it would run without kfarm, and so under no limit.
    pub async fn run(&self, session: &Session<'_>) -> Result<u8, CompileError> {
        tracing::debug!("leaving the link to the stock driver, and checking its output");
        let unfinished = Unfinished::new(self.arguments.output());
        let status = session
            .run_stock("the linker", &self.command.stock, Limits::NONE)
            .await?;
        unfinished.keep();
        Ok(status)
    }

    /// The command's exit status, now that the stock driver has ended with `status`.
    pub async fn check(&self, session: &Session<'_>, status: u8) -> u8 {
        let output = self.arguments.output();
        if status != 0 || FileStamp::at(output) == self.old_stamp {
            return status;
        }
        if self.has_hip {
            super::hip::warn_of_missing_code(output);
        }
        let guard = Guard {
            session,
            command: self.command,
            linker: &self.driver,
            inputs: &inputs::of_link(&self.arguments),
            has_unseen_objects: self.command.may_have_sources(),
        };
        if guard.passes(output).await {
            return 0;
        }
        outputs::remove(output);
        FAILURE
    }
}
