//! Merges an object's images into one, where the target has a partial linker. The device link is
//! then as quick as the stock compiler's.

use crate::error::CompileError;
use crate::session::Session;
use kfarm_cache::Area;
use kfarm_compiler::Device;
use kfarm_image::{Exports, Image};
use kfarm_inputs::file_digest;
use kfarm_process::exit_failure;
use kfarm_proto::Digest;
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
    let Some((role, program)) = device.partial_linker() else {
        return Ok(None);
    };
    let cache = session.cache.as_ref();
    let linker = file_digest(cache, &program)
        .await
        .map_err(CompileError::environment(format!("read {role}")))?;
    // A record under this key says that this linker cannot link partially.
    let unable = Digest::of_all([&linker, &Digest::of(b"no partial link")]);
    if let Some(cache) = cache
        && cache
            .read_record::<Digest>(Area::Tools, &unable)
            .await
            .is_some()
    {
        debug!("not merging the images, since this {role} is known not to link partially");
        return Ok(None);
    }
    let Some(merged) = link_partially(session, device, images).await? else {
        return Ok(None);
    };
    // Before CUDA 13, nvlink writes a program, which would relink to an empty image without a word.
    if !kfarm_image::is_relocatable(&merged) {
        debug!("not merging the images, since this {role} does not link partially");
        if let Some(cache) = cache {
            cache
                .write_record(Area::Tools, &unable, &unable)
                .await
                .or_log("cannot remember that");
        }
        return Ok(None);
    }
    let defined: HashSet<String> = Exports::of(&merged)?.names().cloned().collect();
    for image in images {
        if let Some(lost) = kfarm_image::symbols(&image.bytes)?
            .defined
            .iter()
            .find(|name| !defined.contains(*name))
        {
            debug!("not merging the images, since {role} would drop {lost}");
            return Ok(None);
        }
    }
    Ok(Some(merged))
}
