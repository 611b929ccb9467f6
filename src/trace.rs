//! `kfarm trace`

use crate::output::Form;
use crate::output::{Outcome, print, print_json};
use kfarm_dashboard::{Comparison, Viewer};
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
    List(Form),
    /// Show where two builds' times differ, which files missed and why, and which kernels changed
    Compare {
        /// The start of a build's id or of a batch's [default: the one before AFTER, in its folder]
        before: Option<String>,
        #[arg(default_value = "last")]
        after: String,
        #[command(flatten)]
        form: Form,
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
    let limit = settings.history_limit();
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

pub fn find(viewer: &mut Viewer, name: &str) -> Outcome<Build> {
    let hint =
        "kfarm: hint: `kfarm trace list` shows what it has, and `kfarm run -- ninja` adds one";
    Ok(viewer
        .find(name)
        .ok_or_else(|| format!("the history has no build {name:?}\n{hint}"))?)
}

fn list(viewer: &mut Viewer, form: Form) {
    let builds = viewer.summaries();
    if form.json {
        return print_json(&builds);
    }
    print("id        state        files   hits  seconds  started               title\n");
    print(builds.iter().map(row).collect::<String>());
}

fn compare(viewer: &mut Viewer, before: Option<String>, after: &str) -> Outcome<Comparison> {
    let after = find(viewer, after)?;
    let before = match before {
        Some(name) => find(viewer, &name)?,
        None => viewer.previous(&after.summary).ok_or(
            "the last build has no earlier one in its folder\nkfarm: hint: name two builds from `kfarm trace list`",
        )?,
    };
    Ok(viewer.compare(&before, &after))
}

fn export(
    viewer: &mut Viewer,
    name: &str,
    format: Option<Format>,
    output: Option<PathBuf>,
) -> Outcome {
    let build = find(viewer, name)?;
    let is_page = output
        .as_ref()
        .and_then(|path| path.extension())
        .is_some_and(|end| end == "html" || end == "htm");
    let text = match format.unwrap_or(if is_page {
        Format::Html
    } else {
        Format::Perfetto
    }) {
        Format::Html => kfarm_dashboard::standalone_page(viewer, &build),
        Format::Perfetto => format!("{}\n", kfarm_dashboard::perfetto_trace(&build)),
    };
    match output.filter(|path| path.as_os_str() != "-") {
        Some(path) => fs_err::write(path, text)?,
        None => print(text),
    }
    Ok(())
}

impl Command {
    pub fn run(self, settings: &Settings) -> Outcome {
        let viewer = &mut Viewer::new(history(settings)?);
        match self {
            Self::List(form) => list(viewer, form),
            Self::Compare {
                before,
                after,
                form,
            } => form.show(&compare(viewer, before, &after)?),
            Self::Export { id, format, output } => export(viewer, &id, format, output)?,
        }
        Ok(())
    }
}
