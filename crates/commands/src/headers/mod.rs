//! `kfarm headers`: names the headers that are worth precompiling in a build.

mod report;
mod weigh;

pub use report::Report;

use futures::future::join_all;
use kfarm_batch::Entry;
use kfarm_compiler::{CommandLine, complaint, program};
use kfarm_launcher::console::{printable, show};
use kfarm_launcher::{CompileError, Session};
use kfarm_process::Invocation;
use kfarm_settings::Settings;
use std::path::Path;
use weigh::Weights;

/// These flags and their values would make the preprocessor write the build's files.
const OUTPUT_FLAGS: [&str; 5] = ["-o", "-MF", "-MT", "-MQ", "-MJ"];

/// Returns the exit status, and gives the report to `print`.
pub fn run(
    settings: &Settings,
    build: &Path,
    print: impl FnOnce(&Report),
) -> Result<u8, kfarm_batch::Error> {
    let compiles = offload_compiles(build)?;
    Ok(Session::command(settings, async |session| {
        let mut sources = Vec::new();
        let each = compiles
            .iter()
            .map(|(entry, command)| weigh_source(session, entry, command));
        for (weighed, (entry, _)) in join_all(each).await.into_iter().zip(&compiles) {
            match weighed? {
                Ok(weights) => sources.push(weights),
                Err(cause) => show(
                    printable(&format!(
                        "kfarm: warning: leaving out {}: {cause}",
                        entry.file
                    )) + "\n",
                ),
            }
        }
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
    let mut args = Vec::new();
    let mut rest = words[1..].iter();
    while let Some(word) = rest.next() {
        if OUTPUT_FLAGS.contains(&word.as_str()) {
            rest.next();
        } else if word == "-Xclang"
            && rest
                .as_slice()
                .first()
                .is_some_and(|next| next == "-include-pch")
        {
            rest.nth(2);
        } else if !word.starts_with("-M") && !word.starts_with("-o") {
            args.push(word.into());
        }
    }
    args.extend(["--offload-host-only", "-w", "-E", "-dI"].map(Into::into));
    Invocation {
        program: words[0].clone().into(),
        args,
    }
}

/// The inner error says why the preprocessor failed.
async fn weigh_source(
    session: &Session<'_>,
    entry: &Entry,
    command: &CommandLine,
) -> Result<Result<Weights, String>, CompileError> {
    let finished = session
        .capture(
            "the preprocessor",
            command.stock.command().current_dir(&entry.directory),
        )
        .await?;
    if !finished.status.success() {
        return Ok(Err(complaint::first(&finished.stderr_text()).to_string()));
    }
    Ok(Ok(Weights::of(&finished.stdout_text(), &entry.directory)))
}
