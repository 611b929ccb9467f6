//! How many jobs that do nothing one coordinator passes to many agents, and whether its memory
//! grows.
//!
//! Each job is a new action, and so is looked up, queued, leased, reported and published. All have
//! the empty output.

use crate::failure::Result;
use crate::servers::{CLIENT_TOKEN, Farm};
use crate::simulated;
use kfarm_cache::Store;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::task::JoinSet;

const AGENTS: usize = 500;
const CLIENTS: usize = 32;
const JOBS_PER_REQUEST: usize = 32;
const PERIOD: Duration = Duration::from_secs(15);
const PERIODS: usize = 4;

async fn client(url: String, user: String, done: Arc<AtomicU64>) -> Result {
    let connection = simulated::connect(&url, CLIENT_TOKEN, &user).await?;
    loop {
        let outputs = simulated::execute(
            &connection,
            (0..JOBS_PER_REQUEST)
                .map(|_| simulated::task(None))
                .collect(),
        )
        .await?;
        done.fetch_add(outputs.len() as u64, Relaxed);
    }
}

async fn agents(connection: &kfarm_transport::Connection) -> Result<Vec<kfarm_proto::AgentStatus>> {
    let status = connection
        .farm()
        .get_status(kfarm_proto::StatusRequest::default())
        .await?;
    Ok(status.into_inner().agents)
}

pub async fn run() -> Result {
    println!(
        "\n| queue | jobs a second, in each {PERIOD:?} | coordinator, MiB | Redis, MiB | agents that ran jobs |\n|---|---|---|---|---|"
    );
    for with_redis in [true, false] {
        let farm = Farm::start(with_redis)?;
        let connection = simulated::connect(&farm.url, CLIENT_TOKEN, "").await?;
        let store = Store::local(None);
        let empty = store.put_blob(bytes::Bytes::new()).await?;
        connection.push(&store, vec![empty.clone()]).await?;

        let mut tasks = JoinSet::new();
        let done = Arc::new(AtomicU64::new(0));
        for attached in 0..AGENTS {
            let empty = empty.clone();
            tasks.spawn(simulated::agent(farm.url.clone(), 1, move |_, _| {
                std::future::ready(Ok(simulated::result_with(empty.clone())))
            }));
            while attached % 50 == 49 && agents(&connection).await?.len() <= attached {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        for number in 0..CLIENTS {
            drop(tasks.spawn(client(
                farm.url.clone(),
                (number % 4).to_string(),
                done.clone(),
            )));
        }

        let mut columns = [const { Vec::new() }; 3];
        for _ in 0..PERIODS {
            let start = Instant::now();
            tokio::time::sleep(PERIOD).await;
            columns[0].push(format!(
                "{:.0}",
                done.swap(0, Relaxed) as f64 / start.elapsed().as_secs_f64()
            ));
            columns[1].push(farm.coordinator.resident_mebibytes()?.to_string());
            columns[2].extend(
                farm.redis
                    .as_ref()
                    .map(|redis| redis.resident_mebibytes())
                    .transpose()?
                    .map(|size| size.to_string()),
            );
        }
        if let Some(ended) = tasks.try_join_next() {
            return ended?;
        }
        let busy = agents(&connection)
            .await?
            .iter()
            .filter(|agent| agent.reports > 0)
            .count();
        println!(
            "| {} | {} | {busy} |",
            farm.queue(),
            columns.map(|column| column.join(", ")).join(" | ")
        );
        tasks.shutdown().await;
    }
    Ok(())
}
