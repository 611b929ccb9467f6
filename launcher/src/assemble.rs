//! Turns the results of a unit's actions into its object, and checks it against what the host will look up.

use crate::error::CompileError;
use kfarm_cache::Store;
use kfarm_image::{Exports, Image};
use kfarm_ir::Renames;
use kfarm_proto::{ActionResult, ModuleResult, Outcome, PieceResult};
use kfarm_toolchain::Device;
use std::collections::HashSet;

pub(crate) fn result_of(outcome: Option<&Outcome>) -> Result<&ActionResult, CompileError> {
    outcome.and_then(|outcome| outcome.result.as_ref()).ok_or_else(|| CompileError::unreadable("an outcome has no result"))
}

/// Puts the real names into a name or a message that came from the piece.
pub(crate) fn restorer(piece: &PieceResult) -> impl Fn(&str) -> String + use<> {
    let renames = Renames { symbols: piece.symbols.clone(), debug_ids: Vec::new() };
    move |text| renames.restore(text)
}

/// One image for each piece, under its real names.
pub(crate) async fn images(store: &Store, device: &Device, module: &ModuleResult) -> Result<Vec<Image>, CompileError> {
    let kind = Image::kind_of_extension(&device.image_extension);
    let kind = kind.ok_or_else(|| CompileError::unreadable(format!("a .{} file is no known image", device.image_extension)))?;
    let mut images = Vec::new();
    for piece in &module.pieces {
        let compiled = store.blob(result_of(piece.outcome.as_ref())?.output.as_ref()).await?;
        let mut bytes = kfarm_image::rename(&compiled, restorer(piece)).map_err(CompileError::unreadable)?;
        for id in &piece.debug_ids {
            kfarm_image::replace_in_debug_info(&mut bytes, &id.stand_in, &id.real).map_err(CompileError::unreadable)?;
        }
        images.push(Image { kind, properties: device.properties.clone(), bytes });
    }
    weaken_hidden_references(&mut images).map_err(CompileError::unreadable)?;
    Ok(images)
}

/// Makes the references of pieces to each other's hidden symbols weak. Only images for a CPU have such symbols.
///
/// clang-linker-wrapper takes an image from an archive whenever it defines a symbol that was once strongly needed. So it
/// would take the home piece again from an archive that is named twice, as CMake names libraries that need each other.
fn weaken_hidden_references(images: &mut [Image]) -> Result<(), kfarm_image::Error> {
    let mut defined = HashSet::new();
    for image in images.iter() {
        defined.extend(kfarm_image::symbols(&image.bytes)?.defined);
    }
    for image in images {
        kfarm_image::weaken_hidden_references(&mut image.bytes, |name| defined.contains(name))?;
    }
    Ok(())
}

/// The entries that none of the images defines.
pub(crate) fn missing<'a>(images: &[Image], entries: &'a [String]) -> Result<Vec<&'a String>, CompileError> {
    let exports = images.iter().map(|image| Exports::of(&image.bytes)).collect::<Result<Vec<_>, _>>();
    let exports = exports.map_err(CompileError::unreadable)?;
    let defined: HashSet<&String> = exports.iter().flat_map(Exports::names).collect();
    Ok(entries.iter().filter(|entry| !defined.contains(entry)).collect())
}

pub(crate) fn missing_entry(device: &Device, entry: &str) -> CompileError {
    let target: Vec<&str> = device.properties.iter().map(|(_, value)| value.as_str()).collect();
    let message = format!("the host needs {entry}, which no image for {} defines", target.join(" ").trim_end());
    CompileError::fallback("missing-entry", message)
}
