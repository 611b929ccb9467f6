//! Merges an object's images into one, where the target has a partial linker. The device link is
//! then as quick as the stock compiler's.

use crate::error::CompileError;
use crate::session::Session;
use kfarm_compiler::Device;
use kfarm_image::{Exports, Image};
use kfarm_process::exit_failure;
use kfarm_telemetry::OrLog;
use std::collections::HashSet;
use tokio::process::Command;
use tracing::debug;

const MERGED: &str = "merged.cubin";

/// Runs the device's partial linker on the images. Returns `None` if its toolkit has none.
pub async fn link_partially(
    session: &Session<'_>,
    device: &Device,
    images: &[Image],
) -> Result<Option<Vec<u8>>, CompileError> {
    let (Some(linker), Some((role, program))) =
        (device.target.partial_linker, device.partial_linker())
    else {
        return Ok(None);
    };
    let folder = session.folder()?;
    let mut command = Command::new(std::path::absolute(program)?);
    command.current_dir(folder.path());
    command.args(linker.arguments(device.architecture(), MERGED));
    for (number, image) in images.iter().enumerate() {
        let name = format!("{number}.cubin");
        fs_err::write(folder.path().join(&name), &image.bytes)?;
        command.arg(name);
    }
    let finished = session.capture(role.name(), &mut command).await?;
    if !finished.status.success() {
        return Err(exit_failure(role.name(), finished.status, finished.stderr_text()).into());
    }
    Ok(Some(fs_err::read(folder.path().join(MERGED))?))
}

/// Gives the images back as they are if they cannot be merged. The program's link then reports
/// whatever is wrong with them.
pub(crate) async fn merged(
    session: &Session<'_>,
    device: &Device,
    images: Vec<Image>,
) -> Vec<Image> {
    if images.len() > 1
        && device
            .target
            .partial_linker
            .is_some_and(|linker| linker.may_merge(&images[0].bytes))
        && let Some(Some(bytes)) = try_to_merge(session, device, &images)
            .await
            .or_log("not merging the images")
    {
        return vec![Image {
            bytes,
            ..images[0].clone()
        }];
    }
    images
}

async fn try_to_merge(
    session: &Session<'_>,
    device: &Device,
    images: &[Image],
) -> Result<Option<Vec<u8>>, CompileError> {
    let Some(merged) = link_partially(session, device, images).await? else {
        return Ok(None);
    };
    // An older nvlink writes a program, which would relink to an empty image without a word.
    if !kfarm_image::is_relocatable(&merged) {
        debug!("not merging the images, since this linker does not link partially");
        return Ok(None);
    }
    let defined: HashSet<String> = Exports::of(&merged)?.names().cloned().collect();
    for image in images {
        if let Some(lost) = kfarm_image::symbols(&image.bytes)?
            .defined
            .iter()
            .find(|name| !defined.contains(*name))
        {
            debug!("not merging the images, since the linker would drop {lost}");
            return Ok(None);
        }
    }
    Ok(Some(merged))
}
