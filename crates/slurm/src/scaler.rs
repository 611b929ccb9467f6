//! Watches a standing farm's queue, and keeps Slurm jobs that each run one agent for it.

use crate::commands::{Accepted, Cluster};
use crate::files::{cache_folder, last_lines};
use crate::scaling::{self, Decision};
use crate::script::stream_to;
use crate::{Error, Script, commands};
use kfarm_proto::{Digest, FarmStatus};
use kfarm_settings::{REDIS_URL, Settings, TOKEN, TOKEN_FILE};
use kfarm_telemetry::OrLog;
use kfarm_transport::Fault;
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(5);

/// Agents that end without ever attaching would use up the user's allocation, one after another.
const MAX_FAILURES: u32 = 3;

pub struct Scaler<'a> {
    pub settings: &'a Settings,
    pub url: String,
    /// The batch script of one agent.
    pub script: Script,
    pub max_jobs: usize,
    pub idle: Duration,
    pub every: Duration,
}

/// The jobs that were in Slurm's queue at the last look. Those that have not started by the end are
/// withdrawn.
struct Known {
    cluster: Cluster,
    has_attached: HashMap<u64, bool>,
    failures: u32,
}

impl Drop for Known {
    fn drop(&mut self) {
        commands::cancel(
            &self.cluster,
            &["--state=PENDING"],
            &self.has_attached.keys().copied().collect::<Vec<_>>(),
        );
    }
}

impl Scaler<'_> {
    /// The name of the jobs. It is the same for every scaler of one farm, so that a new one takes
    /// over the jobs of the last.
    fn job_name(&self) -> String {
        format!(
            "kfarm-agent-{}",
            &Digest::of(self.url.as_bytes()).short()[..6]
        )
    }

    /// Agents are known by their job's id, which two clusters may both have.
    fn cluster(&self) -> Result<Cluster, Error> {
        let of_environment = ["SBATCH_CLUSTERS", "SLURM_CLUSTERS"]
            .into_iter()
            .find_map(|name| std::env::var(name).ok());
        match self.script.clusters().map(str::to_owned).or(of_environment) {
            Some(list) if list == "all" || list.contains(',') => Err(Error::Refused(format!(
                "--clusters is {list:?}, but agents can be kept only on one cluster"
            ))),
            name => Ok(Cluster(name)),
        }
    }

    fn logs(&self) -> Result<PathBuf, Error> {
        Ok(cache_folder(self.settings)?.join("slurm"))
    }

    pub fn full_script(&self) -> Result<Script, Error> {
        let own = [
            format!("--job-name={}", self.job_name()),
            stream_to("--output", &self.logs()?, "agent-%j.log")?,
        ];
        Ok(Script {
            options: self.script.options.iter().cloned().chain(own).collect(),
            ..self.script.clone()
        })
    }

    async fn status(&self) -> Result<FarmStatus, Fault> {
        let connection = self.settings.connect(&self.url, true, TIMEOUT).await?;
        connection.status().await
    }

    /// Forgets the jobs that have ended. Only the log of one that never attached is kept.
    fn review(
        &self,
        known: &mut Known,
        jobs: &[commands::Job],
        status: &FarmStatus,
    ) -> Result<(), Error> {
        for job in jobs.iter() {
            known.has_attached.entry(job.id).or_default();
        }
        for (id, _) in scaling::attached(status) {
            if known
                .has_attached
                .get_mut(&id)
                .is_some_and(|seen| !std::mem::replace(seen, true))
            {
                tracing::info!("the agent of job {id} has attached");
                known.failures = 0;
            }
        }
        for (id, has_attached) in known
            .has_attached
            .extract_if(|id, _| jobs.iter().all(|job| job.id != *id))
        {
            let log = self.logs()?.join(format!("agent-{id}.log"));
            if has_attached {
                tracing::info!("job {id} has ended");
                fs_err::remove_file(log).or_log("cannot remove an agent's log");
                continue;
            }
            let said = format!(
                "job {id} ended before its agent attached. From {}:{}",
                log.display(),
                last_lines(&log)
            );
            known.failures += 1;
            if known.failures >= MAX_FAILURES {
                return Err(Error::Refused(format!(
                    "{MAX_FAILURES} agents in a row have failed, and {said}"
                )));
            }
            tracing::warn!("{said}");
        }
        Ok(())
    }

    /// Returns only with an error that will not pass.
    pub async fn run(&self) -> Result<(), Error> {
        let script = self.full_script()?;
        let name = self.job_name();
        let cluster = self.cluster()?;
        fs_err::create_dir_all(self.logs()?)?;
        commands::check(&script).await?;
        tracing::info!(
            "keeping up to {} jobs named {name} for {}",
            self.max_jobs,
            self.url
        );
        let mut known = Known {
            cluster,
            has_attached: HashMap::new(),
            failures: 0,
        };
        let mut last_busy = Instant::now();
        let mut rounds = tokio::time::interval(self.every);
        rounds.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            rounds.tick().await;
            let (status, jobs) = match (
                self.status().await,
                commands::jobs(&known.cluster, Some(&name)).await,
            ) {
                (Ok(status), Ok(jobs)) => (status, jobs),
                (Err(Fault::Denied(cause)), _) => return Err(Error::Refused(cause)),
                (status, jobs) => {
                    let causes = [
                        status.err().map(|fault| fault.to_string()),
                        jobs.err().map(|error| error.to_string()),
                    ];
                    for cause in causes.iter().flatten() {
                        tracing::warn!("trying again: {cause}");
                    }
                    continue;
                }
            };
            self.review(&mut known, &jobs, &status)?;
            if status.queued > 0 || status.lacks_agent && scaling::attached(&status).is_empty() {
                last_busy = Instant::now();
            }
            match scaling::decide(
                &status,
                &jobs,
                self.max_jobs,
                last_busy.elapsed() > self.idle,
            ) {
                Decision::Withdraw(ids) => {
                    for id in ids.iter() {
                        tracing::info!("withdrawing job {id}, since no work waits");
                    }
                    known.has_attached.extend(ids.iter().map(|id| (*id, true)));
                    commands::cancel(&known.cluster, &["--state=PENDING"], &ids);
                }
                Decision::Submit(count) => {
                    for _ in 0..count {
                        // A site's limit on jobs passes when one ends.
                        let submitted = commands::submit(
                            &script,
                            &[TOKEN.name, TOKEN_FILE.name, REDIS_URL.name],
                        )
                        .await;
                        let Ok(Accepted { id, .. }) =
                            submitted.inspect_err(|error| tracing::warn!("{error}"))
                        else {
                            break;
                        };
                        tracing::info!(
                            "submitted job {id}, with {} in the farm's queue",
                            status.queued
                        );
                        known.has_attached.insert(id, false);
                    }
                }
            }
        }
    }
}
