//! The device frontends, one for each architecture.

use crate::host::{HostPass, NoModule, run_host};
use crate::passes::{Frontends, RawPass, TO_IR, module_text};
use crate::{precompiled, short_pass};
use futures::future::{join_all, try_join_all};
use kfarm_ir::{Program, in_fixed_order, name_numbered_types};

use kfarm_proto::{Failure, Pass};
use std::ffi::OsString;
use std::path::Path;
use tracing::debug;

/// Runs the device passes that belong to a host pass.
pub async fn run_devices(frontends: &Frontends<'_>, host: &HostPass) -> Result<Vec<Pass>, Failure> {
    let numbers = 1..frontends.source.passes.len();
    let is_openmp = frontends.source.language.bundle_model().is_none();
    if is_openmp
        && host.table.is_none()
        && !numbers.is_empty()
        && short_pass::may_lack_device_code(frontends)?
    {
        let action = action_for_table(frontends, None)?;
        let short =
            join_all(numbers.map(|number| short_pass::run(frontends, number, &action))).await;
        if let Some(passes) = short.into_iter().collect() {
            debug!("skipped the device frontend, since the source has nothing for a device");
            return name_device_passes(frontends, host, passes).await;
        }
    }
    let passes = run_devices_for_table(frontends, host.table.as_deref()).await?;
    name_device_passes(frontends, host, passes).await
}

/// The text of each device's module.
pub async fn device_modules(frontends: &Frontends<'_>) -> Result<Vec<String>, NoModule> {
    let mut modules = Vec::new();
    for pass in run_devices(frontends, &run_host(frontends).await?).await? {
        if pass.output.is_none() {
            return Err(NoModule::Rejected(pass));
        }
        let module = frontends.store.blob(pass.output.as_ref()).await?;
        modules.push(String::from_utf8_lossy(&module).into_owned());
    }
    Ok(modules)
}

/// Runs the device passes for a host module with this offload table. Their kernels have clang's
/// names.
pub async fn run_devices_for_table(
    frontends: &Frontends<'_>,
    table: Option<&str>,
) -> Result<Vec<RawPass>, Failure> {
    let action = action_for_table(frontends, table)?;
    let numbers = 1..frontends.source.passes.len();
    // Clang finds a kernel only in a function that it reads, which it may not do with a precompiled one.
    let is_sound = |module: &str| {
        !precompiled::may_have_lost_an_error(module)
            && Program::parse(module).is_ok_and(|program| {
                program.kernels().len() >= table.map_or(0, kfarm_ir::count_kernels)
            })
    };
    try_join_all(numbers.map(|number| frontends.run_to_module(number, &action, is_sound))).await
}

/// Gives the passes' kernels their final names, and puts the modules into the store.
pub async fn name_device_passes(
    frontends: &Frontends<'_>,
    host: &HostPass,
    passes: Vec<RawPass>,
) -> Result<Vec<Pass>, Failure> {
    let mut named = Vec::new();
    for RawPass { mut pass, output } in passes {
        if let Some(output) = output {
            let module = host
                .naming
                .apply(&name_numbered_types(&in_fixed_order(module_text(output)?)));
            pass.output = Some(frontends.store.put_blob(module.into()).await?);
        }
        named.push(pass);
    }
    Ok(named)
}

/// The module of a device pass that is handed the host's whole module, as the stock driver does it.
pub async fn stock_device_module(
    frontends: &Frontends<'_>,
    number: usize,
) -> Result<String, Failure> {
    let to_bitcode = ["-emit-llvm-bc", "-disable-llvm-passes"].map(OsString::from);
    let host = frontends.run_pass(0, &to_bitcode).await?;
    if host.output.is_some() {
        let device = frontends
            .run_pass(number, &action_for_host_module(&frontends.file(0, "out")))
            .await?;
        if let Some(module) = device.output {
            return module_text(module);
        }
    }
    Err(Failure::compiler("the stock frontends fail"))
}

fn action_for_host_module(bitcode: &Path) -> Vec<OsString> {
    let mut action = Vec::from(TO_IR.map(OsString::from));
    action.extend(["-fopenmp-host-ir-file-path".into(), bitcode.into()]);
    action
}

/// Even a source without a table needs a host module, or clang leaves the device runtime's settings out.
fn action_for_table(
    frontends: &Frontends<'_>,
    table: Option<&str>,
) -> Result<Vec<OsString>, Failure> {
    if frontends.source.language.bundle_model().is_some() {
        return Ok(TO_IR.map(OsString::from).into());
    }
    let bitcode = kfarm_ir::table_bitcode(table.unwrap_or_default())
        .ok_or_else(|| Failure::invalid("the host's offload table has a row of an unknown form"))?;
    let file = frontends.scratch.join("table.bc");
    fs_err::write(&file, bitcode)?;
    Ok(action_for_host_module(&file))
}
