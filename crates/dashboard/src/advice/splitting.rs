//! Advice on code that was compiled in one piece, and could be split.

use super::misses::changed_files;
use super::replay::{Change, Replay, Work};
use super::text::{Advice, files};
use crate::commands::base_name;
use kfarm_proto::Span;
use kfarm_telemetry::names::*;
use std::collections::BTreeMap;

/// What a piece takes however small it is, and what it typically holds beside that.
const FIXED_SECONDS: f64 = 0.2;
const TYPICAL_PIECE_SECONDS: f64 = 1.0;
const MAX_PIECES: f64 = 64.0;

/// A trace knows nothing of the inside of a stock compile. In a typical one, the frontends take
/// this share, and each of these pieces takes its share.
const FRONTENDS_SHARE: f64 = 0.2;
const TYPICAL_PIECES: usize = 5;
const PIECE_SHARE: f64 = 0.17;

/// The reasons for leaving a command to the stock compiler that a change of its flags can mend.
const MENDABLE: [&str; 4] = ["unsupported-flag", "unsupported-step", "lto", "wrapper"];

/// Whether only the source had changed. Such an edit is taken to touch one piece.
fn is_edit(command: &Span) -> bool {
    let source = base_name(command.text(FILE));
    matches!(changed_files(command).as_deref(), Some([file]) if base_name(file) == source)
}

fn longest_run<'a>(replay: &Replay<'a>, span: &Span) -> Option<&'a Span> {
    let runs = replay.tree.descendants(span).into_iter();
    runs.filter(|span| span.is_work())
        .max_by(|a, b| a.seconds().total_cmp(&b.seconds()))
}

fn in_pieces(module: &Span, kernels: f64, is_edit: bool) -> Work {
    let rest = (module.seconds() - FIXED_SECONDS).max(0.0);
    let pieces = (rest / TYPICAL_PIECE_SECONDS)
        .clamp(2.0, MAX_PIECES)
        .min(kernels.max(1.0)) as usize;
    let each = FIXED_SECONDS + rest / pieces as f64;
    Work {
        alone: 0.0,
        parts: vec![each; if is_edit { 1 } else { pieces }],
    }
}

/// Spans with one cause, and the change that mending it makes.
type ByCause<'a> = BTreeMap<&'a str, (Vec<&'a Span>, Change<'a>)>;

pub(super) fn whole_modules(replay: &Replay<'_>) -> Vec<Advice> {
    let mut by_cause = ByCause::new();
    for command in replay.build.commands() {
        for code in replay.tree.descendants(command) {
            if let Some(message) = code.texts.get(WHOLE_MESSAGE)
                && let Some(run) = longest_run(replay, code)
            {
                let kernels = code.number(KERNELS).unwrap_or(1.0);
                let (commands, change) = by_cause.entry(message).or_default();
                change
                    .work
                    .insert(&run.id, in_pieces(run, kernels, is_edit(command)));
                commands.push(command);
                commands.dedup_by_key(|command| &command.id);
            }
        }
    }
    let each = by_cause
        .into_iter()
        .map(|(message, (commands, change))| Advice {
            kind: "whole-module",
            seconds: replay.gain(&change),
            title: format!("Let kfarm split {}", files(&commands)),
            detail: format!(
                "The device code was compiled in one piece, since {message}. \
             A function that only its own file needs can be static."
            ),
        });
    each.collect()
}

pub(super) fn fallbacks(replay: &Replay<'_>) -> Vec<Advice> {
    let mut by_cause = ByCause::new();
    for command in replay.build.commands() {
        let cause = [[FALLBACK, FALLBACK_MESSAGE], [WHOLE, WHOLE_MESSAGE]]
            .into_iter()
            .find(|[code, _]| MENDABLE.contains(&command.text(code)));
        if let Some([_, message]) = cause
            && let Some(run) = longest_run(replay, command)
        {
            let pieces = if is_edit(command) { 1 } else { TYPICAL_PIECES };
            let work = Work {
                alone: FRONTENDS_SHARE * run.seconds(),
                parts: vec![PIECE_SHARE * run.seconds(); pieces],
            };
            let (commands, change) = by_cause.entry(command.text(message)).or_default();
            change.work.insert(&run.id, work);
            commands.push(command);
        }
    }
    let each = by_cause
        .into_iter()
        .map(|(message, (commands, change))| Advice {
            kind: "fallback",
            seconds: replay.gain(&change),
            title: format!(
                "Change the flags that leave {} to the stock compiler",
                files(&commands)
            ),
            detail: format!("Nothing was split: {message}. The estimate is for a typical file."),
        });
    each.collect()
}
