//! Finds the tools, flags and libraries with which the pieces of a link are compiled.

use super::module::LinkedModule;
use super::refusal::refuse;
use super::targets::LtoTarget;
use crate::error::CompileError;
use crate::link::job::LinkJob;
use crate::planning;
use kfarm_compiler::clang::DeviceLinkerJob;
use kfarm_compiler::starts_with_any;
use kfarm_compiler::{CommandLine, Recipe, Unit};
use kfarm_process::{Invocation, joined};
use kfarm_proto::{DeviceOptions, Language};
use kfarm_target::Role;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The driver's flags that say where the device's tools and libraries are.
const TOOL_FLAGS: &str =
    "--libomptarget-nvptx-bc-path= --ptxas-path= --cuda-path= -nogpulib --no-offloadlib";

/// The device linker that runs LTO on each piece.
pub(super) struct Linker {
    pub program: PathBuf,
    pub flags: Vec<String>,
    pub runtime: Option<Vec<u8>>,
}

impl Linker {
    /// The level of optimisation, as in `O2`, if the flags give one.
    fn level(&self) -> Option<&str> {
        let mut options = self.flags.iter().map(|flag| {
            flag.trim_start_matches('-')
                .trim_start_matches("plugin-opt=")
        });
        options.rfind(|option| option.starts_with('O'))
    }
}

/// The level of optimisation for the wrapper's own LTO, as in `O2`.
pub(super) fn wrappers_level(job: &LinkJob<'_>) -> String {
    let level = job
        .wrapper
        .joined_value("--opt-level=")
        .unwrap_or("O2".as_ref());
    level.display().to_string()
}

pub(super) fn tool_beside_clang(job: &LinkJob<'_>, role: &Role) -> Result<PathBuf, CompileError> {
    kfarm_agent::tool_beside(&job.clang(), role).ok_or_else(|| {
        CompileError::fallback(
            "missing-tool",
            format!("device LTO needs LLVM's {role} beside clang"),
        )
    })
}

/// The module without its text. Without a `linker`, opt runs the passes.
pub(super) async fn module(
    job: &LinkJob<'_>,
    target: &LtoTarget,
    linker: Option<Linker>,
) -> Result<LinkedModule, CompileError> {
    let level = match &linker {
        Some(linker) => linker.level().unwrap_or("O2").to_owned(),
        None => wrappers_level(job),
    };
    let mut module = if target.target.has_only_lto {
        for_a_linker_alone(&job.clang(), target, &level)?
    } else {
        as_for_a_source(
            target,
            &plan_compile(job, target, &level, linker.is_some()).await?,
        )?
    };
    module.options.link_time = true;
    let Some((linker, description)) = linker.zip(target.target.description().lto_linker.as_ref())
    else {
        module
            .tools
            .push((Role::OPT, tool_beside_clang(job, &Role::OPT)?));
        return Ok(module);
    };
    if let Some(assembler) = target.target.assembler {
        let is_for_debugging = linker.flags.iter().any(|flag| flag == "-g");
        module.options.ptxas_flags =
            assembler.flags_after_lto(&target.architecture, linker.level(), is_for_debugging);
    }
    module
        .tools
        .push((description.role.clone(), linker.program));
    module.options.linker_flags = linker.flags;
    module.libraries.retain(|(role, _)| *role != Role::RUNTIME);
    module
        .libraries
        .extend(linker.runtime.map(|runtime| (Role::RUNTIME, runtime)));
    Ok(module)
}

/// The module without its text, for a command of lld's.
pub(super) fn for_lld(
    clang: &Path,
    target: &LtoTarget,
    job: &DeviceLinkerJob,
) -> Result<LinkedModule, CompileError> {
    let linker = Linker {
        program: job.program.with_file_name("ld.lld"),
        flags: job.flags.clone(),
        runtime: None,
    };
    let mut module = for_a_linker_alone(clang, target, linker.level().unwrap_or("O2"))?;
    module.tools.extend(
        target
            .target
            .lto_linker
            .as_ref()
            .map(|own| (own.role.clone(), linker.program)),
    );
    module.options.link_time = true;
    module.options.linker_flags = linker.flags;
    Ok(module)
}

/// Clang only reads and prints such a target's pieces.
fn for_a_linker_alone(
    clang: &Path,
    target: &LtoTarget,
    level: &str,
) -> Result<LinkedModule, CompileError> {
    let mut flags = [
        "-triple",
        &target.triple,
        "-target-cpu",
        target.processor(),
        target.target.adds_nothing_flag.unwrap_or_default(),
    ]
    .map(str::to_owned)
    .to_vec();
    for feature in target.features() {
        flags.extend(["-target-feature".to_owned(), feature]);
    }
    flags.push(format!("-{level}"));
    let clang = fs_err::canonicalize(clang)?;
    Ok(LinkedModule {
        target: target.clone(),
        text: String::new(),
        tools: vec![(Role::CLANG, clang)],
        options: DeviceOptions {
            flags,
            language: Language::C.into(),
            ..DeviceOptions::default()
        },
        libraries: Vec::new(),
    })
}

/// Clang generates the code of a repaired piece, so it needs all that it would for a source.
fn as_for_a_source(target: &LtoTarget, unit: &Unit) -> Result<LinkedModule, CompileError> {
    let device = &unit.devices[0];
    let mut libraries = Vec::new();
    for (role, path) in device.libraries() {
        libraries.push((role, fs_err::read(path)?));
    }
    Ok(LinkedModule {
        target: target.clone(),
        text: String::new(),
        tools: unit.device_tools(device),
        options: crate::device_backend::options_of(unit, device),
        libraries,
    })
}

/// How the driver would compile an empty source for the target.
async fn plan_compile(
    job: &LinkJob<'_>,
    target: &LtoTarget,
    level: &str,
    has_linker: bool,
) -> Result<Unit, CompileError> {
    let mut args = compile_flags(job, target, level);
    if has_linker {
        // The runtime is the link's, and the one for compiles need not be installed.
        args.push("--libomptarget-nvptx-bc-path=/dev/null".into());
    }
    let command = CommandLine::new(Invocation {
        program: job.clang(),
        args,
    });
    let plan = planning::plan(job.session, &command).await?;
    if let Some(Recipe::Offload { mut units, .. }) = plan.and_then(|plan| plan.recipe)
        && let Some(unit) = units.pop()
    {
        return Ok(unit);
    }
    Err(refuse(format!(
        "clang cannot plan a compile for {} {}",
        target.triple, target.architecture
    )))
}

fn compile_flags(job: &LinkJob<'_>, target: &LtoTarget, level: &str) -> Vec<OsString> {
    let wrapper = &job.wrapper;
    let mut flags: Vec<OsString> = "-fopenmp -w -c -x c++ /dev/null -o /dev/null"
        .split(' ')
        .map(OsString::from)
        .collect();
    if target.target.is_gpu {
        flags.push(joined("--offload-arch=", &target.architecture));
    } else {
        flags.push(joined("-fopenmp-targets=", &target.triple));
    }
    flags.push(joined("-", level));
    if wrapper.has("--device-debug") {
        flags.push("-g".into());
    }
    let of_user = job.command.stock.args.iter();
    flags.extend(
        of_user
            .filter(|arg| starts_with_any(arg, TOOL_FLAGS))
            .cloned(),
    );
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
