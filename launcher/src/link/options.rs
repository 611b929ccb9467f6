//! The options of clang-linker-wrapper that change its device link in ways that kfarm must know of.

use kfarm_compiler::starts_with_any;
use kfarm_process::Invocation;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// With one of these, the wrapper does more or less than link images and hand them to the host's
/// linker.
const OTHER_WORK: &str = "--relocatable --embed-bitcode --override-image --save-temps -save-temps --dry-run \
    --emit-fatbin-only";

/// These reach the wrapper's own LTO, which only LLVM 19 and older have.
const FOR_OWN_LTO: &str = "-mllvm --offload-opt -offload-opt --pass-remarks --bitcode-library --builtin-bitcode \
    --device-linker --clang-backend";

/// A response file that is left is one that kfarm cannot read.
fn is_response_file(arg: &OsStr) -> bool {
    let file = arg.as_bytes().strip_prefix(b"@");
    file.is_some_and(|file| Path::new(OsStr::from_bytes(file)).exists())
}

/// The first argument that keeps kfarm from running the device link apart from the host's.
pub(super) fn for_other_work(wrapper: &Invocation) -> Option<&OsString> {
    wrapper.args.iter().find(|&arg| {
        arg == "-r"
            || arg == "-relocatable"
            || starts_with_any(arg, OTHER_WORK)
            || is_response_file(arg)
    })
}

pub(super) fn for_own_lto(wrapper: &Invocation) -> Option<&OsString> {
    wrapper
        .args
        .iter()
        .find(|arg| starts_with_any(arg, FOR_OWN_LTO))
}
