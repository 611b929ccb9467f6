//! The manual says what the program does.

use crate::toolchain::repository;
use kfarm_settings::{Kind, Variable};
use std::path::PathBuf;

fn row(variable: &Variable) -> String {
    let key = if variable.kind == Kind::Secret {
        "none".to_owned()
    } else {
        format!("`{}`", variable.key())
    };
    format!(
        "| `{}` | {key} | {} | {} |\n",
        variable.name, variable.default, variable.meaning
    )
}

#[test]
fn the_table_of_variables_is_the_programs() {
    let table: String = kfarm_settings::VARIABLES.iter().map(row).collect();
    let page = std::fs::read_to_string(repository("docs/settings.md")).unwrap();
    assert!(
        page.contains(&format!("|---|\n{table}\n")),
        "docs/settings.md must hold these rows:\n{table}"
    );
}

fn pages() -> Vec<PathBuf> {
    let manual = std::fs::read_dir(repository("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    manual
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .chain(
            [
                "README.md",
                "CONTRIBUTING.md",
                "CHANGELOG.md",
                "ARCHITECTURE.md",
                "TESTING.md",
                "SIMULATOR.md",
                "BENCHMARKS.md",
            ]
            .map(repository),
        )
        .collect()
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase();
    words
        .replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "")
        .replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut count = 0;
    for page in pages() {
        for rest in std::fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            if link.starts_with("https://") {
                continue;
            }
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            assert!(target.exists(), "{}: {link}", page.display());
            if !wanted.is_empty() {
                let text = std::fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(
                    headings.any(|heading| anchor(heading) == wanted),
                    "{}: {link}",
                    page.display()
                );
            }
            count += 1;
        }
    }
    assert!(count > 100);
}

#[test]
fn every_source_path_that_a_page_names_exists() {
    let folders = [
        "agent/",
        "benches/",
        "coordinator/",
        "crates/",
        "launcher/",
        "proto/",
        "scripts/",
        "tests/",
    ];
    let mut count = 0;
    for page in pages() {
        for quoted in std::fs::read_to_string(&page).unwrap().split('`') {
            let path = quoted.split_whitespace().next().unwrap_or_default();
            if folders.iter().any(|folder| path.starts_with(folder)) {
                assert!(repository(path).exists(), "{}: {path}", page.display());
                count += 1;
            }
        }
    }
    assert!(count > 50);
}

#[test]
fn the_manual_stays_short() {
    let manual = pages()
        .into_iter()
        .filter(|page| page.starts_with(repository("docs")));
    let words = Vec::from_iter(manual.map(|page| {
        std::fs::read_to_string(page)
            .unwrap()
            .split_whitespace()
            .count()
    }));
    assert!(
        words.len() <= 14 && words.iter().sum::<usize>() <= 18_000,
        "{words:?}"
    );
}
