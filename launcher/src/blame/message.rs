//! A message about the user's code, and the words for what it names.

use kfarm_ir::{Place, demangle, kernel_origin};
use kfarm_target::OffloadModel;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub severity: Severity,
    /// A place without a file is in the printer's own file.
    pub place: Place,
    pub text: String,
    pub notes: Vec<(Place, String)>,
    pub advice: Vec<String>,
}

impl Message {
    pub(super) fn new(severity: Severity, place: Place, text: String, advice: &[&str]) -> Self {
        Self {
            severity,
            place,
            text,
            notes: Vec::new(),
            advice: advice.iter().map(|&line| line.to_owned()).collect(),
        }
    }
}

pub fn kernel_title(kernel: &str) -> String {
    match kernel_origin(kernel) {
        Some((function, _)) => format!("the kernel in '{function}'"),
        None => format!("the kernel '{}'", demangle(kernel)),
    }
}

/// The error for a symbol that device code uses and nothing defines. `user` is the function that
/// uses it.
pub fn undefined_symbol(place: Place, symbol: &str, user: &str) -> Message {
    let advice = match symbol {
        "__muldc3" | "__mulsc3" | "__divdc3" | "__divsc3" => {
            "include <complex.h> or <complex>, which define it for the device"
        }
        _ if symbol.starts_with("__atomic_") => {
            "use an atomic of at most 64 bits, or a critical section"
        }
        _ => {
            "link a definition that is inside `#pragma omp declare target`, \
            or keep the call out of device code"
        }
    };
    let user = if OffloadModel::names_a_kernel(user) {
        "a kernel".to_owned()
    } else {
        format!("'{}'", demangle(user))
    };
    let symbol = demangle(symbol);
    let text =
        format!("{user} uses '{symbol}', which has no definition on the GPU [undefined-symbol]");
    Message::new(Severity::Error, place, text, &[advice])
}
