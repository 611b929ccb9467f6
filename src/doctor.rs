//! `kfarm doctor`

use crate::output::Form;
use crate::output::print;
use crate::output::print_json;
use kfarm_commands::doctor::{self, Findings};
use kfarm_settings::{Settings, SettingsError};
use std::ffi::OsString;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also build self-checking programs with and without kfarm, run both on the GPU, and compare
    /// results and times
    #[arg(long)]
    gpu: bool,
    #[command(flatten)]
    form: Form,
    /// The compiler, the offload flags, or both, as in
    /// `clang++-19 --offload-arch=sm_90 --cuda-path=DIR`
    #[arg(
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "COMPILER_AND_FLAGS"
    )]
    command: Vec<OsString>,
}

impl Arguments {
    /// The parser takes all that follows a compiler for its flags, so the doctor's own are looked
    /// for there too.
    fn take_flag(&mut self, flag: &str) -> bool {
        self.command.extract_if(.., |word| word == flag).count() > 0
    }

    pub fn run(mut self, settings: Result<Settings, SettingsError>) -> u8 {
        let on_gpu = self.take_flag("--gpu") || self.gpu;
        let as_json = self.take_flag("--json") || self.form.json;
        let mut findings = if as_json {
            Findings::new(|_| ())
        } else {
            Findings::new(|finding| print(format_args!("{finding}\n")))
        };
        doctor::examine(settings, &self.command, on_gpu, &mut findings);
        if as_json {
            print_json(&findings);
        }
        u8::from(!findings.healthy)
    }
}
