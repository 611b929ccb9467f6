//! Merges an object's images into one, where nvlink can link partially. The device link is then as quick as stock's.

use crate::session::Session;
use kfarm_cache::{Area, file_digest};
use kfarm_image::{Exports, Image};
use kfarm_proto::Digest;
use kfarm_toolchain::Device;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use tokio::process::Command;

/// The one that belongs to the device's toolkit.
pub(crate) fn nvlink(device: &Device) -> Option<PathBuf> {
    let toolkit = device.libdevice.as_ref()?.ancestors().nth(3)?;
    Some(toolkit.join("bin/nvlink")).filter(|nvlink| device.ptxas.is_some() && nvlink.is_file())
}

/// Runs `nvlink -r`.
pub(crate) async fn link(
    session: &Session<'_>,
    nvlink: &Path,
    architecture: &str,
    images: &[Image],
) -> Option<Vec<u8>> {
    let folder = session.folder().ok()?;
    let mut command = Command::new(std::path::absolute(nvlink).ok()?);
    command.current_dir(folder.path()).args(["-r", "-arch", architecture, "-o", "merged.cubin"]);
    for (number, image) in images.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{number}.cubin")), &image.bytes).ok()?;
        command.arg(format!("{number}.cubin"));
    }
    session.capture("nvlink", &mut command).await.ok().filter(|finished| finished.status.success())?;
    std::fs::read(folder.path().join("merged.cubin")).ok()
}

/// Gives the images back as they are if they cannot be merged. The link then reports whatever is wrong with them.
pub(crate) async fn merged(session: &Session<'_>, device: &Device, images: Vec<Image>) -> Vec<Image> {
    let attempt = async {
        let (nvlink, cache) = (nvlink(device).filter(|_| images.len() > 1)?, session.cache.as_ref());
        // A record under this name says that this nvlink cannot.
        let unable = Digest::of_all([&file_digest(cache, &nvlink).await.ok()?, &Digest::of(b"no partial link")]);
        if let Some(cache) = cache {
            cache.read_record::<Digest>(Area::Tools, &unable).await.is_none().then_some(())?;
        }
        let bytes = link(session, &nvlink, device.architecture(), &images).await?;
        // Before CUDA 13 it writes a program, which would relink to an empty image without a word.
        if !kfarm_image::is_relocatable(&bytes) {
            cache?.write_record(Area::Tools, &unable, &unable).await.ok()?;
            return None;
        }
        let defined: HashSet<String> = Exports::of(&bytes).ok()?.names().cloned().collect();
        let is_kept = |image: &Image| {
            kfarm_image::symbols(&image.bytes).is_ok_and(|own| own.defined.iter().all(|name| defined.contains(name)))
        };
        images.iter().all(is_kept).then(|| Image { bytes, ..images[0].clone() })
    };
    attempt.await.map_or(images, |image| vec![image])
}
