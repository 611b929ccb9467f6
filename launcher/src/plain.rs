//! Compiles a plain C or C++ file: on an agent that shares the files, or with its backend on the farm, or here.

use crate::assemble::result_of;
use crate::stats::StatsDelta;
use crate::error::CompileError;
use crate::unit::{Compiled, UnitCompile};
use kfarm_agent::facts::Start;
use kfarm_proto::FrontendsResult;

impl UnitCompile<'_> {
    pub(crate) async fn plain(&self) -> Result<Compiled, CompileError> {
        let mut from_farm =
            if self.unit.compiles_in_place() { None } else { self.executor.frontends(self.unit, true).await? };
        if from_farm.is_none() && self.unit.is_separable() && !self.executor.is_lost() {
            from_farm = match self.through_backend().await {
                Err(CompileError::Fallback(_)) => None,
                other => other?,
            };
        }
        let delta = StatsDelta::of_plain_compile(from_farm.is_some());
        let (front, split_debug) = match from_farm {
            Some(front) => (front, None),
            None => self.here().await?,
        };
        let pass = &front.passes[0];
        Ok(Compiled {
            object: self.executor.store().blob(pass.output.as_ref()).await?.into(),
            split_debug,
            depfiles: vec![pass.depfile.to_vec()],
            diagnostics: pass.diagnostics.to_vec(),
            facts: front.facts.clone(),
            delta,
            ..Compiled::default()
        })
    }

    /// Also gives any `.dwo` file.
    async fn here(&self) -> Result<(FrontendsResult, Option<Vec<u8>>), CompileError> {
        let (folder, start) = (self.session.folder()?, Start::now(".".as_ref()));
        let frontends = self.frontends(folder.path());
        let pass = frontends.object(&self.output_flags(folder.path())).await?;
        if pass.output.is_none() {
            return Err(CompileError::Rejected(pass.diagnostics.into()));
        }
        let facts = Some(frontends.facts(std::slice::from_ref(&pass), start, true)?);
        Ok((
            FrontendsResult { passes: vec![pass], facts, ..FrontendsResult::default() },
            self.split_debug(folder.path())?,
        ))
    }

    /// The host pass, with the object as its output.
    async fn through_backend(&self) -> Result<Option<FrontendsResult>, CompileError> {
        let (folder, start) = (self.session.folder()?, Start::now(".".as_ref()));
        let frontends = self.frontends(folder.path());
        let (mut pass, host) = frontends.host().await?;
        if host.is_none() {
            return Err(CompileError::Rejected(pass.diagnostics.into()));
        }
        let (action, weight) = self.host_action(&pass).await?;
        let Some(outcome) = self.executor.execute_on_farm(&action, weight).await? else { return Ok(None) };
        let result = result_of(Some(&outcome))?;
        pass.output.clone_from(&result.output);
        let facts = Some(frontends.facts(std::slice::from_ref(&pass), start, false)?);
        // Only a backend that has the source can say where in it a warning belongs.
        Ok(result.diagnostics.is_empty().then(|| FrontendsResult {
            passes: vec![pass],
            facts,
            ..FrontendsResult::default()
        }))
    }
}
