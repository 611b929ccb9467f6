//! How much CPU time a cold build leaves on the client, when the agent shares none of its files.

use crate::failure::Result;
use crate::program::program;
use crate::rounds::{checkout, settle};
use crate::tools::{Cache, Machine, Time, Tool, time};
use crate::workloads::Workload;
use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

const TOKENS: [(&str, &str); 2] = [("KFARM_TOKEN", "client"), ("KFARM_AGENT_TOKEN", "agent")];

/// Its CPU time does not count as a child's until it is dropped.
struct Service(Child);

impl Service {
    fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(command.envs(TOKENS).stderr(Stdio::null()).spawn()?))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Builds in a new checkout with an empty cache. Returns the time and the objects.
fn build(
    machine: &Machine,
    workload: &Workload,
    tool: Tool,
    url: &str,
) -> Result<(Time, Vec<Vec<u8>>)> {
    let cache = Cache::new(tool)?;
    let top = checkout(workload)?;
    settle();
    let mut ninja = cache.command("ninja", top.path());
    ninja
        .envs(TOKENS)
        .env("KFARM_URL", url)
        .env("KFARM_PATIENCE", "1m");
    let taken = time(ninja.args([&format!("-j{}", machine.cores), "objects"]))?;
    let objects = workload.compiles.iter();
    let objects = objects.map(|(_, _, object)| fs::read(top.path().join("out").join(object)));
    Ok((taken, objects.collect::<std::io::Result<_>>()?))
}

fn start_farm(machine: &Machine, folder: &Path) -> Result<(String, [Service; 2])> {
    let port_file = folder.join("port");
    let kfarm = || {
        let mut command = Command::new(program());
        command.env("KFARM_DIR", folder);
        command
    };
    let listen = ["coordinator", "--listen", "127.0.0.1:0", "--port-file"];
    let coordinator = Service::start(kfarm().args(listen).arg(&port_file))?;
    std::thread::sleep(Duration::from_secs(1));
    let url = format!("http://127.0.0.1:{}", fs::read_to_string(port_file)?.trim());
    let agent = Service::start(
        kfarm()
            .args([
                "agent",
                "--coordinator",
                &url,
                "--cuda",
                &machine.cuda,
                "--clang",
            ])
            .arg(&machine.clang),
    )?;
    Ok((url, [coordinator, agent]))
}

pub fn run(machine: &Machine, workloads: &[Workload]) -> Result {
    println!(
        "| workload | stock's CPU | the client's CPU | share | stock's time | time on the farm |"
    );
    println!("{}|", "|---".repeat(6));
    for workload in workloads {
        let folder = tempfile::tempdir()?;
        let (url, _farm) = start_farm(machine, folder.path())?;
        let (stock, _) = build(machine, workload, Tool::Stock, "")?;
        let (client, objects) = build(machine, workload, Tool::Kfarm, &url)?;
        if objects != build(machine, workload, Tool::Kfarm, "")?.1 {
            return Err("the farm's objects differ from those of a local build".into());
        }
        println!(
            "| {} | {:.1} s | {:.1} s | {:.1}% | {:.1} s | {:.1} s |",
            workload.name,
            stock.cpu,
            client.cpu,
            100.0 * client.cpu / stock.cpu,
            stock.wall,
            client.wall
        );
    }
    Ok(())
}
