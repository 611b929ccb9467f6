//! What an agent has, and what it offers to a coordinator.

use crate::gpu::Gpu;
use crate::memory::Memory;
use crate::tools::Tools;
use kfarm_process::{Limits, Slots, confinement};
use kfarm_proto::{Offer, VERSIONS};
use kfarm_target::Role;
use std::path::PathBuf;

pub struct Agent {
    pub name: String,
    /// The service that its spans name.
    pub service: &'static str,
    pub tools: Tools,
    pub limits: Limits,
    pub memory: Memory,
    /// Each job gets a folder in this one.
    pub scratch: PathBuf,
    /// Absolute folders that clients see as this agent does.
    pub shares: Vec<PathBuf>,
    /// Run tools under Landlock where the kernel has it.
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
        self.can_redirect && compilers.all(|clang| clang.files.is_some())
    }

    pub fn offer(&self, slots: &Slots) -> Offer {
        let can_confine_tools = self.tools.all().iter().all(|tool| tool.files.is_some());
        let mut offer = Offer {
            name: self.name.clone(),
            format: VERSIONS.action,
            slots: slots.count().get().min(self.memory.slots()) as u32,
            shares: self
                .shares
                .iter()
                .map(|share| share.display().to_string())
                .collect(),
            gpu: self.gpu.as_ref().map(Gpu::architecture).unwrap_or_default(),
            confined: self.confine && can_confine_tools && confinement::is_available(),
            takes_files: self.takes_files(),
            ..Offer::default()
        };
        for tool in self.tools.all() {
            // Copies of one program are offered once.
            if !offer.has_tool(&tool.role, &tool.digest) {
                offer.add_tool(&tool.role, tool.digest.clone(), &tool.version);
            }
        }
        offer
    }
}
