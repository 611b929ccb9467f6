//! A device module whose code the link generates, as AMD's does. It is only optimised, in pieces where an edit gains by that.

use crate::device_backend::{self, Backend, images};
use crate::device_code::DeviceCode;
use crate::error::{CompileError, WorkError};
use crate::executor::Executor;
use kfarm_compiler::clang::BACKEND_FLAGS;
use kfarm_compiler::{Device, Unit};
use kfarm_image::{Exports, Image};
use kfarm_ir::{Split, SplitOptions, UnitId};
use kfarm_process::exit_failure;
use kfarm_proto::Output;
use kfarm_telemetry::OrLog;
use tokio::process::Command;
use tracing::debug;

/// With less weight in the pieces that an edit leaves alone, joining them takes longer than optimising them.
const MIN_SPARED: u64 = 4000;
const STAGE: &str = "the link of the pieces' bitcode";

/// The pieces must join into a module that LTO treats as it would the whole one.
fn gains_by_pieces(backend: &Backend, text: &str) -> bool {
    let flags = &backend.options.flags;
    if backend.options.level() == "0"
        || flags
            .iter()
            .any(|flag| flag.starts_with("-debug-info-kind=") || flag == "-flto=thin")
    {
        return false;
    }
    let options = SplitOptions {
        is_for_lto: true,
        ..SplitOptions::default()
    };
    let Some(Split { pieces, whole }) =
        kfarm_ir::split(text, UnitId(0), options).or_log("optimising the module whole")
    else {
        return false;
    };
    // A name must be good in IR without quotes. One with this mark is a static variable's that pieces would share.
    let is_plain = |name: &String| {
        !name.contains("_kfarm")
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte))
    };
    let weights = || pieces.iter().map(|piece| piece.weight);
    let spared = weights().fold(0, u64::saturating_add) - weights().max().unwrap_or(0);
    debug!(
        ?whole,
        "an edit would spare the optimiser a weight of {spared}"
    );
    spared >= MIN_SPARED
        && pieces
            .iter()
            .flat_map(|piece| &piece.stand_ins.symbols)
            .all(is_plain)
}

///  The result is one piece of bitcode, or several of text.
pub(super) async fn optimise(
    executor: &Executor<'_>,
    backend: &Backend,

    text: &str,
    kernels: Vec<String>,
) -> Result<DeviceCode, CompileError> {
    let plain = kfarm_ir::without_use_orders(text);
    if executor.session.settings.split && gains_by_pieces(backend, &plain) {
        let module = executor.store().put_blob(plain.into()).await?;
        match device_backend::in_pieces(executor, backend, module, 0, Output::Ir).await {
            // An error of the user's is reported from the whole module, in the words that stock clang has for it.
            Err(WorkError::Own(failure)) => {
                debug!("optimising the module whole: {}", failure.message)
            }
            ended => return Ok(ended?),
        }
    }
    let text = kfarm_ir::without_offload_table(text);
    Ok(device_backend::whole(executor, backend, &text, kernels, Output::Bitcode).await?)
}

/// The one image of what `optimise` has given.
pub(super) async fn image(
    executor: &Executor<'_>,
    unit: &Unit,
    device: &Device,
    code: &DeviceCode,
) -> Result<Image, CompileError> {
    let image = |bytes| Image::new(Image::BITCODE, device.properties.clone(), bytes);
    if let [whole] = &code.pieces[..] {
        return Ok(image(whole.contents.clone()));
    }
    let folder = executor.session.folder()?;
    let [mut assemble, mut link] = [(); 2].map(|()| {
        let mut command = Command::new(&unit.clang);
        command
            .current_dir(folder.path())
            .args(BACKEND_FLAGS)
            .args(&device.backend_flags);
        command.args(["-w", "-disable-llvm-passes", "-emit-llvm-bc"]);
        command
    });
    assemble.args(["-x", "ir"]);
    for (number, piece) in code.pieces.iter().enumerate() {
        fs_err::write(folder.path().join(format!("{number}.ll")), &piece.contents)?;
        assemble.arg(format!("{number}.ll"));
        link.args(["-mlink-bitcode-file", &format!("{number}.bc")]);
    }
    fs_err::write(folder.path().join("empty"), "")?;
    link.args(["-o", "joined.bc", "-x", unit.language.name(), "empty"]);
    for command in [&mut assemble, &mut link] {
        let finished = executor.session.runner()?.capture(STAGE, command).await?;
        if !finished.status.success() {
            return Err(exit_failure(STAGE, finished.status, finished.stderr_text()).into());
        }
    }
    let joined = fs_err::read(folder.path().join("joined.bc"))?;
    let exports = Exports::of(&joined)?;
    if let Some(lost) = code
        .pieces
        .iter()
        .flat_map(|piece| &piece.kernels)
        .find(|kernel| !exports.mentions(kernel))
    {
        return Err(images::missing_entry(&device.properties, lost));
    }
    Ok(image(joined))
}
