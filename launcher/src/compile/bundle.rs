//! Packs the images of HIP or CUDA, one for each architecture, into the bundle that the object holds.

use super::bitcode;
use super::device_side::DeviceSide;
use super::finisher::{Finished, as_fallback, run};
use super::host_pieces::HostCode;
use crate::device_backend::images;
use crate::error::CompileError;
use crate::executor::Executor;
use crate::step::{MESSAGES, Made};
use bstr::ByteSlice;
use kfarm_compiler::{BundlePlace, Bundler, Finisher, Unit};
use kfarm_image::Image;
use kfarm_ir::Program;
use kfarm_process::Spool;
use kfarm_proto::{Digest, FrontendsResult};

pub(super) struct Bundle {
    pub images: Vec<Image>,
    pub bytes: Vec<u8>,
    /// The runs of all tools, with what they printed and depended on.
    pub runs: Vec<Made>,
}

/// The host may register what a device pass leaves out, but nothing that it has.
async fn check_entries(
    executor: &Executor<'_>,
    image: &Image,
    host: &FrontendsResult,
    module: Option<&Digest>,
) -> Result<(), CompileError> {
    let missing = images::missing(std::slice::from_ref(image), &host.entries)?;
    if missing.is_empty() {
        return Ok(());
    }
    let text = executor.blob(module).await?;
    let program =
        Program::parse(text.to_str().unwrap_or_default()).map_err(CompileError::unreadable)?;
    match missing.into_iter().find(|entry| program.defines(entry)) {
        Some(lost) => Err(images::missing_entry(&image.properties, lost)),
        None => Ok(()),
    }
}

/// Takes the runs out of `device_side`.
pub(super) async fn pack(
    executor: &Executor<'_>,
    unit: &Unit,
    bundler: &Bundler,
    host: &FrontendsResult,
    host_code: Option<&HostCode>,
    device_side: &mut DeviceSide,
) -> Result<Bundle, CompileError> {
    let (mut images, mut inputs, mut runs) = (Vec::new(), Vec::new(), Vec::new());
    for (number, device) in unit.devices.iter().enumerate() {
        let image = match device_side.finished[number].take() {
            Some(Finished { code, made }) => {
                let name = format!("{number}-{}", Finisher::code_name(device.target));
                inputs.extend(code.map(|code| (name, code)));
                let bytes = made.bytes(Finisher::IMAGE)?;
                runs.push(made);
                Image::new(Image::OBJECT, device.properties.clone(), bytes)
            }
            None => bitcode::image(executor, unit, device, &device_side.code[number]).await?,
        };
        check_entries(
            executor,
            &image,
            host,
            device_side.passes[1 + number].output.as_ref(),
        )
        .await?;
        inputs.push((
            format!("{number}-{}", Finisher::IMAGE),
            Spool::of(image.bytes.clone()),
        ));
        images.push(image);
    }
    if bundler.place == BundlePlace::AroundTheHost {
        inputs.extend(
            host_code.map(|code| (Finisher::HOST.to_owned(), Spool::of(code.object.clone()))),
        );
    }
    let made = run(
        executor,
        unit,
        "bundler",
        &bundler.job,
        inputs,
        Finisher::BUNDLE,
    )
    .await
    .map_err(|error| error.or(as_fallback))?;
    let bytes = made.bytes(Finisher::BUNDLE)?;
    runs.push(made);
    Ok(Bundle {
        images,
        bytes,
        runs,
    })
}

/// Makes a source's result depend on the tools that ran for its bundle, and adds their messages.
pub(super) fn add_runs(mut made: Made, runs: &[Made]) -> Result<Made, CompileError> {
    let mut messages = made.bytes(MESSAGES)?;
    for run in runs {
        made.snapshot.depend_on(&run.snapshot);
        messages.extend(run.bytes(MESSAGES)?);
    }
    Ok(made.with(MESSAGES, Spool::of(messages)))
}
