//! A link as the driver has planned it.

use super::arguments::Arguments;
use super::inputs::{self, Input};
use crate::session::Session;
use kfarm_compiler::CommandLine;
use kfarm_compiler::response_files;
use kfarm_process::Invocation;
use std::path::PathBuf;

pub(super) struct LinkJob<'a> {
    pub session: &'a Session<'a>,
    /// The user's command.
    pub command: &'a CommandLine,
    /// The driver's job for clang-linker-wrapper, with the words of its response files in place.
    pub wrapper: Invocation,
    pub arguments: Arguments,
    /// The objects with device code.
    pub inputs: Vec<Input>,
}

impl<'a> LinkJob<'a> {
    pub fn read(session: &'a Session<'a>, command: &'a CommandLine, job: &Invocation) -> Self {
        let wrapper = Invocation {
            program: job.program.clone(),
            args: response_files::expand(&job.args),
        };
        let arguments = Arguments::of_linker(&wrapper.args);
        let inputs = inputs::of_link(&arguments);
        Self {
            session,
            command,
            wrapper,
            arguments,
            inputs,
        }
    }

    /// The clang that belongs to the wrapper.
    pub fn clang(&self) -> PathBuf {
        self.wrapper.program.with_file_name("clang")
    }
}
