//! The agent's loop: take assignments, run each job when it has a slot and the memory, and report.

use crate::agent::Agent;
use crate::workdir::Workdir;
use crate::{codegen, frontends, host_backend, parts, sent_files};
use futures::StreamExt;
use futures::future::{AbortHandle, abortable};
use futures::stream::FuturesUnordered;
use kfarm_cache::Store;
use kfarm_process::Slots;
use kfarm_proto::action::Kind;
use kfarm_proto::{Action, ActionResult, Assignment, Cost, Digest, Failure, Job, Report};
use kfarm_telemetry::metrics::{AGENT, count_verdict};
use kfarm_telemetry::{Context, Process, meter};

use std::collections::HashMap;
use std::time::Instant;
use tokio::sync::mpsc::UnboundedReceiver;

/// How a job's blobs reach the coordinator's store: inside one process, or over a network.
pub trait Blobs {
    /// A store for one job, which holds its inputs.
    fn fetch(&self, inputs: Vec<Digest>) -> impl Future<Output = Result<Store, Failure>>;

    fn deliver(
        &self,
        store: &Store,
        outputs: Vec<Digest>,
    ) -> impl Future<Output = Result<(), Failure>>;
}

/// An agent inside a launcher uses the coordinator's own store.
impl Blobs for Store {
    async fn fetch(&self, _inputs: Vec<Digest>) -> Result<Store, Failure> {
        Ok(self.clone())
    }

    async fn deliver(&self, _store: &Store, _outputs: Vec<Digest>) -> Result<(), Failure> {
        Ok(())
    }
}

impl Agent {
    /// Serves until the assignments end. That, or dropping it, ends the tools that it is running.
    pub async fn serve(
        &self,
        blobs: &impl Blobs,
        slots: &Slots,
        mut assignments: UnboundedReceiver<Assignment>,
        report: impl Fn(Report),
    ) {
        let mut running = FuturesUnordered::new();
        let mut stoppers: HashMap<u64, AbortHandle> = HashMap::new();
        loop {
            AGENT.held_jobs.set(stoppers.len() as i64);
            tokio::select! {
                assignment = assignments.recv() => {
                    let Some(Assignment { jobs, cancelled }) = assignment else { return };
                    for lease in cancelled {
                        if let Some(stopper) = stoppers.remove(&lease) {
                            stopper.abort();
                        }
                    }
                    for job in jobs {
                        let lease = job.lease;
                        let (work, stopper) = abortable(self.report(job, blobs, slots));
                        stoppers.insert(lease, stopper);
                        running.push(work);
                    }
                }
                Some(ended) = running.next() => {
                    if let Ok(done) = ended
                        && stoppers.remove(&done.lease).is_some()
                    {
                        report(done);
                    }
                }
            }
        }
    }

    async fn report(&self, job: Job, blobs: &impl Blobs, slots: &Slots) -> Report {
        let action = job.action.unwrap_or_default();
        let parent = Context::parse(&job.traceparent);
        let start = Instant::now();
        let trace_id = parent.as_ref().map(|parent| parent.trace.clone());
        let process = parent.as_ref().map(|_| Process {
            service: self.service,
            name: self.name.clone(),
        });
        let (verdict, spans) = kfarm_telemetry::record(
            process,
            parent,
            "run job",
            self.take(&action, job.memory, blobs, slots),
        )
        .await;
        let stage = action.stage();
        let seconds = start.elapsed().as_secs_f64();
        let result = count_verdict((&AGENT.jobs, &AGENT.repairs), stage, &verdict);
        AGENT.job_seconds.0.observe(seconds);
        tracing::info!(trace_id, stage, result, seconds, "a job ended");
        if let Err(failure) = &verdict {
            tracing::debug!("the job failed: {failure}");
        }

        let verdict = match verdict {
            Ok(result) => Ok(ActionResult { spans, ..result }),
            Err(failure) => Err(Failure { spans, ..failure }),
        };
        Report {
            lease: job.lease,
            verdict: Some(verdict.into()),
        }
    }

    async fn take(
        &self,
        action: &Action,
        memory: u64,
        blobs: &impl Blobs,
        slots: &Slots,
    ) -> Result<ActionResult, Failure> {
        let mut store = blobs.fetch(action.inputs()).await?;
        let sent = sent_files::contents(&store, action).await?;
        if !sent.is_empty() {
            store = blobs.fetch([action.inputs(), sent].concat()).await?;
        }
        let run = async |memory| {
            let _slot = slots.acquire(Cost { millis: 0, memory }).await;
            meter::measure(kfarm_telemetry::work(
                &action.title(),
                self.run(action, &store),
            ))
            .await
        };
        let (mut result, mut cost) = run(memory).await;
        if cost.memory == u64::MAX && memory < slots.total_memory() {
            tracing::info!("running a job again alone, since its tool was killed");
            (result, cost) = run(u64::MAX).await;
        }
        let (mut result, mut outputs) = result?;
        result.memory = cost.memory;
        if let Some(tool) = self.tools.changed() {
            return Err(Failure::environment(format!(
                "{} was replaced while it was in use",
                tool.display()
            )));
        }
        outputs.extend(result.output.clone());
        blobs.deliver(&store, outputs).await.map(|()| result)
    }

    /// Also returns the blobs that the result's output names.
    async fn run(
        &self,
        action: &Action,
        store: &Store,
    ) -> Result<(ActionResult, Vec<Digest>), Failure> {
        let start = Instant::now();
        let toolchain = action.toolchain.clone().unwrap_or_default();
        let workdir = Workdir::new(self, store)?;
        let (mut result, blobs) = match &action.kind {
            Some(Kind::Codegen(piece)) => {
                (codegen::run(&workdir, &toolchain, piece).await?, Vec::new())
            }
            Some(Kind::HostBackend(module)) => (
                host_backend::run(&workdir, &toolchain, module).await?,
                Vec::new(),
            ),
            Some(Kind::Frontends(source)) => frontends::run(&workdir, &toolchain, source).await?,
            Some(Kind::Parts(job)) => parts::run(&workdir, job).await?,
            None => {
                return Err(Failure::invalid(
                    "the agent does not know the action's kind",
                ));
            }
        };
        result.millis = start.elapsed().as_millis() as u64;
        Ok((result, blobs))
    }
}
