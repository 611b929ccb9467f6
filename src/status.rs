//! `kfarm status`

use crate::output::Form;
use crate::output::Outcome;
use crate::output::print;
use crate::output::print_json;
use kfarm_proto::{Digest, FarmStatus, Offer, Tool};
use kfarm_settings::Settings;
use kfarm_target::Role;
use kfarm_target::nvptx::ptxas::PTXAS;
use kfarm_transport::Fault;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    form: Form,
    /// The coordinator to ask [default: KFARM_URL]
    #[arg(long, value_name = "URL")]
    coordinator: Option<String>,
}

fn digest(tool: &Tool) -> String {
    tool.digest.clone().unwrap_or_default().short()
}

/// How many agents offer each tool, by its role, digest and version. `opt` goes with its clang, and
/// is left out.
fn toolchains(offers: &[Offer]) -> BTreeMap<(String, String, &str), usize> {
    let mut counts = BTreeMap::new();
    for tool in offers.iter().flat_map(|offer| &offer.tools) {
        if tool.role != Role::OPT.name() {
            *counts
                .entry((tool.role.clone(), digest(tool), tool.version.as_str()))
                .or_default() += 1;
        }
    }
    for compiler in offers.iter().flat_map(|offer| &offer.compilers) {
        let digest = Digest::of_all(compiler.parts.iter().flat_map(|part| &part.digest)).short();
        *counts
            .entry(("compiler".to_owned(), digest, &compiler.version))
            .or_default() += 1;
    }
    counts
}

fn digests(offer: &Offer, role: &Role) -> Vec<String> {
    offer.tools_of(role).map(digest).collect()
}

fn offers(status: &FarmStatus) -> Vec<Offer> {
    status
        .agents
        .iter()
        .map(|agent| agent.offer.clone().unwrap_or_default())
        .collect()
}

pub async fn ask(settings: &Settings, url: &str) -> Result<FarmStatus, Fault> {
    settings.connect(url, true, TIMEOUT).await?.status().await
}

pub fn as_json(status: &FarmStatus) -> Value {
    let offers = &offers(status);

    let agents = status.agents.iter().zip(offers).map(|(agent, offer)| {
        json!({
            "name": offer.name, "slots": offer.slots, "jobs": agent.jobs, "reports": agent.reports,
            "draining": agent.draining, "clang": digests(offer, &Role::CLANG), "ptxas": digests(offer, &PTXAS),
            "shares": offer.shares, "gpu": Some(&offer.gpu).filter(|gpu| !gpu.is_empty()), "confined": offer.confined,
            "takes_files": offer.takes_files,
        })
    });
    let tools = toolchains(offers).into_iter();
    let tools = tools.map(|((kind, digest, version), agents)| json!({ "kind": kind, "digest": digest, "version": version, "agents": agents }));
    json!({
        "agents": agents.collect::<Vec<_>>(),
        "faults": status.faults,
        "toolchains": tools.collect::<Vec<_>>(),
        "queue": { "queued": status.queued, "running": status.running, "lacks_agent": status.lacks_agent },
    })
}

fn as_text(status: &FarmStatus) -> String {
    let offers = &offers(status);
    let slots: u32 = offers.iter().map(|offer| offer.slots).sum();
    let mut lines = vec![format!(
        "queue: {} waiting, {} running",
        status.queued, status.running
    )];
    lines.extend(status.faults.iter().map(|fault| format!("fault: {fault}")));
    lines.push(format!("agents: {}, with {slots} slots", offers.len()));
    for (agent, offer) in status.agents.iter().zip(offers) {
        let mut notes = vec![
            format!("{} jobs on {} slots", agent.jobs, offer.slots),
            format!("{} done", agent.reports),
        ];
        if !offer.gpu.is_empty() {
            notes.push(format!("GPU {}", offer.gpu));
        }
        notes.extend(offer.shares.iter().map(|share| format!("shares {share}")));
        if !offer.takes_files {
            notes.push("takes no sent files".to_owned());
        }
        if !offer.confined {
            notes.push("not confined".to_owned());
        }
        if agent.draining {
            notes.push("draining".to_owned());
        }
        lines.push(format!("  {}: {}", offer.name, notes.join(", ")));
    }
    lines.push("toolchains:".to_owned());
    let tools = toolchains(offers).into_iter();
    lines.extend(tools.map(|((kind, digest, version), agents)| {
        format!("  {kind} {digest} on {agents} of the agents: {version}")
    }));
    // An agent's name must not be able to drive the terminal.
    lines
        .iter()
        .map(|line| line.replace(char::is_control, "?") + "\n")
        .collect()
}

impl Arguments {
    pub async fn run(self, settings: Settings) -> Outcome {
        let url = self
            .coordinator
            .or(settings.url.clone())
            .ok_or("there is no farm to ask\nkfarm: hint: set KFARM_URL")?;
        let status = ask(&settings, &url).await?;
        if self.form.json {
            print_json(&as_json(&status));
            return Ok(());
        }
        print(as_text(&status));
        Ok(())
    }
}
