//! A whole farm inside the launcher: the real coordinator and one real agent, joined by channels.

use kfarm_agent::{Agent, Tools};
use kfarm_cache::shared::SharedStore;
use kfarm_cache::{DiskCache, Store};
use kfarm_coordinator::{Coordinator, Policy};
use kfarm_process::{Limits, Slots, host_name};
use kfarm_proto::agent_message::Message;
use kfarm_proto::{AgentMessage, Digest, Failure, Hello};
use kfarm_target::Role;
use kfarm_telemetry::OrLog;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::sync::OnceCell;
use tokio::sync::mpsc::unbounded_channel;
use tokio_stream::wrappers::UnboundedReceiverStream;

pub(super) struct Embedded<'a> {
    pub store: Store,
    pub coordinator: Coordinator,
    cache: Option<DiskCache>,
    programs: Vec<(Role, PathBuf)>,
    limits: Limits,
    scratch: &'a Path,
    /// The agent starts on first use, since identifying its tools takes a while the first time.
    agent: OnceCell<Agent>,
}

impl<'a> Embedded<'a> {
    pub fn new(
        programs: Vec<(Role, PathBuf)>,
        cache: Option<DiskCache>,
        shared: Arc<[SharedStore]>,
        limits: Limits,
        scratch: &'a Path,
    ) -> Self {
        let store = Store::local(cache.clone()).in_front_of(shared);
        let coordinator = Coordinator::in_memory(store.clone(), Policy::UNLIMITED);
        Self {
            store,
            coordinator,
            cache,
            programs,
            limits,
            scratch,
            agent: OnceCell::new(),
        }
    }

    async fn agent(&self) -> Result<&Agent, Failure> {
        self.agent.get_or_try_init(|| self.start_agent()).await
    }

    async fn start_agent(&self) -> Result<Agent, Failure> {
        let mut tools = Tools::default();
        for (role, program) in &self.programs {
            tools
                .add(role.clone(), program, self.cache.as_ref(), self.limits)
                .await?;
        }
        // The user's own tools run the user's own code, and the machine's slots are their only
        // bound.
        Ok(Agent {
            name: host_name(),
            service: "kfarm",
            tools,
            limits: self.limits,

            scratch: self.scratch.to_owned(),
            shares: Vec::new(),
            confine: false,
            watch_method: None,
            can_redirect: false,
            gpu: None,
        })
    }

    pub async fn tool_digest(&self, program: &Path) -> Result<Digest, Failure> {
        let digest = self.agent().await?.tools.digest(program);
        digest.ok_or_else(|| {
            Failure::invalid(format!(
                "{} is none of the command's tools",
                program.display()
            ))
        })
    }

    /// Returns `None` before the tools are identified.
    pub fn tools(&self) -> Option<&Tools> {
        Some(&self.agent.get()?.tools)
    }

    /// Runs until it is dropped. Returns only if the agent cannot start.
    pub async fn serve(&self, slots: &Slots) -> Failure {
        let agent = match self.agent().await {
            Ok(agent) => agent,
            Err(failure) => return failure,
        };
        let (to_agent, assignments) = unbounded_channel();
        let (to_coordinator, messages) = unbounded_channel();
        let hello = Hello {
            offer: Some(agent.offer(slots)),
            resumed: Vec::new(),
        };
        let jobs = agent.serve(&self.store, slots, assignments, |report| {
            let message = Some(Message::Report(report));
            to_coordinator
                .send(AgentMessage { message })
                .or_log("a job's report is lost");
        });
        futures::join!(
            self.coordinator
                .attend(hello, UnboundedReceiverStream::new(messages), to_agent),
            self.coordinator.run(),
            jobs
        );
        Failure::environment("the embedded agent stopped")
    }
}
