//! What an agent has, and what it offers to a coordinator.

use crate::compilers::Compiler;
use crate::gpu::Gpu;

use crate::tools::{Tool, Tools};
use kfarm_process::{Limits, Slots, confinement};
use kfarm_proto::{Cost, Offer};
use kfarm_target::Role;
use std::path::PathBuf;

pub struct Agent {
    pub name: String,
    /// The service that its spans name.
    pub service: &'static str,
    pub tools: Tools,
    pub limits: Limits,

    /// Each job gets a folder in this one.
    pub scratch: PathBuf,
    /// Absolute folders that clients see as this agent does.
    pub shares: Vec<PathBuf>,
    /// The jobs are other people's, so their tools must be kept from this machine's files.
    pub confine: bool,
    /// Without one, the agent runs no frontends.
    pub watch_method: Option<kfarm_watch::Method>,
    /// Whether ptrace works, by which tools are led to the files that a client has sent.
    pub can_redirect: bool,
    pub gpu: Option<Gpu>,
}

impl Agent {
    /// A clang that is a script needs the machine's own files.
    pub(crate) fn takes_files(&self) -> bool {
        let mut compilers = self
            .tools
            .all()
            .iter()
            .filter(|tool| tool.role == Role::CLANG);
        self.can_redirect && compilers.all(|clang| !clang.is_script)
    }

    /// Whether Landlock cannot confine the tool, so that it must be watched.
    pub(crate) fn must_guard(&self, tool: &Tool) -> bool {
        self.confine && (tool.is_script || !confinement::is_available())
    }

    /// A tool that this machine has no way to confine.
    pub fn unconfined_tool(&self) -> Option<&Tool> {
        let mut tools = self.tools.all().iter();
        tools.find(|tool| self.watch_method.is_none() && self.must_guard(tool))
    }

    pub fn offer(&self, slots: &Slots) -> Offer {
        let mut offer = Offer {
            name: self.name.clone(),

            // It leases no more jobs than it could start.
            slots: (slots.total_memory() / Cost::SMALL.memory).clamp(1, slots.count().get() as u64)
                as u32,
            memory: slots.total_memory(),
            shares: self
                .shares
                .iter()
                .map(|share| share.display().to_string())
                .collect(),
            gpu: self.gpu.as_ref().map(Gpu::architecture).unwrap_or_default(),
            confined: self.confine,
            takes_files: self.takes_files(),
            compilers: self.tools.compilers.iter().map(Compiler::offer).collect(),
            ..Offer::default()
        };
        for tool in self.tools.all() {
            // Copies of one program are offered once.
            if !offer.has_tool(&tool.role, &tool.digest) {
                offer.tools.push(kfarm_proto::Tool::new(
                    &tool.role,
                    tool.digest.clone(),
                    &tool.version,
                ));
            }
        }
        offer
    }
}
