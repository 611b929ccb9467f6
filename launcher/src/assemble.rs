//! Turns the results of a unit's actions into its object, and checks it against what the host will look up.

use crate::stop::Stop;
use kfarm_cache::Store;
use kfarm_image::Image;
use kfarm_ir::Renames;
use kfarm_proto::{ActionResult, ModuleResult, Outcome, PieceResult};
use kfarm_toolchain::Device;
use std::collections::HashSet;

pub(crate) fn result_of(outcome: Option<&Outcome>) -> Result<&ActionResult, Stop> {
    outcome.and_then(|outcome| outcome.result.as_ref()).ok_or_else(|| Stop::unreadable("an outcome has no result"))
}

/// Puts the real names into a name or a message that came from the piece.
pub(crate) fn restorer(piece: &PieceResult) -> impl Fn(&str) -> String + use<> {
    let renames = Renames { symbols: piece.symbols.clone(), debug_ids: Vec::new() };
    move |text| renames.restore(text)
}

/// One image for each piece, under its real names.
///
/// Several mistakes in driving clang exit 0 and leave kernels out, so each of the host's `entries` must be there.
pub(crate) async fn images(
    store: &Store,
    device: &Device,
    module: &ModuleResult,
    entries: &[String],
) -> Result<Vec<Image>, Stop> {
    let kind = Image::kind_of_extension(&device.image_extension);
    let kind = kind.ok_or_else(|| Stop::unreadable(format!("a .{} file is no known image", device.image_extension)))?;
    let mut images = Vec::new();
    let mut defined = HashSet::new();
    for piece in &module.pieces {
        let compiled = store.blob(result_of(piece.outcome.as_ref())?.output.as_ref()).await?;
        let mut bytes = kfarm_image::rename(&compiled, restorer(piece)).map_err(Stop::unreadable)?;
        for id in &piece.debug_ids {
            kfarm_image::replace_in_debug_info(&mut bytes, &id.stand_in, &id.real).map_err(Stop::unreadable)?;
        }
        defined.extend(kfarm_image::symbols(&bytes).map_err(Stop::unreadable)?.defined);
        images.push(Image { kind, properties: device.properties.clone(), bytes });
    }
    check_entries(&device.properties, entries, |entry| defined.contains(entry))?;
    Ok(images)
}

pub(crate) fn check_entries(
    labels: &[(String, String)],
    entries: &[String],
    is_defined: impl Fn(&String) -> bool,
) -> Result<(), Stop> {
    let Some(missing) = entries.iter().find(|entry| !is_defined(entry)) else { return Ok(()) };
    let target: Vec<&str> = labels.iter().map(|(_, value)| value.as_str()).collect();
    let message = format!("the host needs {missing}, which no image for {} defines", target.join(" ").trim_end());
    Err(Stop::fallback("missing-entry", message))
}
