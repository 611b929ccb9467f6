//! Finds the architectures that a link has device LTO for, and how the driver compiles for each.

use super::inputs::Input;
use super::job::LinkJob;
use crate::error::CompileError;
use crate::planning;
use crate::session::Session;
use kfarm_compiler::{CommandLine, Compiler, Recipe, Unit};
use kfarm_process::{Invocation, joined};
use kfarm_target::Target;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

/// The driver's flags that say where the device's tools and libraries are.
const TOOL_FLAGS: [&str; 3] = [
    "--libomptarget-nvptx-bc-path=",
    "--ptxas-path=",
    "--cuda-path=",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LtoTarget {
    pub triple: String,
    /// The architecture, which is empty for a CPU.
    pub architecture: String,
}

impl LtoTarget {
    /// The target as an offload package labels it.
    pub fn labels(&self) -> Vec<(String, String)> {
        vec![
            ("arch".to_owned(), self.architecture.clone()),
            ("triple".to_owned(), self.triple.clone()),
        ]
    }
}

/// The targets that the user's objects have bitcode for, and that kfarm can generate code for.
pub(super) fn of_link(job: &LinkJob<'_>) -> BTreeSet<LtoTarget> {
    let of_user: Vec<&Input> = job
        .inputs
        .iter()
        .filter(|input| !input.file.ends_with("libomptarget.devicertl.a"))
        .collect();
    let asks_for_lto = job.command.values("-foffload-lto").next().is_some();
    let has_machine_code = of_user
        .iter()
        .flat_map(|input| &input.images)
        .any(|image| image.is_elf());
    let mut targets = BTreeSet::new();
    for input in &of_user {
        // A library such as the GPU's libc is bitcode whatever the program is.
        if input.member.is_some() && has_machine_code && !asks_for_lto {
            continue;
        }
        for image in input.images.iter().filter(|image| !image.is_elf()) {
            targets.insert(LtoTarget {
                triple: image.property("triple").unwrap_or_default().to_owned(),
                architecture: image.property("arch").unwrap_or_default().to_owned(),
            });
        }
    }
    // The images inside host bitcode cannot be read, so the command's own flags must do.
    if asks_for_lto && of_user.iter().any(|input| input.is_bitcode) {
        for architecture in job.command.architectures() {
            if let Some(triple) =
                Target::of_architecture(architecture).and_then(|target| target.triple)
            {
                targets.insert(LtoTarget {
                    triple: triple.to_owned(),
                    architecture: architecture.to_owned(),
                });
            }
        }
    }
    targets.retain(|target| Target::supported(&target.triple).is_some());
    targets
}

/// How the driver would compile an empty source for the target, at the link's level of
/// optimisation.
pub(super) async fn plan(
    session: &Session<'_>,
    job: &LinkJob<'_>,
    target: &LtoTarget,
) -> Result<Unit, CompileError> {
    let command = CommandLine::new(Invocation {
        program: job.clang(),
        args: compile_flags(job, target),
    });
    let plan = planning::plan(session, Compiler::Clang, &command).await?;
    if let Some(Recipe::Offload { mut units, .. }) = plan.and_then(|plan| plan.recipe)
        && let Some(unit) = units.pop()
    {
        return Ok(unit);
    }
    let LtoTarget {
        triple,
        architecture,
    } = target;
    Err(CompileError::fallback(
        "lto",
        format!("clang cannot plan a compile for {triple} {architecture}"),
    ))
}

fn compile_flags(job: &LinkJob<'_>, target: &LtoTarget) -> Vec<OsString> {
    let wrapper = &job.wrapper;
    let mut flags: Vec<OsString> = "-fopenmp -w -c -x c++ /dev/null -o /dev/null"
        .split(' ')
        .map(OsString::from)
        .collect();
    if Target::of_architecture(&target.architecture).is_some() {
        flags.push(joined("--offload-arch=", &target.architecture));
    } else {
        flags.push(joined("-fopenmp-targets=", &target.triple));
    }
    flags.push(joined(
        "-",
        wrapper
            .joined_value("--opt-level=")
            .unwrap_or("O2".as_ref()),
    ));
    if wrapper.has("--device-debug") {
        flags.push("-g".into());
    }
    for arg in &job.command.stock.args {
        if TOOL_FLAGS
            .iter()
            .any(|start| arg.as_bytes().starts_with(start.as_bytes()))
        {
            flags.push(arg.clone());
        }
    }
    if let Some(folder) = wrapper.joined_value("--cuda-path=") {
        flags.push(joined("--cuda-path=", folder));
    }
    for flag in wrapper
        .args
        .iter()
        .filter_map(|arg| arg.to_str()?.strip_prefix("--ptxas-arg="))
    {
        flags.extend(["-Xcuda-ptxas".into(), flag.into()]);
    }
    flags
}
