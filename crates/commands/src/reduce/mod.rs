//! `kfarm reduce`: turns a backend's failure into a small file of IR that stock tools fail on in
//! the same way.

mod cases;
mod shrink;

use crate::codegen;
use kfarm_launcher::{CompileError, Session};
use kfarm_process::Invocation;
use kfarm_settings::Settings;
use std::path::PathBuf;

pub enum Subject {
    Ir(codegen::Request),
    Compile(Invocation),
}

pub struct Request {
    pub subject: Subject,
    pub output: PathBuf,
    /// Try only the kernels with this text in their function's name, or with this line number.
    pub kernel: Option<String>,
}

/// Returns the exit status.
pub fn run(settings: &Settings, request: &Request) -> u8 {
    Session::command(settings, async |session| {
        let wanted = request.kernel.as_deref();
        let cases = match &request.subject {
            Subject::Ir(codegen) => cases::of_ir(session, codegen, wanted).await?,
            Subject::Compile(command) => cases::of_compile(session, command, wanted).await?,
        };
        let Some(case) = cases.into_iter().min_by_key(|case| case.is_repaired) else {
            return Err(CompileError::refused(
                "no kernel fails in the backend",
                "it reduces failures of the GPU backends and of ptxas. \
                 For a frontend's, see clang's crash report",
            ));
        };
        shrink::run(session, &case, &request.output).await?;
        Ok(0)
    })
}
