//! Every other compiler and wrapper, such as gcc, gfortran, flang, nvcc and Cray's `ftn`. kfarm
//! asks them nothing, and learns what they read and write by watching them.

use crate::command_line::CommandLine;
use crate::family::Family;
use crate::recipe::Plan;
use std::future::ready;

pub(crate) static FAMILY: Family = Family {
    claims: CommandLine::is_compile,
    has_driver: false,
    plan: |_, _| Box::pin(ready(Ok(Some(Plan::of_whole_command(None))))),
    relocate: |_, _| {},
};
