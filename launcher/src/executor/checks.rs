//! Has the hits among an executor's results made afresh, and compares them.

use crate::error::WorkError;
use crate::self_check::{Outputs, SelfCheck};
use kfarm_cache::Store;
use kfarm_process::Spool;
use kfarm_proto::{ModuleResult, Origin, Outcome};

/// A result that holds the outcomes of actions.
pub(super) trait HasOutcomes {
    fn outcomes(&self) -> Vec<&Outcome>;
}

impl HasOutcomes for Outcome {
    fn outcomes(&self) -> Vec<&Outcome> {
        vec![self]
    }
}

impl HasOutcomes for ModuleResult {
    fn outcomes(&self) -> Vec<&Outcome> {
        self.pieces
            .iter()
            .filter_map(|piece| piece.outcome.as_ref())
            .collect()
    }
}

fn has_hit(result: &impl HasOutcomes) -> bool {
    result
        .outcomes()
        .iter()
        .any(|outcome| outcome.origin() == Origin::Cache)
}

async fn outputs<E>(store: &Store, ended: Result<&impl HasOutcomes, E>) -> Outputs {
    let mut outputs = Outputs::new();
    let outcomes = ended.into_iter().flat_map(HasOutcomes::outcomes);
    for (number, result) in outcomes
        .filter_map(|outcome| outcome.result.as_ref())
        .enumerate()
    {
        if let Ok(contents) = store.blob(result.output.as_ref()).await {
            outputs.insert(format!("piece-{number}.o").into(), Spool::of(contents));
        }
    }
    outputs
}

/// `run` takes whether its actions are to run afresh, which also replaces their entries.
pub(super) async fn checked<T: HasOutcomes, F>(
    check: &SelfCheck,
    store: &Store,
    run: impl AsyncFn(bool) -> Result<T, WorkError<F>>,
) -> Result<T, WorkError<F>> {
    let first = run(false).await?;
    if !check.is_on || !has_hit(&first) {
        return Ok(first);
    }
    let cached = outputs(store, Ok::<_, ()>(&first)).await;
    let fresh = run(true).await;
    if let Err(WorkError::Other(_)) = fresh {
        return fresh;
    }
    let again = async || outputs(store, run(true).await.as_ref()).await;
    let found = outputs(store, fresh.as_ref()).await;
    if check.finds_wrong(&cached, &found, again, true).await {
        fresh
    } else {
        Ok(first)
    }
}
