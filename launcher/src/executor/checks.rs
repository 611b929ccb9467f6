//! Has the hits among an executor's results made afresh, and compares them.

use crate::self_check::{Outputs, SelfCheck};
use kfarm_cache::Store;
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
            outputs.insert(format!("piece-{number}.o").into(), contents.into());
        }
    }
    outputs
}

/// `run` takes whether its actions are to run afresh, which also replaces their entries. Its inner error
/// is the work's own fault.
pub(super) async fn checked<T: HasOutcomes, F, E>(
    check: &SelfCheck,
    store: &Store,
    run: impl AsyncFn(bool) -> Result<Result<T, F>, E>,
) -> Result<Result<T, F>, E> {
    let first = run(false).await?;
    if !check.is_on || !first.as_ref().is_ok_and(has_hit) {
        return Ok(first);
    }
    let cached = outputs(store, first.as_ref()).await;
    let fresh = run(true).await?;
    // A farm of an earlier release answers from its cache again.
    if fresh.as_ref().is_ok_and(has_hit) {
        return Ok(first);
    }
    let again = async || match run(true).await {
        Ok(ended) => outputs(store, ended.as_ref()).await,
        Err(_) => Outputs::new(),
    };
    let is_wrong = check
        .finds_wrong(&cached, &outputs(store, fresh.as_ref()).await, again)
        .await;
    Ok(if is_wrong { fresh } else { first })
}
