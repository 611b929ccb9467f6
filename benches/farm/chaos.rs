//! Many jobs while agents, coordinators and Redis are killed at random. Every output is checked.

use crate::failure::Result;
use crate::servers::{self, CLIENT_TOKEN, Process, free_port};
use crate::simulated;
use std::process::Command;
use std::time::{Duration, Instant};

const CLIENTS: usize = 10;
const REQUESTS: usize = 100;
const JOBS_PER_REQUEST: usize = 10;
const AGENTS: usize = 6;
const SEED: u64 = 1;

/// A request with no answer for this long counts as lost.
const PATIENCE: Duration = Duration::from_secs(60);

/// The body of an agent's process.
pub async fn agent(urls: &str) -> Result {
    loop {
        // It attaches again, as the real agent does.
        let _ = simulated::agent(urls.to_owned(), 8, |connection, action| {
            let time = Duration::from_millis(fastrand::u64(20..100));
            simulated::answer_job(connection, action, time)
        })
        .await;
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Returns how many requests it had to repeat. Like a strict launcher, it repeats one only after an
/// error.
async fn client(urls: String, user: usize) -> Result<usize> {
    let mut connection = None;
    let mut repeats = 0;
    for _ in 0..REQUESTS {
        let inputs: Vec<_> = (0..JOBS_PER_REQUEST)
            .map(|_| simulated::random_input(256))
            .collect();
        let answered = async {
            loop {
                if connection.is_none() {
                    connection = simulated::connect(&urls, CLIENT_TOKEN, &user.to_string())
                        .await
                        .ok();
                }
                if let Some(open) = &connection {
                    match simulated::round_trip(open, &inputs).await {
                        Ok(outputs) => return outputs,
                        Err(_) => (connection, repeats) = (None, repeats + 1),
                    }
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let outputs = tokio::time::timeout(PATIENCE, answered)
            .await
            .map_err(|_| "a job was lost")?;
        if !outputs
            .into_iter()
            .eq(inputs.iter().map(|input| simulated::answer(input)))
        {
            return Err("a job gave the wrong output".into());
        }
    }
    Ok(repeats)
}

/// Where the farm's processes listen and keep their files.
struct Layout {
    store: tempfile::TempDir,
    redis_port: u16,
    ports: [u16; 2],
}

impl Layout {
    /// Both coordinators, in an order that alternates with `number`.
    fn urls(&self, number: usize) -> String {
        let first = servers::url(self.ports[number % 2]);
        let second = servers::url(self.ports[1 - number % 2]);
        format!("{first},{second}")
    }

    /// Process 0 is Redis, 1 and 2 are the coordinators, and the rest are agents.
    fn start(&self, number: usize) -> Result<Process> {
        match number {
            0 => servers::redis(self.redis_port),
            1 | 2 => servers::coordinator(
                self.ports[number - 1],
                &self.store,
                Some(self.redis_port),
                &["--lease", "2s"],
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
        ports: [free_port(), free_port()],
    };
    let mut processes = (0..3 + AGENTS)
        .map(|number| layout.start(number).map(Some))
        .collect::<Result<Vec<_>>>()?;

    let began = Instant::now();
    let clients = tokio::spawn(futures::future::try_join_all(
        (0..CLIENTS).map(|user| client(layout.urls(user), user)),
    ));
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut kills = [0; 3];
    while !clients.is_finished() {
        tokio::time::sleep(Duration::from_millis(random.u64(200..800))).await;
        let victim = random.usize(..processes.len());
        processes[victim] = None;
        kills[victim.div_ceil(2).min(2)] += 1;
        tokio::time::sleep(Duration::from_millis(random.u64(..400))).await;
        processes[victim] = Some(layout.start(victim)?);
    }
    let repeats: usize = clients.await??.into_iter().sum();
    let jobs = CLIENTS * REQUESTS * JOBS_PER_REQUEST;
    let [redis, coordinators, agents] = kills;
    println!(
        "\n{jobs} jobs gave the right output in {:.0} s, with {repeats} requests repeated",
        began.elapsed().as_secs_f64()
    );
    println!("kills: {agents} of agents, {coordinators} of coordinators, {redis} of Redis");
    Ok(())
}
