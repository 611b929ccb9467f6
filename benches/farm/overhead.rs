//! The farm's price for one job: from the upload of its input to the download of its output, with
//! no work between.

use crate::failure::Result;
use crate::quantile::quantile;
use crate::servers::{CLIENT_TOKEN, Farm};
use crate::simulated;
use std::time::{Duration, Instant};

const JOBS: usize = 1000;

/// About the size of a piece, and of its cubin.
const BLOB: usize = 32 << 10;

pub async fn run() -> Result {
    println!(
        "\n| queue | median | 99th percentile | one empty call | median in calls |\n|---|---|---|---|---|"
    );
    for with_redis in [false, true] {
        let farm = Farm::start(with_redis)?;
        let agent = tokio::spawn(simulated::agent(
            farm.url.clone(),
            1,
            |connection, action| simulated::answer_job(connection, action, Duration::ZERO),
        ));
        let connection = simulated::connect(&farm.url, CLIENT_TOKEN, "").await?;
        let mut jobs = Vec::new();
        let mut calls = Vec::new();
        for _ in 0..JOBS {
            let input = [simulated::random_input(BLOB)];
            let start = Instant::now();
            let outputs = simulated::round_trip(&connection, &input).await?;
            jobs.push(start.elapsed().as_secs_f64() * 1e3);
            if outputs != [simulated::answer(&input[0])] {
                return Err("a job gave the wrong output".into());
            }
            let start = Instant::now();
            connection
                .blobs()
                .find_missing(kfarm_proto::Digests::default())
                .await?;
            calls.push(start.elapsed().as_secs_f64() * 1e3);
        }
        agent.abort();
        let median = quantile(&mut jobs, 0.5);
        let slow = quantile(&mut jobs, 0.99);
        let call = quantile(&mut calls, 0.5);
        println!(
            "| {} | {median:.1} ms | {slow:.1} ms | {call:.2} ms | {:.0} |",
            farm.queue(),
            median / call
        );
    }
    Ok(())
}
