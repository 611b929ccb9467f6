//! Commands that may run on any machine.

use crate::step::{Key, MESSAGES, STANDARD_OUTPUT};
use bstr::ByteSlice;
use kfarm_inputs::{SCRATCH_STAND_IN, Scope, bytes_of, path_of};
use kfarm_process::{Invocation, Spool};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

pub(crate) struct Work<'a> {
    /// That of the step which the commands do.
    pub key: &'a Key,
    pub source: &'a Path,
    /// Each starts a driver or a part. They call their temporary folder `SCRATCH_STAND_IN`.
    pub commands: Vec<&'a Invocation>,
    /// What is set for them, besides the user's variables.
    pub variables: &'a BTreeMap<String, String>,
    /// The files that the temporary folder starts with. Those that it ends with are the result's parts.
    pub inputs: &'a [(String, Spool)],
    pub scope: &'a Scope,
}

/// The names of the parts that hold the standard output and the messages of one of the commands.
pub(crate) fn printed_by(command: usize) -> [String; 2] {
    [STANDARD_OUTPUT, MESSAGES].map(|name| {
        if command == 0 {
            name.to_owned()
        } else {
            format!("{name} {command}")
        }
    })
}

impl Work<'_> {
    /// One of the commands, with a real temporary folder.
    pub fn in_folder(command: &Invocation, scratch: &Path) -> Invocation {
        let real = |word: &OsString| {
            path_of(
                &word
                    .as_encoded_bytes()
                    .replace(SCRATCH_STAND_IN, bytes_of(scratch)),
            )
            .into()
        };
        Invocation {
            program: command.program.clone(),
            args: command.args.iter().map(real).collect(),
        }
    }
}
