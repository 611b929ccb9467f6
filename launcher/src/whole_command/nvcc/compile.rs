//! A command of nvcc's, from its dry run to its outputs.

use super::preprocess;
use super::step::{Compile, title_of};
use crate::executor::{Farm, printed_by};
use crate::stats_delta::StatsDelta;
use crate::step::{MESSAGES, Made, STANDARD_OUTPUT};
use crate::tool_run::{Error, failed};
use crate::whole_command::command::Whole;
use futures::future::try_join_all;
use kfarm_compiler::Unsupported;
use kfarm_compiler::nvcc::{self, Listing, Plan};
use kfarm_inputs::{BASE_STAND_IN, InputSnapshot, SCRATCH_STAND_IN, Scope, Uncached, Written};
use kfarm_process::{Limits, NESTED, Runner, Spool};
use std::path::Path;
use tokio::sync::SetOnce;

fn unsupported(reason: Unsupported) -> Error {
    Error::Own(Uncached::new(reason.code(), reason))
}

/// Also returns what nvcc saw.
async fn plan(whole: &Whole<'_>, scope: &Scope) -> Result<(Plan, InputSnapshot), Error> {
    let session = whole.session;
    let mut command = nvcc::dry_run(&whole.run).map_err(unsupported)?.command();
    let folder = session.folder()?;
    let observation = session
        .observe_in(folder.path(), scope)
        .map_err(Error::Own)?;
    let runner = Runner::new(Limits::NONE)
        .with_temporary_folder(folder.path())
        .watched_by(Some(observation.watch()));
    let listed = runner
        .capture("nvcc's dry run", command.env(NESTED, "1"))
        .await
        .map_err(failed)?;
    let observed = session.observed(Some(&observation)).await;
    if !listed.status.success() || !listed.stdout.is_empty() || !observed.effects.written.is_empty()
    {
        return Err(failed("nvcc cannot list its steps"));
    }
    let listing = Listing::parse(&listed.stderr).map_err(unsupported)?;
    let mut plan =
        Plan::new(&whole.run, listing, folder.path(), SCRATCH_STAND_IN).map_err(unsupported)?;
    if let Some(base) = whole.base.filter(|_| !whole.steps_name_folder) {
        plan.move_source(&base.real, BASE_STAND_IN.as_ref());
    }
    Ok((plan, observed.snapshot))
}

/// Hands a step's outputs to the steps that wait for them.
fn pass_on(step: &nvcc::Step, made: &mut Made, files: &[SetOnce<Option<Spool>>]) {
    for file in &step.outputs {
        drop(files[file.number].set(made.parts.remove(&file.name)));
    }
}

async fn obtain(
    compile: Compile<'_>,
    step: &nvcc::Step,
    files: &[SetOnce<Option<Spool>>],
) -> Result<Made, Error> {
    let mut inputs = Vec::new();
    for file in &step.inputs {
        let contents = files[file.number].wait().await.clone();
        inputs.push((
            file.name.clone(),
            contents.ok_or_else(|| failed(format!("no step has made {}", file.name)))?,
        ));
    }
    let mut made = super::step::obtain(compile, step, inputs).await?;
    pass_on(step, &mut made, files);
    Ok(made)
}

/// Appends the output and the messages of the run's tool with this number.
fn add_printed(printed: &[Spool; 2], run: &Made, number: usize) -> Result<(), Error> {
    for (all, name) in printed.iter().zip(printed_by(number)) {
        all.write(None, &run.bytes(&name).map_err(failed)?);
    }
    Ok(())
}

/// Nothing has been printed, and the outputs are still to be written. After an error, nvcc itself must run.
pub(crate) async fn run(
    whole: &Whole<'_>,
    farm: Option<&Farm<'_>>,
    scope: &Scope,
) -> Result<Made, Error> {
    let sources = whole.command.sources();
    let [source] = &sources[..] else {
        return Err(unsupported(Unsupported::Step(
            "those of several sources".to_owned(),
        )));
    };
    let (plan, of_driver) = plan(whole, scope).await?;
    let compile = Compile {
        whole,
        plan: &plan,
        farm,
        source,
    };
    let files = Vec::from_iter((0..plan.files).map(|_| SetOnce::new()));
    let (preprocessors, others): (Vec<_>, Vec<_>) =
        plan.steps.iter().partition(|step| step.preprocesses());
    let mut preprocessed = preprocess::run(compile, &preprocessors, scope).await?;
    let mut made = Made {
        snapshot: std::mem::take(&mut preprocessed.snapshot),
        ..Made::default()
    };
    made.snapshot.depend_on_driver(&of_driver);
    if let Some(depfile) = &plan.depfile {
        let texts = preprocessors.iter().map(|step| {
            preprocessed
                .bytes(&step.outputs[0].name)
                .unwrap_or_default()
        });
        let text = depfile.text(texts).ok_or_else(|| {
            unsupported(Unsupported::Step("a depfile with such names".to_owned()))
        })?;
        made.effects.written.push(Written {
            follows_link: true,
            ..Written::new(depfile.path.clone(), Spool::of(text))
        });
    }
    preprocessors
        .iter()
        .for_each(|step| pass_on(step, &mut preprocessed, &files));
    let mut results = try_join_all(others.iter().map(|step| obtain(compile, step, &files)))
        .await?
        .into_iter();

    let printed = [Spool::default(), Spool::of(plan.warnings.clone())];
    let mut preprocessors_seen = 0;
    for step in &plan.steps {
        if step.preprocesses() {
            add_printed(&printed, &preprocessed, preprocessors_seen)?;
            preprocessors_seen += 1;
            continue;
        }
        let Some(result) = results.next() else { break };
        add_printed(&printed, &result, 0)?;
        made.snapshot.depend_on(&result.snapshot);
        made.effects.written.extend(result.effects.written);
        made.effects.removed.extend(result.effects.removed);
        made.work.extend(
            result
                .saved
                .is_none()
                .then(|| format!("ran {}", title_of(step))),
        );
    }
    made.delta = Some(StatsDelta::of_plain_compile(
        Path::new(source),
        farm.is_some_and(Farm::has_served),
    ));
    let [output, messages] = printed;
    Ok(made.with(STANDARD_OUTPUT, output).with(MESSAGES, messages))
}
