//! A whole farm inside the launcher: the real coordinator and one real agent, joined by function calls.

use crate::stop::Stop;
use kfarm_agent::{Agent, JobSource, Tools, run_failure};
use kfarm_cache::Store;
use kfarm_coordinator::Coordinator;
use kfarm_proto::{ActionResult, Failure, Job, Toolchain};
use kfarm_toolchain::{Limits, Plan, Slots};
use std::path::Path;
use tokio::sync::OnceCell;

pub(crate) struct Embedded<'a> {
    pub store: Store,
    pub coordinator: Coordinator,
    plan: &'a Plan,
    limits: Limits,
    scratch: &'a Path,
    /// Identifying the tools takes a while the first time, so the frontends do not wait for it.
    agent: OnceCell<Agent>,
}

impl<'a> Embedded<'a> {
    pub fn new(plan: &'a Plan, store: Store, limits: Limits, scratch: &'a Path) -> Self {
        Self { coordinator: Coordinator::new(store.clone()), store, plan, limits, scratch, agent: OnceCell::new() }
    }

    async fn agent(&self) -> Result<&Agent, Failure> {
        let start = || async {
            let mut tools = Tools::default();
            for unit in &self.plan.units {
                let assemblers = unit.devices.iter().filter_map(|device| Some(&device.ptxas.as_ref()?.program));
                for program in assemblers.chain([&unit.clang]) {
                    let added = tools.add(program, &self.store, self.limits).await;
                    added.map_err(|error| run_failure(&program.display().to_string(), &error))?;
                }
            }
            Ok(Agent { tools, store: self.store.clone(), limits: self.limits, scratch: self.scratch.to_owned() })
        };
        self.agent.get_or_try_init(start).await
    }

    pub async fn toolchain(&self, clang: &Path, ptxas: Option<&Path>) -> Result<Toolchain, Failure> {
        let tools = &self.agent().await?.tools;
        Ok(Toolchain { clang: tools.digest(clang), ptxas: ptxas.and_then(|ptxas| tools.digest(ptxas)) })
    }

    /// Runs the agent for as long as `work` takes.
    pub async fn serving<T>(&self, slots: &Slots, work: impl Future<Output = Result<T, Stop>>) -> Result<T, Stop> {
        let serve = async {
            self.agent().await?.serve(self, slots).await;
            Err(Stop::fallback("environment", "the agent stopped"))
        };
        tokio::select! {
            done = work => done,
            stopped = serve => stopped,
        }
    }
}

impl JobSource for Embedded<'_> {
    async fn wait_for_work(&self) {
        self.coordinator.wait_for_work().await;
    }

    async fn lease(&self) -> Option<Job> {
        self.coordinator.lease()
    }

    async fn complete(&self, lease: u64, verdict: Result<ActionResult, Failure>) {
        self.coordinator.complete(lease, verdict).await;
    }
}
