//! A known compiler's command, run by an agent.

use super::command::Whole;
use super::private_files::{OBJECT_FILE, PrivateFiles};
use crate::error::WorkError;
use crate::executor::{Farm, Work, printed_by};
use crate::stats_delta::StatsDelta;
use crate::step::{Made, OBJECT};
use kfarm_inputs::{Cause, SCRATCH_STAND_IN, Scope, Uncached};
use std::collections::BTreeMap;
use std::path::Path;

/// Returns `None` if the command must run here.
pub(super) async fn run(
    whole: &Whole<'_>,
    farm: &Farm<'_>,
    scope: &Scope,
) -> Result<Option<Made>, WorkError<Uncached>> {
    let source = whole.key.source.as_deref().unwrap_or(Path::new(""));
    let stay = |reason: Uncached| {
        farm.note_stay(source, &reason);
        Ok(None)
    };
    let has_inodes = Uncached::new(
        "inodes",
        "the names of its kernels hold the inodes of files",
    );
    if whole.may_hold_inodes(&[]) {
        return stay(has_inodes);
    }
    let private = PrivateFiles::new(whole, Some(SCRATCH_STAND_IN.as_ref()))?;
    let work = Work {
        key: &whole.key,
        source,
        commands: vec![&private.run],
        variables: &BTreeMap::new(),
        inputs: private.source.as_slice(),
        scope,
    };
    let Some(mut made) = farm.run(&work).await? else {
        return Ok(None);
    };
    let object = made.parts.remove(OBJECT_FILE);
    if made.parts.keys().any(|name| !printed_by(0).contains(name)) {
        return stay(
            Cause::SideEffect.because("the compiler leaves a file in its temporary folder"),
        );
    }
    if whole.may_hold_inodes(&made.effects.written) {
        return stay(has_inodes);
    }
    let delta = made
        .delta
        .insert(StatsDelta::of_plain_compile(source, true));
    made.saved
        .into_iter()
        .for_each(|saved| delta.count_as_farm_hit(saved));
    Ok(Some(made.with(OBJECT, object)))
}
