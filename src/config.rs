//! `kfarm config`

use crate::output::print;
use crate::output::print_json;
use kfarm_settings::{Kind, Settings, VARIABLES, Variable, nearest};
use serde_json::json;

/// The value as it may be shown, and where it came from.
fn describe(settings: &Settings, variable: &Variable) -> (String, String) {
    match settings.layers.get(variable) {
        Some(value) if variable.kind == Kind::Secret => {
            ("(hidden)".to_owned(), value.origin.to_string())
        }
        Some(value) if variable.kind == Kind::Stores => {
            let places = Vec::from_iter(settings.remote.iter().map(ToString::to_string));
            (places.join(","), value.origin.to_string())
        }
        Some(value) => (value.text.display().to_string(), value.origin.to_string()),
        None => (
            settings
                .computed_default(variable)
                .unwrap_or_else(|| variable.default.to_owned()),
            "default".to_owned(),
        ),
    }
}

pub fn show(settings: &Settings, as_json: bool) {
    let rows: Vec<(String, (String, String))> = VARIABLES
        .iter()
        .map(|at| (at.key(), describe(settings, at)))
        .collect();
    if as_json {
        let entries = rows
            .into_iter()
            .map(|(key, (value, origin))| (key, json!({ "value": value, "origin": origin })));
        print_json(&serde_json::Map::from_iter(entries));
    } else {
        let width = rows
            .iter()
            .map(|(_, (value, _))| value.chars().count())
            .max()
            .unwrap_or(0);
        for (key, (value, origin)) in rows {
            print(
                format!("{key:<17}{value:<width$}  {origin}").replace(char::is_control, "?") + "\n",
            );
        }
    }
    // Scripts may have variables of their own with this prefix, so one that is not known is no
    // error.
    for name in std::env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .filter(|name| name.starts_with("KFARM_"))
    {
        let is_known = name == "KFARM_AGENT_TOKEN_FILE"
            || VARIABLES.iter().any(|variable| variable.name == name);
        if let Some(near) = nearest(&name).filter(|_| !is_known) {
            eprintln!(
                "kfarm: warning: {name} is no setting. Did you mean {}?",
                near.name
            );
        }
    }
}
