//! Verifies an image that no assembler has checked, by the two descriptions of each kernel.

use kfarm_image::Symbols;
use kfarm_proto::{Failure, KernelUsage};
use kfarm_target::KernelNotes;

/// Returns each kernel's figures.
pub(super) fn check(
    notes: &KernelNotes,
    image: &[u8],
    symbols: &Symbols,
) -> Result<Vec<KernelUsage>, Failure> {
    let kernels = kfarm_image::resources(image)
        .map_err(|error| Failure::compiler(error.to_string()))?
        .kernels;
    for symbol in &symbols.defined {
        if let Some(name) = symbol.strip_suffix(notes.descriptor_suffix)
            && kernels.iter().all(|kernel| kernel.name != name)
        {
            let message = format!("the image's note does not agree with the descriptor of {name}");
            return Err(Failure::compiler(message));
        }
    }
    Ok(kernels.into_iter().map(Into::into).collect())
}
