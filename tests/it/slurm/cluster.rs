//! A real slurmctld with two nodes, all on loopback and in a sandbox.

use crate::farm::servers::{Process, free_port};
use crate::sandbox::{Sandbox, wait_until};
use crate::toolchain::tool;

pub struct Cluster<'a> {
    sandbox: &'a Sandbox,
    _daemons: Vec<Process>,
}

fn daemon(name: &str) -> String {
    let installed = std::path::Path::new("/usr/sbin").join(name);
    if installed.exists() {
        installed
    } else {
        tool(name)
    }
    .display()
    .to_string()
}

impl<'a> Cluster<'a> {
    /// The start of a script that uses it.
    pub const USE: &'static str = "export SLURM_CONF=$SANDBOX/slurm/slurm.conf\n";

    /// Jobs in the partition `urgent` pre-empt the others.
    pub fn start(sandbox: &'a Sandbox) -> Self {
        let home = sandbox.path("slurm").display().to_string();
        let user = sandbox.run("id -un").trim().to_owned();
        let [control, first, second] = [(); 3].map(|()| free_port());
        let settings = format!(
            "ClusterName=test SlurmctldHost=localhost(127.0.0.1) SlurmctldPort={control} SlurmUser={user} SlurmdUser={user} \
             AuthType=auth/munge AuthInfo=socket={home}/munge StateSaveLocation={home}/state SlurmdSpoolDir={home}/%n \
             SlurmctldPidFile={home}/control.pid SlurmdPidFile={home}/%n.pid ProctrackType=proctrack/linuxproc \
             SelectType=select/cons_tres SelectTypeParameters=CR_CPU_Memory DefMemPerCPU=700 MailProg=/bin/true \
             CommunicationParameters=NoCtldInAddrAny,NoInAddrAny SlurmdParameters=config_overrides ReturnToService=2 \
             SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0 KillWait=20 \
             PreemptType=preempt/partition_prio PreemptMode=CANCEL"
        );
        let nodes = [(1, first), (2, second)].map(|(number, port)| {
            format!("NodeName=n{number} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port} CPUs=3 RealMemory=4000\n")
        });
        let partitions = "PartitionName=main Nodes=ALL Default=YES\nPartitionName=urgent Nodes=ALL PriorityTier=9\n";
        sandbox.write(
            "slurm/slurm.conf",
            format!(
                "{}\n{}{partitions}",
                settings.replace(' ', "\n"),
                nodes.concat()
            ),
        );
        sandbox.run("cd slurm; mkdir state n1 n2; head -c 64 /dev/urandom >key; chmod 600 key");
        let start = |command: String| {
            Process::start(
                sandbox,
                &format!("{}ulimit -v unlimited; exec {command}", Self::USE),
            )
        };
        let files = [
            "socket=munge",
            "key-file=key",
            "pid-file=munge.pid",
            "seed-file=seed",
        ]
        .map(|flag| format!(" --{}", flag.replace('=', &format!("={home}/"))));
        let mut daemons = vec![start(format!(
            "{} -F --force{}",
            daemon("munged"),
            files.concat()
        ))];
        sandbox.wait_for("slurm/munge.pid");
        daemons.push(start(format!("{} -D", daemon("slurmctld"))));
        daemons
            .extend(["n1", "n2"].map(|node| start(format!("{} -D -N {node}", daemon("slurmd")))));
        let cluster = Self {
            sandbox,
            _daemons: daemons,
        };
        wait_until("the nodes", || {
            cluster.ask("sinfo -h -p main -o '%T %D'") == "idle 2\n"
        });
        cluster
    }

    pub fn ask(&self, script: &str) -> String {
        self.sandbox
            .try_run(&format!("{}{script}", Self::USE))
            .stdout
    }

    pub fn wait_until_empty(&self) {
        wait_until("Slurm's queue to empty", || {
            self.ask("squeue -h && echo none") == "none\n"
        });
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        self.ask(
            "scancel --full --signal=KILL --me; for _ in $(seq 50); do [ \"$(squeue -h)\" ] || break; sleep 0.1; done",
        );
    }
}
