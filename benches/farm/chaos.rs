//! A million jobs while agents, coordinators and Redis are killed at random. Every result is checked.
//!
//! A job's result is its own name backwards, so that none can stand in for another. One job in each
//! request also has a blob as its input and its output. One coordinator is never killed, so that its
//! memory shows any leak.

use crate::failure::Result;
use crate::servers::{self, CLIENT_TOKEN, Process, free_port};
use crate::simulated;
use kfarm_cache::Store;
use kfarm_proto::{Action, ActionResult, ExecuteRequest};
use kfarm_transport::Connection;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

const CLIENTS: usize = 20;
const REQUESTS: usize = 500;
const JOBS_PER_REQUEST: usize = 100;
const JOBS: usize = CLIENTS * REQUESTS * JOBS_PER_REQUEST;
const COORDINATORS: usize = 3;
const AGENTS: usize = 6;
const SLOTS: u32 = 64;
const SEED: u64 = 1;

/// The process that is never killed.
const SPARED: usize = 1;

/// A request with no answer for this long counts as lost.
const PATIENCE: Duration = Duration::from_secs(60);

/// Clients would otherwise all end up at the coordinator that is spared.
const REQUESTS_PER_CONNECTION: usize = 5;

fn name_backwards(action: &Action) -> String {
    action.digest().to_string().chars().rev().collect()
}

async fn work(connection: Connection, action: Action) -> Result<ActionResult> {
    let diagnostics = name_backwards(&action);
    tokio::time::sleep(Duration::from_millis(fastrand::u64(..100))).await;
    let result = if action.inputs().is_empty() {
        simulated::result_with(kfarm_proto::Digest::of(b""))
    } else {
        simulated::answer_job(connection, action, Duration::ZERO).await?
    };
    Ok(ActionResult {
        diagnostics,
        ..result
    })
}

/// The body of an agent's process.
pub async fn agent(urls: &str) -> Result {
    loop {
        // It attaches again, as the real agent does.
        let _ = simulated::agent(urls.to_owned(), SLOTS, work).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Returns whether every result is right.
async fn try_request(
    connection: &Connection,
    request: &ExecuteRequest,
    input: &bytes::Bytes,
) -> Result<bool> {
    let store = Store::local(None);
    let blobs = [
        store.put_blob(input.clone()).await?,
        store.put_blob("".into()).await?,
    ];
    connection.push(&store, blobs.into()).await?;
    let response = connection
        .farm()
        .execute(request.clone())
        .await?
        .into_inner();
    if let Some(failure) = response.failure {
        return Err(failure.into());
    }
    let results = Vec::from_iter(
        response
            .outcomes
            .into_iter()
            .filter_map(|outcome| outcome.result),
    );
    let actions = request.tasks.iter().filter_map(|task| task.action.as_ref());
    if !actions
        .map(name_backwards)
        .eq(results.iter().map(|result| &*result.diagnostics))
    {
        return Ok(false);
    }
    let output = &results[0].output;
    connection
        .pull(&store, Vec::from_iter(output.clone()))
        .await?;
    Ok(store.blob(output.as_ref()).await? == simulated::answer(input))
}

/// Returns how many requests it had to repeat. Like a strict launcher, it repeats one only after an
/// error.
async fn client(urls: String, user: usize, done: Arc<AtomicUsize>) -> Result<usize> {
    let mut connection = None;
    let mut repeats = 0;
    for number in 0..REQUESTS {
        if number % REQUESTS_PER_CONNECTION == 0 {
            connection = None;
        }
        let input = simulated::random_input(256);
        let mut tasks = vec![simulated::task(Some(kfarm_proto::Digest::of(&input)))];
        tasks.resize_with(JOBS_PER_REQUEST, || simulated::task(None));
        let request = ExecuteRequest {
            tasks,
            ..ExecuteRequest::default()
        };
        let answered = async {
            loop {
                if connection.is_none() {
                    connection = simulated::connect(&urls, CLIENT_TOKEN, &user.to_string())
                        .await
                        .ok();
                }
                if let Some(open) = &connection {
                    match try_request(open, &request, &input).await {
                        Ok(is_right) => return is_right,
                        Err(_) => (connection, repeats) = (None, repeats + 1),
                    }
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let is_right = tokio::time::timeout(PATIENCE, answered)
            .await
            .map_err(|_| "a job was lost")?;
        if !is_right {
            return Err("a job gave the wrong result".into());
        }
        done.fetch_add(JOBS_PER_REQUEST, Relaxed);
    }
    Ok(repeats)
}

/// Where the farm's processes listen and keep their files.
struct Layout {
    store: tempfile::TempDir,
    redis_port: u16,
    ports: [u16; COORDINATORS],
}

impl Layout {
    /// All coordinators, in an order that rotates with `number`.
    fn urls(&self, number: usize) -> String {
        let mut urls = self.ports.map(servers::url);
        urls.rotate_left(number % COORDINATORS);
        urls.join(",")
    }

    /// Process 0 is Redis. The coordinators come next, and the rest are agents.
    fn start(&self, number: usize) -> Result<Process> {
        match number {
            0 => servers::redis(self.redis_port),
            1..=COORDINATORS => servers::coordinator(
                self.ports[number - 1],
                &self.store,
                Some(self.redis_port),
                &["--lease", "2s", "--store-size", "128MiB"],
            ),
            _ => Process::start(
                Command::new(std::env::current_exe()?).args(["agent", &self.urls(number)]),
            ),
        }
    }
}

pub async fn run() -> Result {
    let layout = Layout {
        store: tempfile::tempdir()?,
        redis_port: free_port(),
        ports: [(); COORDINATORS].map(|()| free_port()),
    };
    let mut processes = (0..1 + COORDINATORS + AGENTS)
        .map(|number| layout.start(number).map(Some))
        .collect::<Result<Vec<_>>>()?;
    let spared = processes[SPARED].take().ok_or("there is no coordinator")?;
    let victims = Vec::from_iter((0..processes.len()).filter(|&number| number != SPARED));

    let began = Instant::now();
    let done = Arc::new(AtomicUsize::new(0));
    let clients = tokio::spawn(futures::future::try_join_all(
        (0..CLIENTS).map(|user| client(layout.urls(user), user, done.clone())),
    ));
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut kills = [0; 3];
    let mut tenths = 0;
    println!("\n| jobs | seconds | the spared coordinator, MiB |\n|---|---|---|");
    while !clients.is_finished() {
        tokio::time::sleep(Duration::from_millis(random.u64(500..2500))).await;
        let victim = victims[random.usize(..victims.len())];
        processes[victim] = None;
        kills[victim.div_ceil(COORDINATORS).min(2)] += 1;
        tokio::time::sleep(Duration::from_millis(random.u64(..400))).await;
        processes[victim] = Some(layout.start(victim)?);

        let jobs = done.load(Relaxed);
        if jobs * 10 / JOBS > tenths {
            tenths += 1;
            let seconds = began.elapsed().as_secs();
            println!("| {jobs} | {seconds} | {} |", spared.resident_mebibytes()?);
        }
    }
    let repeats: usize = clients.await??.into_iter().sum();
    let [redis, coordinators, agents] = kills;
    println!(
        "\n{JOBS} jobs gave the right result in {:.0} s, with {repeats} requests repeated",
        began.elapsed().as_secs_f64()
    );
    println!("kills: {agents} of agents, {coordinators} of coordinators, {redis} of Redis");
    Ok(())
}
