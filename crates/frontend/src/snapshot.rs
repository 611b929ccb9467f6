//! Lists the files that finished passes read, and takes the snapshot of them.

use crate::passes::Frontends;
use kfarm_compiler::clang::flags::Inputs;
use kfarm_compiler::depfile;
use kfarm_inputs::{InputSnapshot, Start};
use kfarm_proto::{Failure, Pass};
use std::collections::BTreeSet;

/// `may_assemble` says that the passes gave an object, whose IR nothing has checked.
pub fn take_snapshot(
    frontends: &Frontends<'_>,
    passes: &[Pass],
    start: Start,
    may_assemble: bool,
) -> Result<InputSnapshot, Failure> {
    let source = &frontends.source;
    let inputs = Inputs::of(&source.passes);

    // The graph of includes lacks what a precompiled header read, and a depfile may lack the
    // system's headers, so both are used. The graph's paths are only guesses.
    let mut read = BTreeSet::new();
    for number in 0..passes.len() {
        for file in frontends.included(number)? {
            if let (Some(sysroot), Ok(inside)) = (&inputs.sysroot, file.strip_prefix("/")) {
                read.insert(sysroot.join(inside));
            }
            read.insert(file);
        }
    }
    for name in &inputs.forced {
        read.insert(name.clone());
        read.extend(inputs.folders.iter().map(|folder| folder.join(name)));
    }
    read.retain(|file| source.folder.join(file).is_file());

    // A depfile's paths are sure, so one of those that is gone must count.
    read.extend(passes.iter().flat_map(|pass| depfile::paths(&pass.depfile)));
    read.insert(source.path.clone());

    let mut snapshot = InputSnapshot::take(&source.folder, &inputs, &read, start, may_assemble);
    if source.passes.len() > 1 && source.has_profile() {
        // Profiles and coverage records hold clang's own names of kernels, which hold inodes.
        snapshot.pin_inodes(&source.folder);
    }
    Ok(snapshot)
}
