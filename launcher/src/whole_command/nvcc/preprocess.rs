//! nvcc's preprocessors, one for the host and one for each architecture. They read nearly the same files, and so share
//! one snapshot. They are not cached, since any change to the command or its files may change what they make.

use super::step::Compile;
use crate::executor::{Work, printed_by};
use crate::step::Made;
use crate::tool_run::{Error, failed};
use futures::future::try_join_all;
use kfarm_compiler::nvcc::Step;
use kfarm_inputs::{Scope, Uncached};
use kfarm_process::{Limits, Runner, Spool, Streams};
use kfarm_proto::Cost;
use kfarm_telemetry::meter;

/// The result has each step's output, and what it printed as `printed_by` names that.
pub(super) async fn run(
    compile: Compile<'_>,
    steps: &[&Step],
    scope: &Scope,
) -> Result<Made, Error> {
    let Compile {
        whole,
        plan,
        farm,
        source,
    } = compile;
    let commands = steps.iter().map(|step| &step.command).collect();
    let work = Work {
        key: &whole.key,
        source,
        commands,
        variables: &plan.variables,
        inputs: &[],
        scope,
    };
    // They take little memory, and all other steps wait for them.
    let cost = Cost {
        memory: Cost::SMALL.memory,
        ..meter::expected()
    };
    let made = meter::expecting(cost, async {
        if let Some(farm) = farm.filter(|_| !steps.is_empty())
            && let Some(made) = farm.run(&work).await?
        {
            return Ok(made);
        }
        run_here(compile, &work, steps).await
    });
    match made.await? {
        made if made.paths().is_empty() => Ok(made),
        made => Err(Error::Own(Uncached::new(
            "unsupported-step",
            format!("each preprocessor writes {}", made.paths()[0].display()),
        ))),
    }
}

async fn run_here(compile: Compile<'_>, work: &Work<'_>, steps: &[&Step]) -> Result<Made, Error> {
    let session = compile.whole.session;
    let folder = session.folder()?;
    let observation = session
        .observe_in(folder.path(), work.scope)
        .map_err(Error::Own)?;
    let runner = Runner::new(Limits::NONE)
        .in_slot(&session.slots)
        .with_temporary_folder(folder.path())
        .watched_by(Some(observation.watch()));
    let runs = work.commands.iter().map(async |command| {
        let mut command = Work::in_folder(command, folder.path()).command();
        let finished = runner
            .run(
                "the preprocessor",
                command.envs(work.variables),
                Streams::Muted,
            )
            .await
            .map_err(failed)?;
        if finished.status.success() {
            Ok(finished)
        } else {
            Err(failed("the preprocessor has failed"))
        }
    });
    let finished = try_join_all(runs).await?;
    let mut made = Made::from(session.observed(Some(&observation)).await);
    for (number, (step, finished)) in steps.iter().zip(finished).enumerate() {
        let [output, messages] = printed_by(number);
        let text = Spool::of_file(&folder.path().join(&step.outputs[0].name)).map_err(failed)?;
        made = made
            .with(&step.outputs[0].name, text)
            .with(&output, finished.stdout)
            .with(&messages, finished.stderr);
    }
    Ok(made)
}
