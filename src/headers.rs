//! `kfarm headers`

use crate::output::Form;
use crate::output::Outcome;
use kfarm_settings::Settings;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A compile_commands.json, or the folder that has it
    #[arg(value_name = "BUILD_DIR", default_value = ".")]
    build: PathBuf,
    #[command(flatten)]
    form: Form,
}

impl Arguments {
    pub fn run(self, settings: &Settings) -> Outcome<u8> {
        let print = |report: &_| self.form.show(report);
        Ok(kfarm_commands::headers::run(settings, &self.build, print)?)
    }
}
