//! Measures the farm itself, with real coordinators and Redis on loopback: `scripts/bench farm [PART]`.

mod chaos;
mod overhead;
mod servers;
mod simulated;
mod takeover;
mod throughput;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The value below which `share` of the others lie.
fn quantile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share) as usize]
}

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
    let wanted = |part: &str| words.first().is_none_or(|word| word == part);
    println!("{} cores", std::thread::available_parallelism()?);
    if wanted("overhead") {
        overhead::run().await?;
    }
    if wanted("throughput") {
        throughput::run().await?;
    }
    if wanted("takeover") {
        takeover::run()?;
    }
    if wanted("chaos") {
        chaos::run().await?;
    }
    Ok(())
}
