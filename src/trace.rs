//! `kfarm trace`

use crate::output::Outcome;
use crate::output::print;
use kfarm_settings::Settings;
use kfarm_telemetry::{Build, History, Summary};
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// JSON, for ui.perfetto.dev or chrome://tracing
    #[value(alias = "chrome")]
    Perfetto,
    /// One page that needs no server
    Html,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the builds in the history, the latest first
    List {
        /// Print one JSON list
        #[arg(long)]
        json: bool,
    },
    /// Write a build as a Perfetto trace or a standalone page
    Export {
        /// The start of a build's id or of a batch's, or `last`
        #[arg(default_value = "last")]
        id: String,
        /// [default: html for a name that ends so, and else perfetto]
        #[arg(long)]
        format: Option<Format>,
        /// [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

/// The history to read, whatever may be written.
pub fn history(settings: &Settings) -> Outcome<History> {
    let limit = if settings.history_size == 0 {
        u64::MAX
    } else {
        settings.history_size
    };
    Ok(History::new(crate::cache::folder(settings)?, limit))
}

fn row(build: &Summary) -> String {
    let started = humantime::format_rfc3339_seconds(
        UNIX_EPOCH + Duration::from_secs((build.started as u64).min(1 << 37)),
    );
    let Summary {
        id,
        state,
        compiles,
        hits,
        seconds,
        title,
        ..
    } = build;
    format!(
        "{}  {state:<11}  {compiles:>5}  {hits:>5}  {seconds:>7.1}  {started}  {}\n",
        &id[..8],
        title.replace(char::is_control, "?")
    )
}

impl Command {
    pub fn run(self, settings: &Settings) -> Outcome {
        let history = history(settings)?;
        let builds = kfarm_dashboard::summaries(&history);
        let (name, format, output) = match self {
            Self::Export { id, format, output } => {
                (id, format, output.filter(|path| path.as_os_str() != "-"))
            }
            Self::List { json } => {
                let heading =
                    "id        state        files   hits  seconds  started               title\n"
                        .to_owned();
                print(if json {
                    serde_json::to_string_pretty(&builds)? + "\n"
                } else {
                    heading + &builds.iter().map(row).collect::<String>()
                });
                return Ok(());
            }
        };
        let Some(build) = builds.iter().find(|build| has_name(build, &name)) else {
            return Err(unknown_build(&name).into());
        };
        let id = &build.id;
        let is_page = output
            .as_ref()
            .and_then(|path| path.extension())
            .is_some_and(|end| end == "html" || end == "htm");
        let text = match format.unwrap_or(if is_page {
            Format::Html
        } else {
            Format::Perfetto
        }) {
            Format::Html => kfarm_dashboard::standalone_page(&history, id)
                .ok_or_else(|| unknown_build(&name))?,
            Format::Perfetto => {
                let stored = history
                    .log(id)
                    .and_then(|log| log.stored())
                    .ok_or_else(|| unknown_build(&name))?;
                format!(
                    "{}\n",
                    kfarm_dashboard::perfetto_trace(&Build::read(&stored)?)
                )
            }
        };
        match output {
            Some(path) => std::fs::write(&path, text)
                .map_err(|error| format!("cannot write {}: {error}", path.display()))?,
            None => print(text),
        }
        Ok(())
    }
}

/// A build is named by the start of its id or of its batch's id. `last` fits any build.
fn has_name(build: &Summary, name: &str) -> bool {
    name == "last"
        || build.id.starts_with(name)
        || build
            .batch
            .as_ref()
            .is_some_and(|batch| batch.starts_with(name))
}

fn unknown_build(name: &str) -> String {
    format!(
        "the history has no build {name:?}\n\
         kfarm: hint: `kfarm trace list` shows what it has, and `kfarm run -- ninja` adds one"
    )
}
