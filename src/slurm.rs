//! `kfarm slurm`

use crate::hosting::until_signal;
use crate::output::Outcome;
use crate::values::time;
use kfarm_settings::{AGENT_TOKEN, Settings};
use kfarm_slurm::{Allocation, PrivateFarm, Scaler, Script};
use kfarm_telemetry::OrLog;
use kfarm_transport::Token;
use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
#[command(next_help_heading = "For sbatch")]
pub struct Resources {
    #[arg(short, long)]
    partition: Option<String>,
    #[arg(short = 'A', long)]
    account: Option<String>,
    /// The time limit, as Slurm spells it
    #[arg(short, long)]
    time: Option<String>,
    /// As in gpu:1
    #[arg(long)]
    gres: Option<String>,
    #[arg(short, long)]
    qos: Option<String>,
    #[arg(short = 'C', long)]
    constraint: Option<String>,
    /// Memory on each node, as Slurm spells it
    #[arg(long)]
    mem: Option<String>,
    /// Cores on each node [default: whole nodes]
    #[arg(short, long, alias = "cpus-per-task", value_parser = clap::value_parser!(u16).range(1..), value_name = "COUNT")]
    cpus: Option<u16>,
    /// Any other option, as in --sbatch=--reservation=course. May repeat
    #[arg(long, allow_hyphen_values = true, value_name = "OPTION")]
    sbatch: Vec<String>,
    /// Print the batch script, and submit nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For the agents")]
pub struct Tools {
    /// A compiler to offer, or a wrapper of one. May repeat [default: each on PATH]
    #[arg(long, value_name = "PROGRAM")]
    compiler: Vec<OsString>,
    /// A clang to offer for its pieces. May repeat [default: each on PATH]
    #[arg(long, value_name = "PROGRAM")]
    clang: Vec<OsString>,
    /// A CUDA toolkit whose ptxas to offer. May repeat [default: each on PATH, in CUDA_HOME and in
    /// /usr/local]
    #[arg(long, value_name = "DIR")]
    cuda: Vec<OsString>,
    /// Do not load images on the GPU
    #[arg(long)]
    no_gpu: bool,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Bring up a private farm in an allocation, run a command on it, and take it down
    Run {
        /// [default: 1, or all of the allocation that this runs in]
        #[arg(short = 'N', long, value_parser = clap::value_parser!(u32).range(1..), value_name = "COUNT")]
        nodes: Option<u32>,
        /// The name or address under which the nodes reach the command's machine [default: its host
        /// name]
        #[arg(long)]
        host: Option<String>,
        /// Where the farm's cache is kept [default: `store` in KFARM_DIR]
        #[arg(long, value_name = "DIR")]
        store: Option<PathBuf>,
        /// As in `ninja -j256`
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
        #[command(flatten)]
        resources: Resources,
        #[command(flatten)]
        tools: Tools,
    },
    /// Keep agents for a standing farm in Slurm, as many as its queue needs
    Agents {
        /// The farm [default: KFARM_URL]
        #[arg(long, value_name = "URL")]
        coordinator: Option<String>,
        /// The most jobs, each with one agent on one node
        #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..), value_name = "COUNT")]
        max: u16,
        /// How long an agent stays without work
        #[arg(long, default_value = "5m", value_parser = time, value_name = "TIME")]
        idle: Duration,
        /// How often to look at the farm's queue and at Slurm's
        #[arg(long, default_value = "10s", value_parser = time, value_name = "TIME")]
        every: Duration,
        /// A folder that clients and nodes see under the same path. May repeat
        #[arg(long, value_name = "PATH")]
        share: Vec<OsString>,
        #[command(flatten)]
        resources: Resources,
        #[command(flatten)]
        tools: Tools,
    },
}

/// `--flag=value` for each value, so that none can be taken for a flag.
fn each<T: Into<OsString>>(flag: &str, values: impl IntoIterator<Item = T>) -> Vec<OsString> {
    values
        .into_iter()
        .map(|value| {
            [format!("--{flag}=").into(), value.into()]
                .into_iter()
                .collect()
        })
        .collect()
}

impl Tools {
    fn flags(&self) -> Vec<OsString> {
        let mut flags = [
            each("compiler", &self.compiler),
            each("clang", &self.clang),
            each("cuda", &self.cuda),
        ]
        .concat();
        if self.no_gpu {
            flags.push("--no-gpu".into());
        }
        flags
    }
}

impl Resources {
    /// The options that the user gave.
    fn given(&self) -> Vec<String> {
        let cpus = self.cpus.map(|count| count.to_string());
        let named = [
            ("partition", &self.partition),
            ("account", &self.account),
            ("time", &self.time),
            ("gres", &self.gres),
            ("qos", &self.qos),
            ("constraint", &self.constraint),
            ("mem", &self.mem),
            ("cpus-per-task", &cpus),
        ];
        let named = named
            .into_iter()
            .filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        named.chain(self.sbatch.iter().cloned()).collect()
    }

    /// A script that runs kfarm with these words.
    fn script(&self, settings: &Settings, nodes: u32, words: &[&[OsString]]) -> Outcome<Script> {
        let mut options = vec![
            format!("--nodes={nodes}"),
            "--ntasks-per-node=1".to_owned(),
            "--no-requeue".to_owned(),
        ];
        if self.cpus.is_none() {
            options.push("--exclusive".to_owned());
        }
        options.extend(self.given());
        let command = [std::env::current_exe()?.into()]
            .into_iter()
            .chain(words.concat())
            .collect();
        Ok(Script {
            options,
            variables: settings.layers.for_children(),
            command,
        })
    }
}

fn show(script: &Script) -> Outcome<u8> {
    std::io::stdout()
        .write_all(&script.text()?)
        .or_log("cannot print");
    Ok(0)
}

fn run_farm(settings: &Settings, farm: PrivateFarm, resources: &Resources) -> Outcome<u8> {
    if let Some(allocation) = Allocation::current().filter(|_| !resources.dry_run) {
        if !resources.given().is_empty() {
            eprintln!(
                "kfarm: note: this is inside an allocation already, so {} has no effect",
                resources.given().join(" ")
            );
        }
        let status = crate::output::status_of(until_signal(async {
            Ok(farm.run(settings, &allocation).await?)
        }));
        kfarm_slurm::leave_status(status);
        return Ok(status);
    }
    let host = each("host", &farm.host);
    let store = each("store", &farm.store);
    let words: [&[OsString]; 6] = [
        &["slurm".into(), "run".into()],
        &host,
        &store,
        &farm.agent_flags,
        &["--".into()],
        &farm.command,
    ];
    let mut script = resources.script(settings, farm.nodes.unwrap_or(1), &words)?;
    script.options.insert(0, "--job-name=kfarm".to_owned());
    if resources.dry_run {
        show(&script)
    } else {
        until_signal(async { Ok(kfarm_slurm::submit_and_follow(settings, script).await?) })
    }
}

impl Command {
    pub fn run(self, settings: &Settings) -> Outcome<u8> {
        match self {
            Self::Run {
                nodes,
                host,
                store,
                command,
                resources,
                tools,
            } => run_farm(
                settings,
                PrivateFarm {
                    nodes,
                    host,
                    store,
                    agent_flags: tools.flags(),
                    command,
                },
                &resources,
            ),
            Self::Agents {
                coordinator,
                max,
                idle,
                every,
                share,
                resources,
                tools,
            } => {
                let url = coordinator
                    .or(settings.url.clone())
                    .ok_or("there is no farm: give --coordinator")?;
                let dial = each("coordinator", [&url]);
                let leave = each("idle-exit", [humantime::format_duration(idle).to_string()]);
                let words: [&[OsString]; 5] = [
                    &["agent".into(), "--slurm".into()],
                    &dial,
                    &leave,
                    &each("share", share),
                    &tools.flags(),
                ];
                // The scaler must see each agent at least once.
                let script = resources.script(settings, 1, &words)?;
                let every = every.min(idle / 2);
                let scaler = Scaler {
                    settings,
                    url,
                    script,
                    max_jobs: max.into(),
                    idle,
                    every,
                };
                if resources.dry_run {
                    return show(&scaler.full_script()?);
                }
                Token::from_env(AGENT_TOKEN.name)?;

                until_signal(async { Ok(scaler.run().await.map(|()| 0)?) })
            }
        }
    }
}
