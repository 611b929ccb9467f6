//! A command that compiles Fortran sources and links them. Each compile is cached, and the link runs.

use super::command::Whole;
use super::key::Use;
use super::run::Watched;
use crate::error::{CompileError, WorkError};
use crate::link::StockLink;
use crate::session::Session;
use kfarm_compiler::CommandLine;
use kfarm_process::Limits;
use std::cell::Cell;
use tracing::debug;

/// Returns the exit status, or `None` if the command must run as it was typed.
pub(crate) async fn compile_and_link(
    session: &Session<'_>,
    command: &CommandLine,
) -> Result<Option<u8>, CompileError> {
    let Some(compiles) = command
        .compiles_before_link()
        .filter(|_| StockLink::of(command).is_none())
    else {
        return Ok(None);
    };
    let folder = session.folder()?;
    let mut objects = Vec::new();
    let mut status = 0;
    for (number, compile) in compiles.into_iter().enumerate() {
        let object = folder.path().join(format!("{number}.o"));
        let compile = CommandLine::new(compile);
        let ended = match &Whole::new(session, &compile, Use::BeforeLink(&object)) {
            Ok(whole) => {
                whole
                    .serve(&Watched {
                        whole,
                        unsplit: &Cell::default(),
                    })
                    .await
            }
            Err(reason) => Err(WorkError::Own(reason.clone())),
        };
        match ended {
            // The driver too goes on to the next source after an error.
            Ok(of_source) => status = status.max(of_source),
            Err(WorkError::Own(reason)) => {
                debug!("not taking the command apart: {}", reason.message);
                return Ok(None);
            }
            Err(WorkError::Other(error)) => return Err(error),
        }
        objects.push(object);
    }
    if status == 0 {
        status = session
            .run_stock("the linker", &command.link_of(&objects), Limits::NONE)
            .await?;
    }
    Ok(Some(status))
}
