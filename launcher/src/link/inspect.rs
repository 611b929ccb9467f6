//! A link's device code, for the commands that look at it and write no program.

use super::host_link::HostLink;
use super::job::LinkJob;
use super::lto::{self, LinkedModule};
use super::wrapper;
use crate::compile::offload;
use crate::error::CompileError;
use crate::executor::Executor;
use crate::session::Session;
use kfarm_compiler::{CommandLine, Plan, complaint};
use kfarm_image::Image;
use kfarm_process::Finished;

pub struct Link<'a> {
    job: LinkJob<'a>,
}

fn images_of(link: &HostLink) -> Result<Vec<Image>, CompileError> {
    Ok(kfarm_image::unpack(kfarm_image::embedded(&link.object)?)?)
}

fn failure(linker: &str, finished: &Finished) -> CompileError {
    CompileError::refused(
        format!(
            "{linker} fails: {}",
            complaint::first(&finished.stderr_text())
        ),
        "there is nothing to compare",
    )
}

impl<'a> Link<'a> {
    /// Compiles the plan's sources to the driver's temporary objects, if it has any. Returns `None`
    /// if the plan has no link.
    pub async fn prepare(
        session: &'a Session<'a>,
        command: &'a CommandLine,
        plan: &Plan,
    ) -> Result<Option<Self>, CompileError> {
        let Some(job) = plan.link() else {
            return Ok(None);
        };
        for unit in plan.offload_units() {
            let executor = Executor::for_units(session, std::slice::from_ref(unit))?;
            let compiled = executor.run(offload::run(&executor, unit)).await?;
            fs_err::write(
                unit.outputs.object.as_path(),
                compiled.bytes(crate::step::OBJECT)?,
            )?;
        }
        Ok(Some(Self {
            job: LinkJob::read(session, command, job),
        }))
    }

    /// The clang that belongs to the link.
    pub fn clang(&self) -> std::path::PathBuf {
        self.job.clang()
    }

    /// The module of each architecture that has device LTO.
    pub async fn modules(&self) -> Result<Vec<LinkedModule>, CompileError> {
        Ok(lto::extract(&self.job).await?.0)
    }

    /// The images that kfarm would put into the program, or `None` if the link has no device LTO.
    pub async fn own_images(&self) -> Result<Option<Vec<Image>>, CompileError> {
        let code = lto::run(&self.job).await;
        let code =
            code.map_err(|error| error.or(|failed| failure("the device link", &failed.linker)))?;
        code.map(|code| images_of(&code.host_link)).transpose()
    }

    pub async fn stock_images(&self) -> Result<Vec<Image>, CompileError> {
        let count = wrapper::count_images(&self.job);
        let link = HostLink::record(self.job.session, &self.job.wrapper, count, None).await;
        images_of(
            &link.map_err(|error| {
                error.or(|finished| failure("the stock device link", &finished))
            })?,
        )
    }
}
