//! Inside an allocation: a coordinator on this machine, an agent on each node, and one command that
//! uses them.

use crate::credentials::Credentials;
use crate::files::{cache_folder, farm_folder, last_lines};
use crate::process::{AgentStep, Supervised};
use crate::submission::STATUS_FILE;
use crate::{Allocation, Error, commands};
use fs_err::File;
use kfarm_settings::{AGENT_TOKEN, PATIENCE, REDIS_URL, Settings, TLS_CA, TOKEN, TOKEN_FILE, URL};
use kfarm_telemetry::OrLog;
use kfarm_transport::{Address, Connection, Security, Token};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};
use tokio::process::Command;

const AGENT_TOKEN_FILE: &str = "KFARM_AGENT_TOKEN_FILE";
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// After this the command starts with the agents that have come, if any has.
const FOR_ALL_AGENTS: Duration = Duration::from_secs(30);
const FOR_ONE_AGENT: Duration = Duration::from_secs(300);

/// These variables describe the tasks of the user's job, and srun would apply them to the agents.
const TASK_LAYOUT: &str = "SLURM_NTASKS SLURM_NPROCS SLURM_NTASKS_PER_NODE SLURM_NTASKS_PER_CORE SLURM_NTASKS_PER_GPU \
    SLURM_NTASKS_PER_SOCKET SLURM_CPUS_PER_TASK SRUN_CPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_GPUS_PER_TASK";

pub struct PrivateFarm {
    /// How many of the allocation's nodes get an agent. By default all.
    pub nodes: Option<u32>,
    /// The name under which the nodes reach this machine.
    pub host: Option<String>,
    pub store: Option<PathBuf>,
    pub agent_flags: Vec<OsString>,
    pub command: Vec<OsString>,
}

/// What the farm's processes have in common.
struct Site<'a> {
    settings: &'a Settings,
    folder: &'a Path,
    credentials: Credentials,
}

impl Site<'_> {
    /// A command with this farm's credentials, and without the settings of any standing farm.
    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.envs(self.settings.layers.for_children());
        for name in [
            TOKEN.name,
            AGENT_TOKEN.name,
            AGENT_TOKEN_FILE,
            REDIS_URL.name,
            STATUS_FILE,
        ]
        .iter()
        {
            command.env_remove(name);
        }
        command
            .env(TLS_CA.name, &self.credentials.certificate)
            .env(TOKEN_FILE.name, &self.credentials.client_token);
        command
    }

    fn start_service(&self, command: &mut Command, log: &str) -> Result<Supervised, Error> {
        let log = File::options()
            .append(true)
            .create(true)
            .open(self.folder.join(log))?
            .into_file();
        command
            .env(AGENT_TOKEN_FILE, &self.credentials.agent_token)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        // The coordinator dies of this signal, and srun passes it on to the agents.
        kfarm_process::signals::send_when_orphaned(command, rustix::process::Signal::USR1);
        // Ctrl-C is for the command, which may need the farm while it ends.
        commands::spawn(command.process_group(0)).map(Supervised)
    }

    fn failure(&self, what: &str, log: &str) -> Error {
        Error::Refused(format!("{what}{}", last_lines(&self.folder.join(log))))
    }

    /// Starts the coordinator, and returns it with its port.
    async fn coordinator(&self, listen: &str, store: &Path) -> Result<(Supervised, u16), Error> {
        let mut command = self.command(std::env::current_exe()?);
        let port_file = self.folder.join("port");
        command
            .args(["coordinator", "--listen", listen, "--port-file"])
            .arg(&port_file)
            .arg("--store")
            .arg(store);
        command
            .arg("--tls-cert")
            .arg(&self.credentials.certificate)
            .arg("--tls-key")
            .arg(&self.credentials.key);
        let mut coordinator = self.start_service(&mut command, "coordinator.log")?;
        while !coordinator.has_ended() {
            if let Some(port) = std::fs::read_to_string(&port_file)
                .ok()
                .and_then(|text| text.strip_suffix('\n')?.parse().ok())
            {
                return Ok((coordinator, port));
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
        Err(self.failure("the coordinator did not start", "coordinator.log"))
    }

    /// The slots of each agent that is attached.
    async fn slots(&self, url: &str) -> Result<Vec<u32>, Box<dyn std::error::Error>> {
        let security = Security {
            authority: Some(self.credentials.certificate.clone()),
            insecure: false,
        };
        let token = Token::choose(
            TOKEN.name,
            None,
            Some(self.credentials.client_token.clone().into()),
        )?;
        let addresses = Address::parse_list(url, &security)?;
        let connection = Connection::open(&addresses, &token, "", FOR_ALL_AGENTS).await?;
        let status = connection.status().await?;
        let offers = status.agents.into_iter().filter_map(|agent| agent.offer);
        Ok(offers.map(|offer| offer.slots).collect())
    }

    async fn agents(&self, url: &str, nodes: u32, flags: &[OsString]) -> Result<Supervised, Error> {
        let mut command = self.command("srun");
        for name in TASK_LAYOUT.split_whitespace() {
            command.env_remove(name);
        }
        command.args([format!("--nodes={nodes}"), format!("--ntasks={nodes}")]);
        // One agent that is lost must not end the others, and the command may start steps of its
        // own.
        command.args(
            "--ntasks-per-node=1 --whole --overlap --cpu-bind=none --mpi=none --export=ALL"
                .split(' '),
        );
        command.args(
            "--no-kill --kill-on-bad-exit=0 --wait=0 --job-name=kfarm-agents --label".split(' '),
        );
        // The agent may share every file, since its only client is the user whose rights it has.
        command
            .arg(std::env::current_exe()?)
            .args(["agent", "--slurm", "--share", "/", "--coordinator", url])
            .args(flags);
        let mut step = self.start_service(&mut command, "agents.log")?;
        let start = Instant::now();
        loop {
            let slots = self
                .slots(url)
                .await
                .or_log("cannot count the agents")
                .unwrap_or_default();
            if slots.len() >= nodes as usize
                || !slots.is_empty() && start.elapsed() > FOR_ALL_AGENTS
            {
                eprintln!(
                    "kfarm: {} of {nodes} agents are up, with {} slots",
                    slots.len(),
                    slots.iter().sum::<u32>()
                );
                return Ok(step);
            }
            if step.has_ended() || start.elapsed() > FOR_ONE_AGENT {
                return Err(self.failure(&format!("no agent attached to {url}"), "agents.log"));
            }
            tokio::time::sleep(4 * LOOK_EVERY).await;
        }
    }
}

impl PrivateFarm {
    /// Returns the command's exit status. However it ends, the farm is taken down and its secrets
    /// are removed.
    pub async fn run(&self, settings: &Settings, allocation: &Allocation) -> Result<u8, Error> {
        let granted = allocation.nodes.unwrap_or(1);
        let nodes = self.nodes.unwrap_or(granted);
        if nodes > granted {
            return Err(Error::Refused(format!(
                "--nodes is {nodes}, but this allocation has {granted}"
            )));
        }
        let folder = farm_folder(settings, allocation).await?;
        let host = self.host.clone().unwrap_or_else(kfarm_process::host_name);
        let site = Site {
            settings,
            folder: folder.path(),
            credentials: Credentials::create(folder.path(), &host).map_err(Error::io(format!(
                "make the tokens and a certificate for {host}"
            )))?,
        };
        let host = if host.contains(':') {
            format!("[{host}]")
        } else {
            host
        };
        // A machine's own name often leads to loopback on that machine alone.
        let listen = format!(
            "{}:0",
            if self.host.is_some() {
                &host
            } else {
                "0.0.0.0"
            }
        );
        let store = match &self.store {
            Some(store) => store.clone(),
            None => cache_folder(settings)?.join("store"),
        };
        let (_coordinator, port) = site.coordinator(&listen, &store).await?;
        let url = format!("https://{host}:{port}");
        let _agents = AgentStep(site.agents(&url, nodes, &self.agent_flags).await?);

        let (program, args) = self
            .command
            .split_first()
            .ok_or(Error::Refused("there is no command".into()))?;
        let mut command = site.command(program);
        // No other agent will come, and this machine is the user's too.
        let started = command
            .args(args)
            .env(URL.name, url)
            .env(PATIENCE.name, "0")
            .spawn();
        let mut command =
            Supervised(started.map_err(Error::io(format!("run {}", program.display())))?);
        let status = command.0.wait().await?;
        Ok(kfarm_process::exit_status(status))
    }
}
