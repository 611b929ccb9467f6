//! `kfarm kernels`

use crate::output::Form;
use crate::output::Outcome;
use kfarm_commands::kernels::{Report, compare, gather};
use kfarm_settings::Settings;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// An object, an archive, a program, or a folder with objects in it
    #[arg(value_name = "OBJECT|BUILD_DIR")]
    path: PathBuf,
    #[command(flatten)]
    form: Form,
    /// Fail if a kernel has lower occupancy, or needs more registers, spills, stack, shared memory
    /// or repairs, than in this earlier --json
    #[arg(long, visible_alias = "against", value_name = "OLD.json")]
    baseline: Option<PathBuf>,
}

impl Arguments {
    pub async fn run(self, settings: Settings) -> Outcome {
        let old = self.baseline.as_deref().map(Report::load).transpose()?;
        let report = gather(&self.path, settings.cache().as_ref()).await?;
        self.form.show(&report);
        if report.objects_with_bitcode > 0 {
            let count = report.objects_with_bitcode;
            eprintln!(
                "kfarm: note: {count} objects hold bitcode for LTO. Their kernels are in the linked program"
            );
        }
        let Some(old) = old else { return Ok(()) };
        let comparison = compare(&old, &report);
        for line in comparison.worse.iter() {
            eprintln!("{line}");
        }
        match (comparison.worse.len(), comparison.matched) {
            (_, 0) if !old.kernels.is_empty() => {
                Err("the two reports have no kernel in common".into())
            }
            (0, matched) => {
                eprintln!(
                    "kfarm: compared {matched} of {} kernels, and none got worse",
                    report.kernels.len()
                );
                Ok(())
            }
            (worse, matched) => Err(format!("{worse} of {matched} kernels got worse").into()),
        }
    }
}
