//! `kfarm headers`

use crate::output::{Outcome, print};
use kfarm_settings::Settings;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A compile_commands.json, or the folder that has it
    #[arg(value_name = "BUILD_DIR", default_value = ".")]
    build: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self, settings: &Settings) -> Outcome<u8> {
        Ok(kfarm_commands::headers::run(
            settings,
            &self.build,
            |report| {
                if self.json {
                    print(format!("{:#}\n", serde_json::json!(report)));
                } else {
                    print(report);
                }
            },
        )?)
    }
}
