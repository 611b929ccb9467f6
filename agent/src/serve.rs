//! The agent's loop: wait for work, take a slot, lease a job, run it, report.

use crate::tools::Tools;
use crate::workdir::Workdir;
use crate::{codegen, host_backend};
use futures::StreamExt;
use kfarm_cache::Store;
use kfarm_proto::action::Kind;
use kfarm_proto::{ACTION_FORMAT, Action, ActionResult, Failure, Job};
use kfarm_toolchain::{Limits, Slots};
use std::path::PathBuf;
use std::time::Instant;

/// A coordinator, as an agent sees it.
pub trait JobSource {
    /// Returns once a job may be there to lease.
    fn wait_for_work(&self) -> impl Future<Output = ()>;

    fn lease(&self) -> impl Future<Output = Option<Job>>;

    fn complete(&self, lease: u64, verdict: Result<ActionResult, Failure>) -> impl Future<Output = ()>;
}

pub struct Agent {
    pub tools: Tools,
    pub store: Store,
    pub limits: Limits,
    /// Each job gets a folder in this one.
    pub scratch: PathBuf,
}

impl Agent {
    /// Serves until it is dropped, which ends the tools that it is running.
    ///
    /// It leases only with a slot in hand, so a long job that is queued late still goes before shorter ones.
    pub async fn serve(&self, source: &impl JobSource, slots: &Slots) {
        let leases = futures::stream::repeat(()).then(|()| async {
            source.wait_for_work().await;
            let slot = slots.acquire().await;
            source.lease().await.map(|job| (job, slot))
        });
        let run = |leased: Option<(Job, _)>| async {
            let Some((job, slot)) = leased else { return };
            let verdict = self.run(job.action.unwrap_or_default()).await;
            drop(slot);
            source.complete(job.lease, verdict).await;
        };
        leases.for_each_concurrent(None, run).await;
    }

    pub async fn run(&self, action: Action) -> Result<ActionResult, Failure> {
        if action.format != ACTION_FORMAT {
            return Err(Failure::invalid(format!("the agent does not know actions of format {}", action.format)));
        }
        let start = Instant::now();
        let toolchain = action.toolchain.unwrap_or_default();
        let workdir = Workdir::new(self)?;
        let result = match action.kind {
            Some(Kind::Codegen(piece)) => codegen::run(&workdir, &self.tools, &toolchain, &piece).await,
            Some(Kind::HostBackend(module)) => host_backend::run(&workdir, &self.tools, &toolchain, &module).await,
            None => Err(Failure::invalid("the agent does not know the action's kind")),
        };
        Ok(ActionResult { millis: start.elapsed().as_millis() as u64, ..result? })
    }
}
