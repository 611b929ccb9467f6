//! Measures the farm itself, with real coordinators and Redis on loopback:
//! `scripts/bench farm [PART]`.

mod chaos;
#[path = "../setup/failure.rs"]
mod failure;
mod overhead;
#[path = "../setup/program.rs"]
mod program;
mod quantile;
mod replay;
mod servers;
mod simulated;
mod takeover;
mod throughput;

use failure::Result;

#[tokio::main]
async fn main() -> Result {
    let words: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    if let [role, urls] = &words[..]
        && role == "agent"
    {
        return chaos::agent(urls).await;
    }
    if let [part, history] = &words[..]
        && part == "replay"
    {
        let history = history.clone();
        return tokio::task::spawn_blocking(move || replay::run(history.as_ref())).await?;
    }
    let only = words.first().map(String::as_str);
    println!("{} cores", std::thread::available_parallelism()?);
    if matches!(only, None | Some("overhead")) {
        overhead::run().await?;
    }
    if matches!(only, None | Some("throughput")) {
        throughput::run().await?;
    }
    if matches!(only, None | Some("takeover")) {
        takeover::run()?;
    }
    if matches!(only, None | Some("chaos")) {
        chaos::run().await?;
    }
    Ok(())
}
