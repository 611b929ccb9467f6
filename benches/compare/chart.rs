//! Draws the cold build and the edit of each workload as bars.

use crate::failure::Result;
use crate::report::{label, median, seconds};
use crate::rounds::{Case, Round};
use crate::tools::Tool;
use std::collections::BTreeMap;
use std::path::Path;

const CASES: [Case; 2] = [Case::Cold, Case::Edit];
const BARS: [(Tool, &str); 4] = [
    (Tool::Stock, "#8b95a1"),
    (Tool::Ccache, "#9dbdf5"),
    (Tool::Sccache, "#cdb4f2"),
    (Tool::Kfarm, "#0d9488"),
];

/// By workload, then as `CASES` and `BARS`.
type Medians = BTreeMap<String, [[Option<f64>; 4]; 2]>;

fn draw(all: &Medians) -> String {
    let mut shapes = String::new();
    let mut top = 44;
    for (column, case) in CASES.into_iter().enumerate() {
        shapes += &format!(
            "<text x='{}' y='26' font-weight='bold' font-size='14'>{}</text>\n",
            190 + column * 320,
            label(case)
        );
    }
    for (name, cases) in all {
        let name = name.replace(['<', '&'], "?");
        shapes += &format!(
            "<text x='12' y='{}' font-weight='bold'>{name}</text>\n",
            top + 11
        );
        for (row, (tool, colour)) in BARS
            .iter()
            .enumerate()
            .filter(|(row, _)| cases[0][*row].is_some())
        {
            shapes += &format!(
                "<text x='182' y='{}' text-anchor='end'>{}</text>\n",
                top + 11,
                tool.name()
            );
            for (column, times) in cases.iter().enumerate() {
                let Some(time) = times[row] else { continue };
                let left = 190 + column * 320;
                let length = (240.0 * time
                    / times
                        .iter()
                        .flatten()
                        .fold(0.0, |most, time| time.max(most)))
                    as usize;
                shapes += &format!(
                    "<rect x='{left}' y='{top}' width='{length}' height='13' rx='2' fill='{colour}'/>"
                );
                shapes += &format!(
                    "<text x='{}' y='{}'>{}</text>\n",
                    left + length + 6,
                    top + 11,
                    seconds(time)
                );
            }
            top += 16;
        }
        top += 14;
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='820' height='{top}' font-family='sans-serif' font-size='12' fill='#17202b'>\n\
         <rect width='820' height='{top}' fill='white'/>\n{shapes}</svg>\n"
    )
}

/// Adds the workload to those of earlier runs, and draws them all.
pub fn keep(results: &Path, name: &str, rounds: &[Round]) -> Result {
    let file = results.join("medians.json");
    let mut all: Medians = std::fs::read(&file)
        .ok()
        .and_then(|text| serde_json::from_slice(&text).ok())
        .unwrap_or_default();
    all.insert(
        name.to_owned(),
        CASES.map(|case| BARS.map(|(tool, _)| median(rounds, case, tool))),
    );
    std::fs::write(file, serde_json::to_vec(&all)?)?;
    Ok(std::fs::write(results.join("chart.svg"), draw(&all))?)
}
