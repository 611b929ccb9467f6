//! `kfarm agent`

use crate::hosting::metrics_port;
use crate::output::Outcome;
use crate::values::size;
use crate::values::time;
use kfarm_agent::{Agent, Course, Gpu, Remote, Wanted};
use kfarm_cache::DiskCache;
use kfarm_process::ScratchFolder;
use kfarm_process::{Limits, Slots, host_name, installed_memory};
use kfarm_settings::{AGENT_TOKEN, Settings};
use kfarm_slurm::Allocation;
use kfarm_telemetry::metrics::AGENT;
use kfarm_transport::{Address, Token};
use kfarm_watch::{Method, Watch};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

/// Clang's libraries alone take much of this in address space.
const MIN_ADDRESS_SPACE: u64 = 2 << 30;

#[derive(clap::Args)]
pub struct Arguments {
    /// The coordinator to dial. With several, the first that answers [default: KFARM_URL]
    #[arg(long, value_name = "URL")]
    coordinator: Vec<String>,
    /// How many jobs to run at once [default: KFARM_SLOTS]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=4096), value_name = "COUNT")]
    slots: Option<u16>,
    /// The memory that all jobs together may use [default: KFARM_MEMORY]
    #[arg(long, value_parser = size, value_name = "SIZE")]
    memory: Option<u64>,
    /// A compiler to offer, with the programs that it starts: gcc, g++, gfortran, clang, flang, nvcc, or a wrapper of
    /// one. May repeat [default: each on PATH]
    #[arg(long, value_name = "PROGRAM")]
    compiler: Vec<PathBuf>,
    /// A clang to offer for its pieces. May repeat [default: each that --compiler names, or else each on PATH]
    #[arg(long, value_name = "PROGRAM")]
    clang: Vec<PathBuf>,
    /// A CUDA toolkit whose ptxas to offer. May repeat [default: each on PATH, in CUDA_HOME and in
    /// /usr/local]
    #[arg(long, value_name = "DIR")]
    cuda: Vec<PathBuf>,
    /// A folder that clients see under the same path. Every client can read it through this agent.
    /// May repeat
    #[arg(long, value_name = "PATH")]
    share: Vec<PathBuf>,
    /// The name that `kfarm status` shows [default: HOST:PID]
    #[arg(long)]
    name: Option<String>,
    /// The most that the blob cache, `agent` in KFARM_DIR, may hold
    #[arg(long, default_value = "2GiB", value_parser = size, value_name = "SIZE")]
    cache_size: u64,
    /// Do not check images by loading them on the GPU
    #[arg(long)]
    no_gpu: bool,
    /// Leave after this long without a job
    #[arg(long, value_parser = time, value_name = "TIME")]
    idle_exit: Option<Duration>,
    /// Take slots and memory from the Slurm job, and on SIGTERM hand jobs back instead of draining
    #[arg(long)]
    slurm: bool,
    /// Serve Prometheus metrics, /healthz and /readyz here, without a token
    #[arg(long, value_name = "HOST:PORT")]
    metrics: Option<String>,
    /// Dial another machine without TLS
    #[arg(long)]
    insecure: bool,
}

fn share(path: &Path) -> Result<PathBuf, String> {
    // Clients name their working folder without links. The slash refuses any file but a folder.
    let real = path.join("").canonicalize();
    real.map_err(|error| format!("cannot share {}: {error}", path.display()))
}

impl Arguments {
    fn coordinators(&self, settings: &Settings) -> Outcome<Vec<Address>> {
        let mut urls = self.coordinator.join(",");
        if urls.is_empty() {
            urls = settings
                .url
                .clone()
                .ok_or("there is no coordinator: give --coordinator")?;
        }
        Ok(Address::parse_list(&urls, &settings.security)?)
    }

    /// What Slurm has granted, if the agent is to go by that.
    fn allocation(&self) -> Outcome<Allocation> {
        if !self.slurm {
            return Ok(Allocation::default());
        }
        Ok(Allocation::current().ok_or("--slurm is for an agent inside a Slurm job")?)
    }

    fn memory(&self, settings: &Settings, granted: &Allocation) -> u64 {
        let given = self.memory.or(settings.memory);
        given.unwrap_or_else(|| installed_memory().min(granted.memory.unwrap_or(u64::MAX)))
    }

    async fn make_agent(
        &self,
        settings: &Settings,
        granted: &Allocation,
        cache: Option<&DiskCache>,
        scratch: &Path,
    ) -> Outcome<Agent> {
        let shares = self
            .share
            .iter()
            .map(|path| share(path))
            .collect::<Result<_, _>>()?;
        let limits = Limits {
            memory: settings
                .limits
                .memory
                .min(self.memory(settings, granted).max(MIN_ADDRESS_SPACE)),
            ..settings.limits
        };
        let name = self.name.clone().or(granted.agent_name.clone());
        let can_redirect = settings.watch_methods.contains(&Method::Ptrace)
            && Watch::first_working(&[Method::Ptrace]).is_some();
        Ok(Agent {
            name: name.unwrap_or_else(|| format!("{}:{}", host_name(), std::process::id())),
            service: "kfarm-agent",
            tools: kfarm_agent::discover(
                Wanted {
                    drivers: &self.compiler,
                    clangs: &self.clang,
                    toolkits: &self.cuda,
                    can_redirect,
                },
                cache,
                limits,
            )
            .await?,
            limits,

            scratch: scratch.to_owned(),
            shares,
            confine: true,
            watch_method: Watch::first_working(settings.watch_methods),
            can_redirect,
            gpu: if self.no_gpu { None } else { Gpu::find() },
        })
    }

    pub async fn run(self, mut settings: Settings) -> Outcome {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        // srun passes this signal on, and answers the usual ones with SIGKILL.
        let mut dismissal = signal(SignalKind::user_defined1())?;
        settings.security.insecure |= self.insecure;
        let coordinators = self.coordinators(&settings)?;
        let token = Token::from_env(AGENT_TOKEN.name)?;
        let granted = self.allocation()?;
        let cache = settings
            .dir
            .as_ref()
            .map(|dir| DiskCache::in_folder(&dir.join("agent")));
        if let Some(cache) = &cache {
            tokio::spawn(
                cache
                    .clone()
                    .keep_within(settings.capacity(self.cache_size)),
            );
        }
        let scratch = ScratchFolder::new()
            .map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        if let Some(port) = metrics_port(self.metrics.as_deref()).await? {
            tokio::spawn(AGENT.serve(port));
        }

        let agent = self
            .make_agent(&settings, &granted, cache.as_ref(), scratch.path())
            .await?;
        let asked = self.slots.and_then(|count| NonZeroUsize::new(count.into()));
        let mut slots = Slots::new(
            asked.or(granted.cores).unwrap_or(settings.slots),
            None,
            None,
        );
        slots.memory = Some(self.memory(&settings, &granted));
        let offer = agent.offer(&slots);
        for tool in agent.tools.all() {
            tracing::info!(
                "offering {} as {}: {}",
                tool.program.display(),
                tool.digest.short(),
                tool.version
            );
        }
        for compiler in &agent.tools.compilers {
            tracing::info!(
                "offering the parts of {}: {}",
                compiler.driver.display(),
                compiler.version
            );
        }
        if let Some(tool) = agent.unconfined_tool() {
            return Err(format!(
                "jobs could read any of this user's files through {}, since it is a script or the kernel has no \
                 Landlock, and tools cannot be watched\nkfarm: hint: allow ptrace, and leave KFARM_WATCH unset",
                tool.program.display()
            ).into());
        }

        let course = watch::Sender::new(Course::Serve);
        let signals = async {
            terminate.recv().await;
            let (next, doing) = if self.slurm {
                (Course::HandBack, "handing jobs back")
            } else {
                (Course::Drain, "draining")
            };
            tracing::info!("{doing}; another SIGTERM stops at once");
            course.send_replace(next);
            terminate.recv().await;
        };
        let remote = Remote {
            coordinators,
            token,
            cache,
            idle_exit: self.idle_exit,
        };
        tokio::select! {
            served = remote.serve(&agent, offer, &slots, course.clone()) => Ok(served?),
            () = signals => Ok(()),
            _ = interrupt.recv() => Ok(()),
            _ = dismissal.recv() => Ok(()),
        }
    }
}
