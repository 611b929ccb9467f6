//! Replays a real compile's job times through the real coordinator, on a paused clock. The agents
//! only wait.

use crate::clang::compile;
use crate::failure::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kfarm_cache::Store;
use kfarm_coordinator::{Caller, Coordinator, Policy};
use kfarm_proto::agent_message::Message;
use kfarm_proto::*;
use serde_json::Value;
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, sleep};
use tokio_stream::wrappers::UnboundedReceiverStream;

const KFARM: &str = env!("CARGO_BIN_EXE_kfarm");
const SLOTS_OF_AGENT: usize = 8;

/// What `scripts/bench farm` finds that a job costs on a farm. It holds the slot.
const OVERHEAD: Duration = Duration::from_millis(5);

fn clang() -> Option<Digest> {
    Some(Digest::of(b"clang"))
}

async fn agent(coordinator: &Coordinator, store: &Store, times: &HashMap<Digest, Duration>) {
    let (outbox, mut assignments) = unbounded_channel();
    let (reports, inbox) = unbounded_channel();
    let offer = Offer {
        slots: SLOTS_OF_AGENT as u32,
        tools: vec![Tool {
            role: "clang".into(),
            digest: clang(),
            ..Tool::default()
        }],
        ..Offer::default()
    };
    let slots = Semaphore::new(SLOTS_OF_AGENT);
    let run = async |job: Job| {
        let _slot = slots.acquire().await;
        sleep(times[&job.action.unwrap_or_default().inputs()[0]] + OVERHEAD).await;
        let result = ActionResult {
            output: store.put_blob("image".into()).await.ok(),
            ..ActionResult::default()
        };
        drop(reports.send(AgentMessage {
            message: Some(Message::Report(Report {
                lease: job.lease,
                verdict: Some(Ok(result).into()),
            })),
        }));
    };
    let work = async {
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(Assignment { jobs, .. }) = assignments.recv() => running.extend(jobs.into_iter().map(&run)),
                Some(()) = running.next() => {}
            }
        }
    };
    futures::join!(
        coordinator.attend(
            Hello {
                offer: Some(offer),
                resumed: Vec::new()
            },
            UnboundedReceiverStream::new(inbox),
            outbox
        ),
        work
    );
}

async fn replay(module: &str, times: &HashMap<Digest, Duration>, slots: usize) -> Result<Duration> {
    let store = Store::local(None);
    let coordinator = Coordinator::in_memory(store.clone(), Policy::UNLIMITED);
    let toolchain =
        Some(Toolchain::default().with(&kfarm_target::Role::CLANG, clang().unwrap_or_default()));
    let request = ModuleRequest {
        module: Some(store.put_blob(module.to_owned().into()).await?),
        toolchain,
        ..ModuleRequest::default()
    };
    let agents = futures::future::join_all(
        (0..slots / SLOTS_OF_AGENT).map(|_| agent(&coordinator, &store, times)),
    );
    let start = Instant::now();
    let caller = Caller::default();
    tokio::select! {
        biased;
        _ = futures::future::join(agents, coordinator.run()) => Err("the farm has stopped".into()),
        done = coordinator.compile_module(&request, &caller) => Ok(done.map(|_| start.elapsed())?),
    }
}

fn name_and_seconds(kernel: &Value) -> Option<(String, f64)> {
    let name = kfarm_ir::without_file_id(kernel["name"].as_str()?);
    Some((name, kernel["compile_seconds"].as_f64()?))
}

pub fn run(folder: &Path, name: &str) -> Result {
    compile(
        folder,
        &[KFARM],
        &["-c", &format!("{name}.cpp"), "-o", "real.o"],
    )?;
    let report = std::process::Command::new(KFARM)
        .args(["--dir=cache", "kernels", "real.o", "--json"])
        .current_dir(folder)
        .output()?;
    let report: Value = serde_json::from_slice(&report.stdout)?;

    let measured: HashMap<String, f64> = report["kernels"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(name_and_seconds)
        .collect();
    let module = std::fs::read_to_string(folder.join(format!("{name}.ll")))?;
    let mut times = HashMap::new();
    for piece in kfarm_ir::split(&module, kfarm_ir::UnitId(0), Default::default())?.pieces {
        let seconds: Vec<_> = piece
            .kernels
            .iter()
            .map(|kernel| measured.get(&kfarm_ir::without_file_id(kernel)))
            .collect();
        let same = seconds
            .first()
            .copied()
            .flatten()
            .filter(|_| seconds.iter().all(|other| *other == seconds[0]));
        times.insert(
            Digest::of(piece.text.as_bytes()),
            Duration::from_secs_f64(*same.ok_or("the real compile had other pieces")?),
        );
    }
    let longest = times.values().max().copied().unwrap_or_default();
    let sum = times.values().sum::<Duration>();
    println!(
        "\nsimulated: {} jobs of {name}\n\n| slots | longest job | work ÷ slots | replayed | ÷ the larger bound |\n|---|---|---|---|---|",
        times.len()
    );
    for slots in [64, 32, 16] {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()?;
        let taken = runtime.block_on(replay(&module, &times, slots))?;
        let share = sum / slots as u32;
        println!(
            "| {slots} | {longest:.2?} | {share:.2?} | {taken:.2?} | {:.2} |",
            taken.as_secs_f64() / longest.max(share).as_secs_f64()
        );
    }
    Ok(())
}
