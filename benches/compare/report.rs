//! A workload's rounds as a table.

use crate::rounds::{Case, Round};
use crate::tools::Tool;
use std::collections::BTreeSet;

/// The least, the median and the greatest.
pub fn spread(values: impl Iterator<Item = f64>) -> Option<[f64; 3]> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some([
        values[0],
        f64::midpoint(values[last / 2], values[last.div_ceil(2)]),
        values[last],
    ])
}

pub fn label(case: Case) -> &'static str {
    match case {
        Case::Cold => "cold",
        Case::ColdLink => "first link",
        Case::Repeat => "repeat",
        Case::Checkout => "second checkout",
        Case::Edit => "one kernel edited",
        Case::Relink => "relink",
        Case::AddedLine => "a line added at the top",
    }
}

pub fn median(rounds: &[Round], case: Case, tool: Tool) -> Option<f64> {
    Some(
        spread(
            rounds
                .iter()
                .filter_map(|round| Some(round.times.get(&(case, tool))?.wall)),
        )?[1],
    )
}

pub fn seconds(seconds: f64) -> String {
    if seconds < 1.0 {
        format!("{:.0} ms", seconds * 1e3)
    } else {
        format!("{seconds:.1} s")
    }
}

/// A table's cell for a ratio that is taken within each round.
fn ratio(rounds: &[Round], of: impl Fn(&Round) -> Option<f64>) -> String {
    match spread(rounds.iter().filter_map(of)) {
        Some([least, middle, most]) => format!("{middle:.2} ({least:.2}–{most:.2})"),
        None => String::new(),
    }
}

pub fn table(name: &str, rounds: &[Round]) -> String {
    let mut text = "| workload | case | stock | ccache | sccache | kfarm | stock ÷ kfarm | ccache ÷ kfarm | kfarm's CPU ÷ stock's | kfarm ÷ floor |\n".to_owned() + &"|---".repeat(10) + "|\n";
    for case in rounds[0]
        .times
        .keys()
        .map(|(case, _)| *case)
        .collect::<BTreeSet<_>>()
    {
        let times = [Tool::Stock, Tool::Ccache, Tool::Sccache, Tool::Kfarm]
            .map(|tool| median(rounds, case, tool).map(seconds).unwrap_or_default());
        let ratios = [
            ratio(rounds, |round| {
                Some(round.time(case, Tool::Stock)?.wall / round.time(case, Tool::Kfarm)?.wall)
            }),
            ratio(rounds, |round| {
                Some(round.time(case, Tool::Ccache)?.wall / round.time(case, Tool::Kfarm)?.wall)
            }),
            ratio(rounds, |round| {
                Some(round.time(case, Tool::Kfarm)?.cpu / round.time(case, Tool::Stock)?.cpu)
                    .filter(|_| case == Case::Cold)
            }),
            ratio(rounds, |round| {
                Some(round.time(case, Tool::Kfarm)?.wall / round.floor?)
                    .filter(|_| case == Case::Edit)
            }),
        ];
        text += &format!(
            "| {name} | {} | {} | {} |\n",
            label(case),
            times.join(" | "),
            ratios.join(" | ")
        );
    }
    text
}
