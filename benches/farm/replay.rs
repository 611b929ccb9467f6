//! Replays the jobs of a build's history file through the real coordinator, on a paused clock: `scripts/bench farm replay
//! FILE`. The agents only wait.

use crate::failure::Result;
use crate::simulated;
use futures::future::{join, join_all, try_join_all};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};
use kfarm_cache::Store;
use kfarm_coordinator::{Caller, Coordinator, Policy};
use kfarm_proto::agent_message::Message;
use kfarm_proto::*;
use kfarm_telemetry::names::{COMPILE, JOB, LINK};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;
use tokio::sync::SetOnce;
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep};
use tokio_stream::wrappers::UnboundedReceiverStream;

const SLOTS_OF_AGENT: u32 = 32;
/// What `scripts/bench farm` finds that a job costs on a farm. It holds the slot.
const OVERHEAD: Duration = Duration::from_millis(5);

struct Recorded {
    time: Duration,
    /// The jobs of its command that had ended when it was queued.
    after: Vec<usize>,
}

/// One command's jobs, in the order in which they were queued.
type Command = Vec<Recorded>;

fn read(history: &Path) -> Result<Vec<Command>> {
    let mut spans = Vec::new();
    for line in std::fs::read_to_string(history)?
        .lines()
        .filter(|line| line.starts_with('['))
    {
        spans.extend(serde_json::from_str::<Vec<Span>>(line)?);
    }
    let by_id: HashMap<&str, &Span> = spans.iter().map(|span| (&*span.id, span)).collect();
    let above = |span: &Span, names: &[&str]| {
        let mut ancestors =
            std::iter::successors(by_id.get(&*span.parent), |span| by_id.get(&*span.parent));
        ancestors.find(|span| names.contains(&&*span.name)).copied()
    };
    let mut commands: BTreeMap<_, Vec<(&Span, Duration)>> = BTreeMap::new();
    for work in spans.iter().filter(|span| span.is_work()) {
        if let Some((job, command)) = above(work, &[JOB]).zip(above(work, &[COMPILE, LINK])) {
            commands
                .entry((command.start, &command.id))
                .or_default()
                .push((job, Duration::from_secs_f64(work.seconds())));
        }
    }
    let each = commands.into_values().map(|mut jobs| {
        jobs.sort_by_key(|(job, _)| job.start);
        Vec::from_iter(jobs.iter().map(|&(job, time)| {
            Recorded {
                time,
                after: (0..jobs.len())
                    .filter(|&other| jobs[other].0.end <= job.start)
                    .collect(),
            }
        }))
    });
    Ok(each.collect())
}

fn critical_path(command: &Command) -> Duration {
    let mut ends: Vec<Duration> = Vec::new();
    for job in command {
        ends.push(
            job.after
                .iter()
                .map(|&other| ends[other])
                .max()
                .unwrap_or_default()
                + job.time,
        );
    }
    ends.into_iter().max().unwrap_or_default()
}

/// The size of a job's input stands for its time.
async fn agent(coordinator: &Coordinator, output: &Digest) {
    let (outbox, mut assignments) = unbounded_channel();
    let (reports, inbox) = unbounded_channel();
    let run = async |job: Job| {
        sleep(Duration::from_micros(job.action.unwrap_or_default().inputs()[0].size) + OVERHEAD)
            .await;
        let verdict = Some(Ok(simulated::result_with(output.clone())).into());
        drop(reports.send(AgentMessage {
            message: Some(Message::Report(Report {
                lease: job.lease,
                verdict,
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
    join(
        coordinator.attend(
            simulated::hello(SLOTS_OF_AGENT),
            UnboundedReceiverStream::new(inbox),
            outbox,
        ),
        work,
    )
    .await;
}

async fn client(coordinator: &Coordinator, command: &Command, knows_times: bool) -> Result {
    let ended = Vec::from_iter(command.iter().map(|_| SetOnce::new()));
    let each = command.iter().zip(&ended).map(async |(job, own)| {
        join_all(job.after.iter().map(|&other| ended[other].wait())).await;
        let mut task = simulated::task(Some(Digest {
            size: job.time.as_micros() as u64,
            ..Digest::of(b"")
        }));
        if knows_times {
            // As nvcc's preprocessors do, the job that all others wait for weighs as much as its command.
            let is_first = job.after.is_empty()
                && command.iter().filter(|job| job.after.is_empty()).count() == 1;
            task.weight = if is_first {
                command.iter().map(|job| job.time).sum()
            } else {
                job.time
            }
            .as_millis() as u64;
        }
        coordinator.execute(vec![task], &Caller::default()).await?;
        Result::Ok(own.set(())?)
    });
    try_join_all(each).await.map(drop)
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn replay(commands: &[&Command], slots: u32, knows_times: bool) -> Result<Duration> {
    let store = Store::local(None);
    let output = store.put_blob("object".into()).await?;
    let coordinator = Coordinator::in_memory(store, Policy::UNLIMITED);
    let agents = join_all((0..slots / SLOTS_OF_AGENT).map(|_| agent(&coordinator, &output)));
    let clients = FuturesUnordered::from_iter(
        commands
            .iter()
            .map(|command| client(&coordinator, command, knows_times)),
    );
    let start = Instant::now();
    // Under a task's usual budget, thousands of futures would be polled in vain at each turn.
    tokio::select! {
        biased;
        _ = unconstrained(join(agents, coordinator.run())) => Err("the farm has stopped".into()),
        done = unconstrained(clients.try_collect::<()>()) => done.map(|()| start.elapsed()),
    }
}

pub fn run(history: &Path) -> Result {
    let commands = read(history)?;
    let path = commands
        .iter()
        .map(critical_path)
        .max()
        .ok_or("the build had no job")?;
    let work: Duration = commands.iter().flatten().map(|job| job.time).sum();
    println!(
        "\nsimulated: {} commands with {} jobs, {work:.1?} of work, and a critical path of {path:.1?}",
        commands.len(),
        commands.iter().flatten().count()
    );
    println!(
        "\n| slots | copies of the build | work ÷ slots | first build ÷ the larger bound | with known times |\n|---|---|---|---|---|"
    );
    for slots in [64, 512, 4096] {
        // A schedule is furthest from the bounds where they meet.
        let meeting = (path * slots).div_duration_f64(work).ceil() as u32;
        for copies in [1, meeting] {
            let all = Vec::from_iter((0..copies).flat_map(|_| &commands));
            let share = work * copies / slots;
            let [first, known] = [replay(&all, slots, false)?, replay(&all, slots, true)?]
                .map(|time| time.div_duration_f64(path.max(share)));
            println!("| {slots} | {copies} | {share:.1?} | {first:.2} | {known:.2} |");
        }
    }
    Ok(())
}
