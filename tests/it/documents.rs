//! The manual says what the program does.

use crate::toolchain::repository;
use kfarm_settings::{Kind, Variable};

#[test]
fn the_table_of_variables_is_the_programs() {
    let row = |at: &Variable| {
        let key = if at.kind == Kind::Secret {
            "none".to_owned()
        } else {
            format!("`{}`", at.key())
        };
        format!(
            "| `{}` | {key} | {} | {} |\n",
            at.name, at.default, at.meaning
        )
    };
    let table: String = kfarm_settings::VARIABLES.iter().map(row).collect();
    let page = std::fs::read_to_string(repository("docs/settings.md")).unwrap();
    assert!(
        page.contains(&format!("|---|\n{table}\n")),
        "docs/settings.md must hold these rows:\n{table}"
    );
}
