//! The source manifest: a unit's outputs, found by its flags and by the files that it read, with no
//! compiler started.

mod driver_cache;
mod identity;
pub mod last_compile;
mod lookup;

pub(crate) use driver_cache::{CachedPlan, DriverCache, KnownJobs, PlanKeeper};
pub(crate) use identity::{Ingredients, identify};
pub(crate) use lookup::ManifestLookup;
