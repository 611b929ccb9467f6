//! `kfarm submit` and `kfarm batch`.

mod databases;
mod lifetime;

use crate::sandbox::Sandbox;
use serde_json::{Value, json};

/// Writes a database with one entry for each command, whose last word is its source.
pub fn write_database(sandbox: &Sandbox, commands: &[&str]) {
    let entry = |command: &&str| {
        let command = command
            .replace("$GPU", sandbox.run("echo $GPU").trim())
            .replace("$CPU", sandbox.run("echo $CPU").trim());
        json!({ "directory": sandbox.path(""), "file": command.rsplit(' ').next(), "command": command })
    };
    sandbox.write(
        "compile_commands.json",
        Value::from_iter(commands.iter().map(entry)).to_string(),
    );
}

/// The counts that are not zero, as in `compiled=2 failed=1`.
fn counts(summary: &Value) -> String {
    let counts = summary["counts"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, count)| **count != 0);
    counts
        .map(|(name, count)| format!("{name}={count}"))
        .collect::<Vec<_>>()
        .join(" ")
}

fn status(sandbox: &Sandbox) -> Value {
    sandbox.json("kfarm batch status last --json")
}
