//! Lists all that decides a unit's outputs, except the files that its frontends read.

use crate::error::CompileError;
use crate::executor::Executor;
use crate::session::Session;
use crate::step::Ingredients;
use kfarm_compiler::clang::Traits;
use kfarm_compiler::{Device, Precompiled, Unit};
use kfarm_inputs::file_digest;
use kfarm_target::Role;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// The identity says whether the depfile lists system headers, and clang writes nothing into the folder.
const NO_EFFECT: [&str; 2] = ["-sys-header-deps", "-dumpdir"];

/// Each flag is one ingredient with its value, so that `kfarm explain` can name a change.
fn add_flags(list: &mut Ingredients, stage: &str, words: &[impl AsRef<OsStr>]) {
    list.add("stage", stage);
    for flag in words.chunk_by(|_, next| !next.as_ref().as_bytes().starts_with(b"-")) {
        if !NO_EFFECT.iter().any(|name| flag[0].as_ref() == *name) {
            let words: Vec<&[u8]> = flag.iter().map(|word| word.as_ref().as_bytes()).collect();
            list.add("flag", OsStr::from_bytes(&words.join(&0)));
        }
    }
}

/// As `Key::serves_any_folder`. The kernels of a source in the working folder are named by their paths from it.
pub(super) fn serves_any_folder(session: &Session<'_>, unit: &Unit) -> bool {
    let is_outside = || match (unit.source.canonicalize(), std::env::current_dir()) {
        (Ok(source), Ok(folder)) => !source.starts_with(folder),
        _ => false,
    };
    session.base.is_none()
        && !unit.traits().names_folder
        && (unit.devices.is_empty() || is_outside())
}

pub(crate) async fn identify(
    executor: &Executor<'_>,
    unit: &Unit,
    lists_system_headers: bool,
) -> Result<Vec<u8>, CompileError> {
    let mut list = Ingredients::new();
    list.add("source", &unit.source);
    list.add("language", unit.language.name());
    if !lists_system_headers {
        list.add("flag", "-MMD");
    }
    if unit.precompiled == Some(Precompiled::Makes) {
        list.add("precompiled header", unit.outputs.object.as_path());
    }
    let traits = unit.traits();
    if unit.base.is_none() && !serves_any_folder(executor.session, unit) {
        let folder = std::env::current_dir()
            .map_err(CompileError::environment("find the working folder"))?;
        list.add("working folder", folder);
    }
    if !unit.devices.is_empty() {
        list.add_place(unit.base.as_deref().unwrap_or("".as_ref()), &unit.source);
    }
    for (role, program) in unit.host_tools() {
        list.add_contents(&role, &executor.tool_digest(&program).await?);
    }
    add_flags(&mut list, "host", &traits.key_words(&unit.frontend_flags));
    add_flags(&mut list, "host backend", &unit.backend_flags);
    for device in &unit.devices {
        add_device(&mut list, executor, traits, device).await?;
    }
    let finishers = unit.devices.iter().flat_map(|device| &device.finisher);
    for job in finishers
        .clone()
        .map(|finisher| &finisher.job)
        .chain(unit.bundler.iter().map(|bundler| &bundler.job))
    {
        list.add("program", &job.program);
        list.add_words(&job.args);
    }
    finishers.for_each(|finisher| add_flags(&mut list, "device LTO", &finisher.lto_flags));
    Ok(list.identity())
}

async fn add_device(
    list: &mut Ingredients,
    executor: &Executor<'_>,
    traits: Traits<'_>,
    device: &Device,
) -> Result<(), CompileError> {
    let session = executor.session;
    list.add(
        "setting",
        format!("KFARM_SPLIT={}", u8::from(session.settings.split)),
    );
    list.add(
        "setting",
        format!("KFARM_REPAIR={}", session.settings.repair_rules()),
    );
    if session.settings.reuses_headers {
        list.add("setting", "KFARM_HEADERS=auto");
    }
    list.add("target", format!("{:?}", device.properties));
    add_flags(list, "device", &traits.key_words(&device.frontend_flags));
    if let Some(assembler) = &device.assembler {
        add_flags(list, assembler.role.name(), &assembler.flags);
        list.add_contents(
            &assembler.role,
            &executor.tool_digest(&assembler.program).await?,
        );
    }
    for (role, path) in device.files() {
        let digest = file_digest(session.cache.as_ref(), &path).await;
        let digest = digest.map_err(CompileError::environment(format!(
            "read {}",
            path.display()
        )))?;
        let name = if role == Role::RUNTIME {
            "the device runtime"
        } else {
            role.name()
        };
        list.add_contents(name, &digest);
    }
    Ok(())
}
