//! nvcc. Its parts get text that the host's compiler has already preprocessed.

use crate::family::{Clock, Family};
use bstr::ByteSlice;
use std::path::Path;

pub(crate) const FAMILY: Family = Family {
    drivers: "nvcc",
    driver_text: "nvcc.profile",
    parts: "cicc cudafe++ ptxas fatbinary nvlink",
    sources: "cu",
    starts_shells: true,
    clock: Clock::Unused,
    unnamed_inputs: "libdevice.10.bc",
    ..Family::UNKNOWN
};

pub fn is_nvcc(real: &Path) -> bool {
    real.file_name().is_some_and(|name| name == FAMILY.drivers)
}

/// nvcc names its temporary files after its process, as `tmpxft_00001a2b`, and leaves those names in
/// its outputs. This gives them all one number.
pub fn hide_process_ids(contents: &mut [u8]) {
    const START: &str = "tmpxft_";
    for at in Vec::from_iter(contents.find_iter(START)) {
        let id = contents[at + START.len()..].iter_mut().take(8);
        id.filter(|digit| digit.is_ascii_hexdigit())
            .for_each(|digit| *digit = b'0');
    }
}
