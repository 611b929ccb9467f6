//! Finds how long the host frontend spent on each header at the top of a source, for advice on what
//! to precompile.
//!
//! The watch saw when each file was first read. A header's time runs from then until the source's
//! next header was read, or else the last file. So it lacks the last file's own text.

use kfarm_inputs::Observation;
use kfarm_telemetry::names::HEADERS;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

/// A header that takes less is not worth a line in the trace.
const LEAST: Duration = Duration::from_millis(10);

/// The name in an `#include`, with its quotes or brackets.
fn included_by(line: &str) -> Option<&str> {
    let directive = line.strip_prefix('#')?.trim_start();
    let name = directive.strip_prefix("include")?.trim_start();
    let end = name.strip_prefix(['<', '"'])?.find(['>', '"'])?;
    Some(&name[..end + 2])
}

fn is_named(path: &Path, name: &str) -> bool {
    let parts = Path::new(&name[1..name.len() - 1]).components();
    let ending: PathBuf = parts
        .filter(|part| matches!(part, Component::Normal(_)))
        .collect();
    path.ends_with(ending)
}

/// `reads` are in order of time. A header that comes after code cannot be precompiled.
fn times<'a>(source: &'a str, mut reads: &[(Instant, PathBuf)]) -> Vec<(&'a str, Duration)> {
    let mut starts: Vec<(Option<&str>, Instant)> = Vec::new();
    let mut is_after_code = false;
    let end = reads.last().map(|(time, _)| (None, *time));
    for line in source.lines().map(str::trim) {
        is_after_code |= line.ends_with(['{', '}', ';']) && !line.starts_with(['/', '*', '#']);
        if let Some(name) = included_by(line)
            && let Some(place) = reads.iter().position(|(_, path)| is_named(path, name))
        {
            starts.push(((!is_after_code).then_some(name), reads[place].0));
            reads = &reads[place + 1..];
        }
    }
    starts.extend(end);
    starts
        .windows(2)
        .filter_map(|pair| Some((pair[0].0?, pair[1].1 - pair[0].1)))
        .collect()
}

/// Call this as soon as the host frontend has ended.
pub(super) fn note(source: &Path, observation: &Observation) {
    kfarm_telemetry::annotate(|span| {
        let text = kfarm_inputs::text_of(source).unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        let lines: Vec<String> = times(&text, &observation.reads())
            .into_iter()
            .filter(|(_, time)| *time >= LEAST)
            .map(|(name, time)| format!("{:.3} {name}", time.as_secs_f64()))
            .collect();
        if !lines.is_empty() {
            span.set(HEADERS, lines.join("\n"));
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_takes_until_the_next_and_none_counts_after_code() {
        let source = "// A licence;\r\n#include <vector>\r\n # include\"../é/b.h\" // why\n\
            #include <absent>\n#include MACRO\nint x;\n#include \"late.h\"\n";
        let start = Instant::now();
        let reads = [
            (0, "a.cpp"),
            (1, "/usr/vector"),
            (2, "/usr/bits/v.h"),
            (5, "src/../é/b.h"),
            (7, "late.h"),
            (20, "inner.h"),
        ];
        let reads = reads.map(|(time, path)| (start + Duration::from_secs(time), path.into()));
        assert_eq!(
            times(source, &reads),
            [
                ("<vector>", Duration::from_secs(4)),
                ("\"../é/b.h\"", Duration::from_secs(2))
            ]
        );
    }
}
