//! `kfarm agent`

use crate::{Outcome, size, time};
use kfarm_agent::{Agent, Course, Gpu, Memory, Remote};
use kfarm_cache::DiskCache;
use kfarm_launcher::{AGENT_TOKEN, Settings};
use kfarm_slurm::Allocation;
use kfarm_telemetry::metrics::AGENT;
use kfarm_toolchain::{Limits, Slots, host_name};
use kfarm_transport::{Address, Token};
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
    /// The memory that all jobs together may use [default: the machine's, or the cgroup's limit]
    #[arg(long, value_parser = size, value_name = "SIZE")]
    memory: Option<u64>,
    /// A clang to offer, for C and C++. May repeat [default: each on PATH]
    #[arg(long, value_name = "PROGRAM")]
    clang: Vec<PathBuf>,
    /// A CUDA toolkit whose ptxas to offer. May repeat [default: each on PATH, in CUDA_HOME and in /usr/local]
    #[arg(long, value_name = "DIR")]
    cuda: Vec<PathBuf>,
    /// A folder that clients see under the same path. Every client can read it through this agent. May repeat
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
    // Clients name their working folder without links.
    let real = path.canonicalize().map_err(|error| format!("cannot share {}: {error}", path.display()))?;
    if real.is_dir() { Ok(real) } else { Err(format!("cannot share {}: it is not a folder", path.display())) }
}

impl Arguments {
    pub async fn run(self, mut settings: Settings) -> Outcome {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        settings.security.insecure |= self.insecure;
        let urls = Some(self.coordinator.join(",")).filter(|urls| !urls.is_empty()).or(settings.url);
        let coordinators =
            Address::parse_list(&urls.ok_or("there is no coordinator: give --coordinator")?, &settings.security)?;
        let token = Token::from_env(AGENT_TOKEN.name)?;
        let shares = self.share.iter().map(|path| share(path)).collect::<Result<_, _>>()?;
        let cache = settings.dir.map(|dir| DiskCache::in_folder(&dir.join("agent")));
        cache.iter().for_each(|cache| drop(tokio::spawn(cache.clone().keep_within(self.cache_size))));

        let granted = if self.slurm {
            Allocation::current().ok_or("--slurm is for an agent inside a Slurm job")?
        } else {
            Allocation::default()
        };
        let memory = self.memory.unwrap_or_else(|| Memory::installed().min(granted.memory.unwrap_or(u64::MAX)));
        let limits = Limits { memory: settings.limits.memory.min(memory.max(MIN_ADDRESS_SPACE)), ..settings.limits };
        let scratch =
            kfarm_agent::scratch_folder().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        crate::hosting::metrics_port(self.metrics.as_deref()).await?.map(|port| tokio::spawn(AGENT.serve(port)));
        let agent = Agent {
            name: self.name.or(granted.agent_name).unwrap_or_else(|| format!("{}:{}", host_name(), std::process::id())),
            service: "kfarm-agent",
            tools: kfarm_agent::discover(&self.clang, &self.cuda, cache.as_ref(), limits).await?,
            limits,
            memory: Memory::new(memory),
            scratch: scratch.path().to_owned(),
            shares,
            confine: true,
            gpu: if self.no_gpu { None } else { Gpu::find() },
        };
        let slots = Slots::new(
            self.slots.and_then(|count| NonZeroUsize::new(count.into())).or(granted.cores).unwrap_or(settings.slots),
            None,
            None,
        );
        let offer = agent.offer(&slots);
        for tool in agent.tools.all() {
            tracing::info!("offering {} as {}: {}", tool.program.display(), tool.digest.short(), tool.version);
        }
        if !offer.confined {
            tracing::warn!("some jobs are not confined: the kernel has no Landlock, or a tool is a script");
        }

        let course = watch::Sender::new(Course::Serve);
        let signals = async {
            terminate.recv().await;
            tracing::info!(
                "{}; another SIGTERM stops at once",
                if self.slurm { "handing jobs back" } else { "draining" }
            );
            course.send_replace(if self.slurm { Course::HandBack } else { Course::Drain });
            terminate.recv().await;
        };
        let remote = Remote { coordinators, token, cache, idle_exit: self.idle_exit };
        tokio::select! {
            served = remote.serve(&agent, offer, &slots, course.clone()) => Ok(served?),
            () = signals => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    }
}
