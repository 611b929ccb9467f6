//! One of nvcc's steps after the preprocessor.

use crate::executor::Farm;
use crate::step::Made;
use crate::tool_run::{Error, Tool, failed};
use crate::whole_command::command::Whole;
use kfarm_compiler::nvcc::{self, Plan};
use kfarm_process::Spool;
use std::path::Path;

/// What all steps of one command share.
#[derive(Clone, Copy)]
pub(super) struct Compile<'a> {
    pub whole: &'a Whole<'a>,
    pub plan: &'a Plan,
    pub farm: Option<&'a Farm<'a>>,
    pub source: &'a Path,
}

/// As `cicc for compute_80`.
pub(super) fn title_of(step: &nvcc::Step) -> String {
    step.architecture()
        .map_or(step.kind.to_owned(), |architecture| {
            format!("{} for {}", step.kind, architecture.display())
        })
}

pub(super) async fn obtain(
    compile: Compile<'_>,
    step: &nvcc::Step,
    inputs: Vec<(String, Spool)>,
) -> Result<Made, Error> {
    let Compile {
        whole,
        plan,
        farm,
        source,
    } = compile;
    let tool = Tool {
        session: whole.session,
        // Packing the images takes less than sending them.
        farm: farm.filter(|_| step.kind != "fatbinary"),
        source,
        title: title_of(step),
        command: &step.command,
        variables: &plan.variables,
        inputs,
        outputs: step.outputs.iter().map(|file| file.name.clone()).collect(),
    };
    let object = whole.key.object.as_deref().unwrap_or(source);
    let mut list = tool.ingredients().map_err(failed)?;
    if whole.steps_name_folder {
        crate::step::working_folders()
            .map_err(failed)?
            .iter()
            .for_each(|folder| list.add("working folder", folder));
    }
    // A module that exports nothing gets a random id, which no other object of a program may have.
    if step.command.has("--gen_module_id_file") {
        list.add("object", object);
    }
    tool.obtain(step.kind, list, object).await
}
