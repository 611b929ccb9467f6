//! What the device backend makes of one module.

use kfarm_compiler::diagnostics::{self, Merger};
use kfarm_proto::{ActionResult, Finding, Origin, Reason};

/// Every name in here is the user's own. The placeholders under which pieces are cached are gone.
pub struct DeviceCode {
    pub pieces: Vec<CompiledPiece>,
    /// Why the module was not split, if it was not safe to.
    pub whole_reason: Option<Reason>,
}

pub struct CompiledPiece {
    pub kernels: Vec<String>,
    /// Whether the piece came from the cache or was compiled.
    pub origin: Origin,
    pub result: ActionResult,
    /// The image, the assembly or the bitcode that was asked for.
    pub contents: Vec<u8>,
}

impl DeviceCode {
    pub fn hazards(&self) -> Vec<Finding> {
        self.pieces
            .iter()
            .flat_map(|piece| piece.result.hazards.clone())
            .collect()
    }

    pub fn repairs(&self) -> Vec<Finding> {
        self.pieces
            .iter()
            .flat_map(|piece| piece.result.repairs.clone())
            .collect()
    }

    /// Adds the warnings of the backend and the assembler to those of other stages.
    pub(crate) fn add_warnings(&self, merger: &mut Merger, has_colour: bool) {
        for piece in &self.pieces {
            add_stored_warnings(merger, &piece.result.diagnostics, has_colour);
        }
    }
}

/// A backend's warnings are stored with colour, so that one result serves every terminal.
pub(crate) fn add_stored_warnings(merger: &mut Merger, warnings: &str, has_colour: bool) {
    if has_colour {
        merger.add(warnings.as_bytes());
    } else {
        merger.add(&diagnostics::without_colour(warnings.as_bytes()));
    }
}
