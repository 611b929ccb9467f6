//! `kfarm headers`: names the headers that are worth precompiling in a build.

mod report;
mod weigh;

pub use report::Report;

use futures::future::try_join_all;
use kfarm_batch::Entry;
use kfarm_compiler::{CommandLine, complaint, program};
use kfarm_launcher::console::{printable, show};
use kfarm_launcher::{CompileError, Session};
use kfarm_process::Invocation;
use kfarm_settings::Settings;
use std::path::Path;
use weigh::Weights;

/// Returns the exit status, and gives the report to `print`.
pub fn run(
    settings: &Settings,
    build: &Path,
    print: impl FnOnce(&Report),
) -> Result<u8, kfarm_batch::Error> {
    let compiles = offload_compiles(build)?;
    Ok(Session::command(settings, async |session| {
        let each = compiles.iter().map(async |(entry, command)| {
            let mut command = command.stock.command();
            let command = command.current_dir(&entry.directory);
            let finished = session.capture("the preprocessor", command).await?;
            if finished.status.success() {
                return Ok(Some(Weights::of(&finished.stdout_text(), &entry.directory)));
            }
            let cause = complaint::first(&finished.stderr_text());
            let warning = format!("kfarm: warning: leaving out {}: {cause}", entry.file);
            show(printable(&warning) + "\n");
            Ok::<_, CompileError>(None)
        });
        let sources = Vec::from_iter(try_join_all(each).await?.into_iter().flatten());
        if sources.is_empty() {
            return Err(CompileError::refused(
                format!(
                    "{} has no source with offload flags that can be preprocessed",
                    build.display()
                ),
                "configure it for clang's OpenMP offload, and build it once if it generates headers",
            ));
        }
        print(&Report::of(&sources));
        Ok(0)
    }))
}

fn offload_compiles(build: &Path) -> Result<Vec<(Entry, CommandLine)>, kfarm_batch::Error> {
    let mut compiles = Vec::new();
    let database = kfarm_batch::locate_database(build)?;
    kfarm_batch::read_database(&database, |index, entry| {
        let entry =
            entry.map_err(|fault| std::io::Error::other(format!("entry {index}: {fault}")))?;
        let command = CommandLine::new(preprocessor(&entry.arguments));
        if command.has_offload_flag()
            && program::may_be_clang(&command.stock.program)
            && !command.stock.has("-emit-pch")
        {
            compiles.push((entry, command));
        }
        Ok(())
    })?;
    Ok(compiles)
}

/// The host's preprocessor for a compile. It prints each `#include` as it was written. A
/// precompiled header is left out, since it need not exist yet.
fn preprocessor(words: &[String]) -> Invocation {
    let mut args = kfarm_compiler::without_outputs(&words[1..]);
    if let Some(at) = args
        .windows(4)
        .position(|run| run[0] == "-Xclang" && run[1] == "-include-pch")
    {
        args.drain(at..at + 4);
    }
    args.extend(["--offload-host-only", "-w", "-E", "-dI"].map(Into::into));
    Invocation {
        program: words[0].clone().into(),
        args: args.into_iter().map(Into::into).collect(),
    }
}
