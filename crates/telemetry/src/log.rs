//! Sets up the log. Until [`start`] is called, a log line costs one comparison and nothing else.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::str::FromStr;

use tracing::{Level, Metadata};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{FilterExt, LevelFilter, Targets, filter_fn};
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Which lines to log, as in `debug` or `kfarm_launcher=debug,kfarm_process=off`.
#[derive(Clone, Debug)]
pub struct Filter(Targets);

impl Filter {
    pub fn at_level(level: Level) -> Self {
        Self(Targets::new().with_default(level))
    }

    /// Returns `None` for a malformed filter. `tracing` would take a mistyped level for the name of
    /// a crate and log nothing, so a word without `=` must be a level or one of kfarm's modules.
    pub fn parse(text: &str) -> Option<Self> {
        let directives: Vec<&str> = text
            .split(',')
            .map(str::trim)
            .filter(|directive| !directive.is_empty())
            .collect();
        for directive in &directives {
            if !directive.contains('=') && !directive.starts_with("kfarm") {
                LevelFilter::from_str(directive).ok()?;
            }
        }
        directives.join(",").parse().ok().map(Self)
    }
}

/// Starts the log, in a file or else on standard error. Many processes can append to one file.
pub fn start(filter: Filter, file: Option<&Path>, as_json: bool) -> io::Result<()> {
    let writer = match file {
        Some(path) => {
            let file: File = fs_err::File::options()
                .append(true)
                .create(true)
                .open(path)?
                .into();
            let file = std::sync::Arc::new(file);
            BoxMakeWriter::new(move || OneLine(file.clone()))
        }
        None => BoxMakeWriter::new(|| OneLine(io::stderr())),
    };
    let shows_modules =
        filter.0.iter().next().is_some() || filter.0.default_level() > Some(LevelFilter::INFO);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_target(shows_modules)
        .log_internal_errors(false);
    let lines = if as_json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines.boxed()
    };

    let chosen = filter
        .0
        .with_target(module_path!(), Level::ERROR)
        .and(filter_fn(is_safe));
    tracing_subscriber::registry()
        .with(lines.with_filter(chosen))
        .try_init()
        .map_err(io::Error::other)
}

/// Puts the process's id into each line that this thread logs from now on.
pub fn name_process() {
    std::mem::forget(tracing::error_span!("process", id = std::process::id()).entered());
}

/// The debug lines of libraries are never logged, since those for HTTP could show a token.
fn is_safe(line: &Metadata<'_>) -> bool {
    line.target().starts_with("kfarm") || *line.level() <= Level::INFO
}

/// Writes each event as one line, with one system call. A file's name or a tool's message can then
/// neither forge a line nor be torn by another process's.
struct OneLine<W>(W);

impl<W: Write> Write for OneLine<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(event)
            .trim_end()
            .replace('\n', "\\n")
            .replace(char::is_control, "?");
        self.0.write_all((line + "\n").as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_levels_and_modules() {
        for good in [
            "debug",
            "DEBUG",
            "off",
            "info, kfarm_process=debug,",
            "kfarm_launcher::link",
        ] {
            assert!(Filter::parse(good).is_some(), "{good}");
        }
        for bad in ["debgu", "yes", "kfarm=loud", "a=b=c"] {
            assert!(Filter::parse(bad).is_none(), "{bad}");
        }
    }
}
