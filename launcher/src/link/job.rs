//! A link as the driver has planned it.

use super::arguments::Arguments;
use super::inputs::{self, Input};
use crate::session::Session;
use kfarm_compiler::CommandLine;
use kfarm_compiler::response_files;
use kfarm_inputs::{FileStamp, Start};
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
    /// The link's files before those were read. One that is so fresh that its stamp could hide a change has none.
    pub stamps: Vec<(PathBuf, Option<FileStamp>)>,
}

impl<'a> LinkJob<'a> {
    pub fn read(session: &'a Session<'a>, command: &'a CommandLine, job: &Invocation) -> Self {
        let wrapper = Invocation {
            program: job.program.clone(),
            args: response_files::expand(&job.args),
        };
        let arguments = Arguments::of_linker(&wrapper.args);
        let start = Start::now(".".as_ref());
        let stamps = Vec::from_iter(arguments.files().into_iter().map(|file| {
            let stamp = FileStamp::at(&file)
                .filter(|_| file.metadata().is_ok_and(|found| start.is_after(&found)));
            (file, stamp)
        }));
        let inputs = inputs::of_link(&arguments);
        Self {
            session,
            command,
            wrapper,
            arguments,
            inputs,
            stamps,
        }
    }

    /// The clang that belongs to the wrapper.
    pub fn clang(&self) -> PathBuf {
        self.wrapper.program.with_file_name("clang")
    }
}
