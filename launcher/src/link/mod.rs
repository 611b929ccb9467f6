//! Runs a link, and explains the device linker's errors.

mod errors;
pub(crate) mod inputs;

pub(crate) use errors::undefined_message;

use crate::outputs::show;
use crate::session::{Session, exit_status};
use crate::stop::Stop;
use kfarm_toolchain::Invocation;
use std::io::Write;
use std::path::Path;

/// `wrapper` is the driver's job for clang-linker-wrapper.
pub(crate) async fn run(session: &Session<'_>, driver: &Path, wrapper: &Invocation) -> Result<u8, Stop> {
    let finished = session.capture("the linker", &mut wrapper.command()).await?;
    let _ = std::io::stdout().write_all(&finished.stdout);
    show(&finished.stderr);
    let status = exit_status(finished.status);
    if status != 0 {
        let (clang, output) = (wrapper.program.with_file_name("clang"), String::from_utf8_lossy(&finished.stderr));
        show(errors::explain(session, &clang, &inputs::of_link(&wrapper.args), &output).await);
        let driver = driver.file_name().unwrap_or_default().display();
        show(format!("{driver}: error: linker command failed with exit code {status} (use -v to see invocation)\n"));
    }
    Ok(status)
}
