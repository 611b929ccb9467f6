//! `kfarm advise`

use crate::output::Form;
use crate::output::{Outcome, print, print_json};
use crate::trace;
use kfarm_dashboard::Viewer;
use kfarm_launcher::console::printable;
use kfarm_settings::Settings;
use serde_json::json;

#[derive(clap::Args)]
pub struct Arguments {
    /// The start of a build's id or of a batch's, or `last`
    #[arg(default_value = "last")]
    build: String,
    #[command(flatten)]
    form: Form,
}

impl Arguments {
    pub fn run(self, settings: &Settings) -> Outcome {
        let mut viewer = Viewer::new(trace::history(settings)?);
        let build = trace::find(&mut viewer, &self.build)?;
        let advice = viewer.advice(&build);
        let summary = &build.summary;
        if self.form.json {
            print_json(&json!({ "build": summary, "advice": advice }));
            return Ok(());
        }
        let verdict = if summary.state == "running" {
            "It is still running, and gets advice once it has ended."
        } else if advice.is_empty() {
            "kfarm sees nothing that would shorten it much."
        } else {
            "Each of these would shorten it by about the time beside it:"
        };
        let (id, title) = (&summary.id[..8], printable(&summary.title));
        print(format!(
            "Build {id} ({title}) took {:.1} s. {verdict}\n",
            summary.seconds
        ));
        for advice in advice {
            let [title, detail] = [&advice.title, &advice.detail].map(|text| printable(text));
            print(format!(
                "\n{:>7.1} s  {title}\n{:11}{detail}\n",
                advice.seconds, ""
            ));
        }
        Ok(())
    }
}
