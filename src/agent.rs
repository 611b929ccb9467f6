//! `kfarm agent`

use crate::{Outcome, size};
use kfarm_agent::{Agent, Gpu, Memory, Remote};
use kfarm_cache::Shelf;
use kfarm_launcher::{AGENT_TOKEN, Settings};
use kfarm_toolchain::{Limits, Slots};
use kfarm_transport::{Address, Token};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

/// Clang's libraries alone take much of this in address space.
const LEAST_ADDRESS_SPACE: u64 = 2 << 30;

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
    /// Do not load images on the GPU, which holds a CUDA context open
    #[arg(long)]
    no_gpu: bool,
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
        let shelf = settings.dir.map(|dir| Shelf::in_folder(&dir.join("agent")));
        shelf.iter().for_each(|shelf| drop(tokio::spawn(shelf.clone().keep_within(self.cache_size))));

        let memory = self.memory.unwrap_or_else(Memory::installed);
        let limits = Limits { memory: settings.limits.memory.min(memory.max(LEAST_ADDRESS_SPACE)), ..settings.limits };
        let scratch =
            kfarm_agent::scratch_folder().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        let agent = Agent {
            tools: kfarm_agent::discover(&self.clang, &self.cuda, shelf.as_ref(), limits).await?,
            limits,
            memory: Memory::new(memory),
            scratch: scratch.path().to_owned(),
            shares,
            confine: true,
            gpu: if self.no_gpu { None } else { Gpu::find() },
        };
        let slots = Slots::new(
            self.slots.and_then(|count| NonZeroUsize::new(count.into())).unwrap_or(settings.slots),
            None,
            None,
        );
        let host = || std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let offer =
            agent.offer(self.name.unwrap_or_else(|| format!("{}:{}", host().trim(), std::process::id())), &slots);
        for tool in agent.tools.all() {
            tracing::info!("offering {} as {}: {}", tool.program.display(), tool.digest.short(), tool.version);
        }
        if !offer.confined {
            tracing::warn!("some jobs are not confined: the kernel has no Landlock, or a tool is a script");
        }

        let drain = watch::Sender::new(false);
        let signals = async {
            terminate.recv().await;
            tracing::info!("draining; another SIGTERM stops at once");
            drain.send_replace(true);
            terminate.recv().await;
        };
        let remote = Remote { coordinators, token, shelf };
        tokio::select! {
            served = remote.serve(&agent, offer, &slots, drain.clone()) => Ok(served?),
            () = signals => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    }
}
