//! Asks clang's driver for its jobs, and turns them into a plan.

use super::listing::Listing;
use super::{bundle, offload, plain};
use crate::command_line::CommandLine;
use crate::flags::{Meaning, Reader};
use crate::recipe::{Plan, PlanError, Recipe, Unsupported};
use bstr::ByteSlice;
use kfarm_process::Invocation;
use kfarm_process::Runner;
use kfarm_proto::FailureKind;
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use tracing::debug;

/// The releases that distributions may install under a numbered name, as in `clang-19`.
pub const RELEASES: RangeInclusive<u32> = 15..=30;

/// Gives what `ask` gives for a command.
pub trait Driver: AsyncFn(&CommandLine) -> Result<Option<Vec<u8>>, PlanError> + Copy {}
impl<F: AsyncFn(&CommandLine) -> Result<Option<Vec<u8>>, PlanError> + Copy> Driver for F {}

/// Returns `None` if the program is not clang after all, or rejects the command in its own words.
pub async fn plan(command: &CommandLine, driver: impl Driver) -> Result<Option<Plan>, PlanError> {
    let Some(mut listing) = list(command, driver).await? else {
        return Ok(None);
    };
    if command.is_compile() && bundle::is_among(&listing.jobs) {
        return plan_bundle(command, driver, listing).await.map(Some);
    }
    let mut offload = offload::recipe(&listing.jobs);

    // `-save-temps` cuts the jobs into steps that kfarm does not know.
    let mut saves_temps = false;
    if offload.is_err()
        && let Some(plainer) = command.without_save_temps()
        && let Some(other) = list(&plainer, driver).await?
    {
        debug!("planning the command without -save-temps");
        offload = offload::recipe(&other.jobs);
        listing = other;
        saves_temps = true;
    }

    let plain = || plain::unit(&listing.jobs).map(|unit| Recipe::Plain(Box::new(unit)));
    Ok(Some(Plan {
        recipe: offload?.or_else(plain),
        jobs: listing.jobs,
        diagnostics: listing.diagnostics,
        saves_temps,
    }))
}

/// For HIP or CUDA. The old offload driver's jobs show the tools that the new one hides in another.
async fn plan_bundle(
    command: &CommandLine,
    driver: impl Driver,
    listing: Listing,
) -> Result<Plan, PlanError> {
    let mut unit = bundle::unit(&listing.jobs);
    if bundle::has_link_wrapper(&listing.jobs) {
        let mut stock = command.stock.clone();
        stock.args.push("--no-offload-new-driver".into());
        if let Some(old) = list(&CommandLine::new(stock), driver)
            .await?
            .filter(|old| !old.jobs.is_empty())
        {
            unit = bundle::unit(&old.jobs)
                .and_then(|mut unit| bundle::add_lto(&mut unit, &listing.jobs).map(|()| unit));
        }
    }
    if let Some(flag) = command.flag_for_the_driver() {
        unit = Err(flag.into());
    }
    let recipe = match unit {
        Ok(unit) => Recipe::Offload {
            units: vec![unit],
            link: None,
        },
        Err(reason) => Recipe::Command(Some(Unsupported::OfBundle(Box::new(reason)))),
    };
    Ok(Plan {
        recipe: Some(recipe),
        jobs: listing.jobs,
        diagnostics: listing.diagnostics,
        saves_temps: false,
    })
}

/// What `-###` prints. Returns `None` if the program cannot be run, or reports an error.
pub async fn ask(command: &CommandLine, runner: Runner<'_>) -> Result<Option<Vec<u8>>, PlanError> {
    let mut driver = command.piped_with(&["-###"]).command();
    let finished = match runner.capture("the compiler driver", &mut driver).await {
        Ok(finished) => finished,
        Err(failure) if failure.kind() == FailureKind::Environment => return Ok(None),
        Err(limit) => return Err(PlanError::Driver(limit)),
    };
    if !finished.status.success() || Listing::parse(&finished.stderr).has_error {
        debug!("the driver rejects the command: {}", finished.stderr_text());
        return Ok(None);
    }
    Ok(Some(finished.stderr))
}

async fn list(command: &CommandLine, driver: impl Driver) -> Result<Option<Listing>, PlanError> {
    let Some(printed) = driver(command).await? else {
        return Ok(None);
    };
    let mut listing = Listing::parse(&printed);
    for job in &mut listing.jobs {
        forget_added_flags(job, command);
    }
    Ok(Some(listing))
}

/// Under `-grecord-command-line` and its kin, the driver puts its own command line into the object.
/// That must be the user's, without the flags that kfarm added to ask for the jobs.
fn forget_added_flags(job: &mut Invocation, command: &CommandLine) {
    let added = command.flags_for_a_pipe(&["-###"]);
    let added = format!(" {}", added.join(" "));
    for position in 1..job.args.len() {
        if Reader::Cc1
            .read_word(&job.args[position - 1])
            .is(Meaning::RecordsCommand)
            && let Some(at) = job.args[position].as_bytes().rfind(&added)
        {
            let mut recorded = job.args[position].as_bytes().to_vec();
            recorded.drain(at..at + added.len());
            job.args[position] = OsString::from_vec(recorded);
        }
    }
}
