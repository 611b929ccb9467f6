//! One architecture's joined device code, with the way in which the stock link would compile it.

use super::targets::LtoTarget;
use crate::device_backend::Backend;
use crate::error::CompileError;
use crate::executor::Executor;
use kfarm_proto::DeviceOptions;
use kfarm_target::Role;
use std::path::PathBuf;

pub struct LinkedModule {
    pub(super) target: LtoTarget,
    /// The IR. It lacks the device runtime, of which each piece gets its own copy.
    pub text: String,
    pub tools: Vec<(Role, PathBuf)>,
    /// The options, without their libraries.
    pub(super) options: DeviceOptions,
    pub(super) libraries: Vec<(Role, Vec<u8>)>,
}

impl LinkedModule {
    pub async fn backend(&self, executor: &Executor<'_>) -> Result<Backend, CompileError> {
        let mut backend = Backend::new(executor, &self.tools, &[], self.options.clone()).await?;
        for (role, contents) in &self.libraries {
            let digest = executor.store().put_blob(contents.clone().into()).await?;
            backend.options.libraries.insert(role.to_string(), digest);
        }
        Ok(backend)
    }
}
