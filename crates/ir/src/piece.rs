//! A piece: canonical IR, and the names to put back into the image compiled from it.

use crate::module::PLACEHOLDER;
use crate::module::SymbolId;
use crate::refusal::WholeReason;
use crate::runtime;
use kfarm_proto::StandIns;

/// Replaces each placeholder by a name such as a real kernel has, for a check that does not know
/// the real ones.
pub fn trial_name(name: &str) -> String {
    name.replace(
        PLACEHOLDER,
        &format!("{}00000000_00000000_trial_l", runtime::KERNEL_PREFIX),
    )
}

#[derive(Debug)]
pub struct Piece {
    /// The piece's IR. It is free of inodes, lines, function names and the module's numbering.
    /// Debug info keeps the names of functions, and keeps its lines unless positions are hidden.
    pub text: String,
    pub stand_ins: StandIns,
    /// The real names of its kernels.
    pub kernels: Vec<String>,
    /// A rough cost, good only for starting the longest piece first.
    pub weight: u64,
    /// Whether to compile the piece without the device runtime. It holds exports that call the
    /// runtime, mostly for locals whose address is taken, and the optimiser often removes those
    /// calls. Any that it keeps then show as undefined.
    pub without_runtime: bool,
    /// The names of those exports, for a message.
    pub(crate) exposing_functions: String,
}

impl Piece {
    /// Judges the symbols that this piece's GPU image leaves undefined.
    pub fn needs_whole_module(&self, undefined: &[String]) -> Option<WholeReason> {
        let name = undefined
            .iter()
            .find(|name| !runtime::may_stay_undefined(name))?
            .clone();
        Some(if self.without_runtime {
            WholeReason::ExposedState {
                functions: self.exposing_functions.clone(),
                state: name,
            }
        } else {
            WholeReason::UndefinedRuntime(name)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// The entire module, including what the splitter does not understand.
    Whole,
    /// The piece that holds everything that is defined once.
    Home,
    Part,
}

/// How a piece holds one of the module's symbols.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Verbatim,
    Internal,
    /// Defined in another piece. With `value`, the optimiser still sees the constant's value.
    Foreign {
        value: bool,
    },
}

pub(crate) struct Layout {
    pub scope: Scope,
    pub members: Vec<(SymbolId, Form)>,
    pub weight: u64,
}
