//! A whole farm inside the launcher: the real coordinator and one real agent, joined by channels.

use kfarm_agent::{Agent, Memory, ToolKind, Tools, run_failure};
use kfarm_cache::{DiskCache, Store};
use kfarm_coordinator::{Coordinator, Policy};
use kfarm_proto::agent_message::Message;
use kfarm_proto::{AgentMessage, Failure, Hello, Toolchain};
use kfarm_toolchain::{Limits, Slots};
use std::path::{Path, PathBuf};
use tokio::sync::OnceCell;
use tokio::sync::mpsc::unbounded_channel;
use tokio_stream::wrappers::UnboundedReceiverStream;

pub(super) struct Embedded<'a> {
    pub store: Store,
    pub coordinator: Coordinator,
    cache: Option<DiskCache>,
    programs: Vec<(ToolKind, PathBuf)>,
    limits: Limits,
    scratch: &'a Path,
    /// Identifying the tools takes a while the first time, so the frontends do not wait for it.
    agent: OnceCell<Agent>,
}

impl<'a> Embedded<'a> {
    pub fn new(programs: Vec<(ToolKind, PathBuf)>, cache: Option<DiskCache>, limits: Limits, scratch: &'a Path) -> Self {
        let store = Store::local(cache.clone());
        let coordinator = Coordinator::in_memory(store.clone(), Policy::UNLIMITED);
        Self { store, coordinator, cache, programs, limits, scratch, agent: OnceCell::new() }
    }

    async fn agent(&self) -> Result<&Agent, Failure> {
        let start = || async {
            let mut tools = Tools::default();
            for (kind, program) in &self.programs {
                let added = tools.add(*kind, program, self.cache.as_ref(), self.limits).await;
                added.map_err(|error| run_failure(&program.display().to_string(), &error))?;
            }
            let (limits, scratch) = (self.limits, self.scratch.to_owned());
            // The user's own tools run the user's own code, and the machine's slots are their only bound.
            Ok(Agent {
                name: kfarm_toolchain::host_name(),
                service: "kfarm",
                tools,
                limits,
                memory: Memory::new(u64::MAX),
                scratch,
                shares: Vec::new(),
                confine: false,
                gpu: None,
            })
        };
        self.agent.get_or_try_init(start).await
    }

    pub async fn toolchain(&self, clang: &Path, ptxas: Option<&Path>) -> Result<Toolchain, Failure> {
        let tools = &self.agent().await?.tools;
        Ok(Toolchain { clang: tools.digest(clang), ptxas: ptxas.and_then(|ptxas| tools.digest(ptxas)), opt: None })
    }

    /// `None` before they are identified.
    pub fn tools(&self) -> Option<&Tools> {
        Some(&self.agent.get()?.tools)
    }

    /// Runs until it is dropped. Returns only if the agent cannot start.
    pub async fn serve(&self, slots: &Slots) -> Failure {
        let agent = match self.agent().await {
            Ok(agent) => agent,
            Err(failure) => return failure,
        };
        let ((to_agent, assignments), (to_coordinator, messages)) = (unbounded_channel(), unbounded_channel());
        let hello = Hello { offer: Some(agent.offer(slots)), resumed: Vec::new() };
        let report = |report| drop(to_coordinator.send(AgentMessage { message: Some(Message::Report(report)) }));
        futures::join!(
            self.coordinator.attend(hello, UnboundedReceiverStream::new(messages), to_agent),
            self.coordinator.run(),
            agent.serve(&self.store, slots, assignments, report),
        );
        Failure::environment("the embedded agent stopped")
    }
}
