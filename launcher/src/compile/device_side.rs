//! The stages that turn a source's device modules into the images for its object.

use super::bitcode;
use super::finisher::{self, Finished};
use super::frontends::{self, DevicePasses};
use super::messages::{self, FailedDevice};
use crate::device_backend::{self, Backend, images, merge};
use crate::device_code::DeviceCode;
use crate::error::{CompileError, WorkError};
use crate::executor::Executor;
use crate::spans;
use futures::future::try_join_all;
use kfarm_compiler::{Finisher, Unit};
use kfarm_image::Image;
use kfarm_inputs::InputSnapshot;
use kfarm_ir::{Program, without_file_id};
use kfarm_proto::{Digest, FrontendsResult, Output, Pass};
use kfarm_telemetry::names::{ARCHITECTURE, DEVICE_CODE};
use std::collections::HashSet;
use tracing::debug;

pub(super) struct DeviceSide {
    /// Every frontend pass, the host's first.
    pub passes: Vec<Pass>,
    pub snapshot: Option<InputSnapshot>,
    pub code: Vec<DeviceCode>,
    /// Each device that has a `Finisher` has one.
    pub finished: Vec<Option<Finished>>,
}

type Ending = Result<(DeviceCode, Option<Finished>), FailedDevice>;

/// Waits for the device passes, and runs the backend for each architecture. Its failures become errors that
/// name the user's lines.
pub(super) async fn run_backends(
    executor: &Executor<'_>,
    unit: &Unit,
    host: &FrontendsResult,
    devices: impl Future<Output = Result<DevicePasses, CompileError>>,
) -> Result<DeviceSide, CompileError> {
    let devices = devices.await?;
    let passes = [&host.passes[..], &devices.passes].concat();
    let modules: Option<Vec<Digest>> = devices.passes.into_iter().map(|pass| pass.output).collect();
    let Some(modules) = modules else {
        return Err(CompileError::of_passes(
            &passes,
            messages::of_frontends(&passes).finish(),
        ));
    };
    let each = modules.into_iter().enumerate().map(|(number, module)| {
        let architecture = unit.devices[number].architecture();
        spans::about(
            DEVICE_CODE,
            ARCHITECTURE,
            architecture,
            run_backend(executor, unit, number, host, module),
        )
    });
    let (mut code, mut finished, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for ending in try_join_all(each).await? {
        match ending {
            Ok((pieces, image)) => {
                code.push(pieces);
                finished.push(image);
            }
            Err(device) => failed.push(device),
        }
    }
    if !failed.is_empty() {
        let files = frontends::kernel_files(host);
        return Err(messages::of_failures(executor, unit, &passes, &failed, &files).await);
    }
    Ok(DeviceSide {
        passes,
        snapshot: devices.snapshot,
        code,
        finished,
    })
}

/// `number` is the device's position among the unit's.
async fn run_backend(
    executor: &Executor<'_>,
    unit: &Unit,
    number: usize,
    host: &FrontendsResult,
    module: Digest,
) -> Result<Ending, CompileError> {
    let device = &unit.devices[number];
    let backend = Backend::of_device(executor, unit, device).await?;
    if !device.emits_bitcode {
        let ended = match &device.finisher {
            Some(Finisher { job, .. }) => {
                finisher::finish(executor, unit, device, job, &backend, module)
                    .await
                    .map(|(code, image)| (code, Some(image)))
            }
            None => device_backend::in_pieces(executor, &backend, module, host.unit, Output::Image)
                .await
                .map(|code| (code, None)),
        };
        return match ended {
            Ok(code) => Ok(Ok(code)),
            Err(WorkError::Own(failure)) => Ok(Err(FailedDevice {
                number,
                backend,
                failure,
            })),
            Err(WorkError::Other(error)) => Err(error),
        };
    }

    let text = executor.blob(Some(&module)).await?;
    let text = String::from_utf8_lossy(&text);
    let program = Program::parse(&text).map_err(CompileError::unreadable)?;
    if unit.bundler.is_none() {
        let missing = host.entries.iter().filter(|entry| !program.defines(entry));
        check_missing(executor, unit, number, missing.collect()).await?;
    }
    let code = bitcode::optimise(executor, &backend, &text, program.kernels()).await?;
    Ok(Ok((code, None)))
}

/// The images of all architectures, checked against what the host code will look up.
pub(super) async fn images(
    executor: &Executor<'_>,
    unit: &Unit,
    host: &FrontendsResult,
    device_side: &DeviceSide,
) -> Result<Vec<Image>, CompileError> {
    let mut all = Vec::new();
    for (number, (device, code)) in unit.devices.iter().zip(&device_side.code).enumerate() {
        if device.emits_bitcode {
            all.push(bitcode::image(executor, unit, device, code).await?);
        } else {
            let images = images::of_device(device, code)?;
            check_missing(
                executor,
                unit,
                number,
                images::missing(&images, &host.entries)?,
            )
            .await?;
            let mut images = merge::merged(executor.session, device, images).await;
            if device.target.is_gpu {
                images::tie_together(&mut images, code)?;
            }
            all.extend(images);
        }
    }
    Ok(all)
}

/// Several mistakes in driving clang exit 0 and leave kernels out. So an entry of the host's may be
/// missing only if the stock frontends do not make it either, as when a macro renames its function
/// in the device pass.
async fn check_missing(
    executor: &Executor<'_>,
    unit: &Unit,
    number: usize,
    missing: Vec<&String>,
) -> Result<(), CompileError> {
    if missing.is_empty() {
        return Ok(());
    }
    debug!("asking the stock frontends whether they lack {missing:?} too");
    let folder = executor.session.folder()?;
    let frontends = frontends::of_unit(executor, unit, folder.path())?;
    let module = kfarm_frontend::stock_device_module(&frontends, 1 + number).await?;
    let stock = Program::parse(&module).map_err(CompileError::unreadable)?;
    let made: HashSet<String> = stock
        .definitions()
        .map(|name| without_file_id(&name))
        .collect();
    match missing
        .into_iter()
        .find(|entry| made.contains(&without_file_id(entry)))
    {
        Some(lost) => Err(images::missing_entry(
            &unit.devices[number].properties,
            lost,
        )),
        None => Ok(()),
    }
}
