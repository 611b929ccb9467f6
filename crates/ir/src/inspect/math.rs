//! Knows the maths intrinsics that PTX has no instruction for, and their functions in libdevice.

use crate::module::Module;

/// How libdevice's function returns what the intrinsic does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Returns {
    Real,
    LongLong,
    /// The second result goes through a pointer.
    RealAndMore,
    /// Both results go through pointers.
    Pair,
}

/// The function's name for `double`, and how it returns.
pub(crate) fn libdevice(name: &str) -> Option<(&str, Returns)> {
    // The backend treats calls to these as it does the intrinsics.
    let stem = if matches!(name, "sin" | "cos" | "sinf" | "cosf") {
        &name[..3]
    } else {
        name.strip_prefix("llvm.")?.split('.').next()?
    };
    Some(match stem {
        "sin" | "cos" | "tan" | "asin" | "acos" | "atan" | "atan2" | "sinh" | "cosh" | "tanh" => {
            (stem, Returns::Real)
        }
        "exp" | "exp2" | "exp10" | "log" | "log2" | "log10" | "pow" | "powi" | "ldexp" => {
            (stem, Returns::Real)
        }
        "lround" | "llround" => ("llround", Returns::LongLong),
        "lrint" | "llrint" => ("llrint", Returns::LongLong),
        "frexp" | "modf" => (stem, Returns::RealAndMore),
        "sincos" | "sincospi" => (stem, Returns::Pair),
        _ => return None,
    })
}

pub(crate) fn is_missing(module: &Module, callee: &str) -> bool {
    libdevice(callee).is_some()
        && module
            .by_name
            .get(callee)
            .is_some_and(|&id| !module.symbols[id].defined)
}
