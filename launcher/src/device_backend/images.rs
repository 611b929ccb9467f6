//! Labels a module's compiled pieces as offload images, and checks what they define.

use crate::device_code::DeviceCode;
use crate::error::CompileError;
use bstr::ByteSlice;
use kfarm_compiler::Device;
use kfarm_image::{Exports, Image};
use kfarm_target::Target;
use std::collections::HashSet;

/// One image for each piece of a compile's machine code.
pub(crate) fn of_device(device: &Device, code: &DeviceCode) -> Result<Vec<Image>, CompileError> {
    let Some(kind) = Image::kind_of_extension(&device.image_extension) else {
        return Err(CompileError::unreadable(format!(
            "a .{} file is no known image",
            device.image_extension
        )));
    };
    of_pieces(kind, &device.properties, code)
}

pub(crate) fn of_pieces(
    kind: u16,
    labels: &[(String, String)],
    code: &DeviceCode,
) -> Result<Vec<Image>, CompileError> {
    let mut images = Vec::new();
    for piece in &code.pieces {
        images.push(Image::new(kind, labels.to_vec(), piece.contents.clone()));
    }
    weaken_hidden_references(&mut images)?;
    Ok(images)
}

/// Makes the references of pieces to each other's hidden symbols weak. Only images for a CPU have
/// such symbols.
///
/// clang-linker-wrapper takes an image from an archive whenever it defines a symbol that was once
/// strongly needed. So it would take the home piece again from an archive that is named twice, as
/// CMake names libraries that need each other.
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

/// Makes the last of a GPU's images need a kernel of the first.
///
/// Under `--save-temps`, clang-linker-wrapper gives all images of an object one file, and so links only
/// the last. A link that is not kfarm's must then fail, and not lose the other kernels silently.
pub(crate) fn tie_together(
    images: &mut [Image],
    code: &DeviceCode,
) -> Result<(), kfarm_image::Error> {
    if let ([first, .., last], Some(kernel)) = (images, code.pieces[0].kernels.first()) {
        last.bytes = kfarm_image::require(&last.bytes, kernel, &first.bytes)?;
    }
    Ok(())
}

/// Fails if two pieces of a closed module export one symbol. The linker would take one copy of a function for both, though
/// each has its shared memory laid out for its own piece. ROCm's loader takes only one table of formats for `printf`.
pub(crate) fn check_apart(code: &DeviceCode) -> Result<(), CompileError> {
    if code
        .pieces
        .iter()
        .filter(|piece| piece.contents.contains_str("amdhsa.printf"))
        .count()
        > 1
    {
        return Err(CompileError::unreadable(
            "two pieces have formats for printf",
        ));
    }
    let mut defined = HashSet::new();
    for piece in &code.pieces {
        for name in kfarm_image::symbols(&piece.contents)?.defined {
            let is_setting = Target::descriptions().any(|target| target.settings.contains(&&*name));
            if let Some(name) = defined.replace(name).filter(|_| !is_setting) {
                return Err(CompileError::unreadable(format!(
                    "two pieces define {name}"
                )));
            }
        }
    }
    Ok(())
}

/// The entries that none of the images defines.
pub(crate) fn missing<'a>(
    images: &[Image],
    entries: &'a [String],
) -> Result<Vec<&'a String>, CompileError> {
    let mut missing = Vec::from_iter(entries);
    for image in images {
        let exports = Exports::of(&image.bytes)?;
        missing.retain(|name| !exports.defines(name));
    }
    Ok(missing)
}

pub(crate) fn missing_entry(labels: &[(String, String)], entry: &str) -> CompileError {
    let labels: Vec<&str> = labels.iter().map(|(_, value)| value.as_str()).collect();
    let target = labels.join(" ");
    CompileError::fallback(
        "missing-entry",
        format!(
            "the host needs {entry}, which no image for {} defines",
            target.trim_end()
        ),
    )
}
