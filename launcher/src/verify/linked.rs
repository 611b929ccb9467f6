//! Makes the check of the link's guard: on a program, or on an object once the vendor's linker has read its images.

use super::report::{Check, Report};
use crate::link::guard::describe;
use crate::merge;
use crate::session::Session;
use crate::error::CompileError;
use kfarm_image::{Image, LinkedProgram};
use kfarm_toolchain::Unit;
use std::io::Cursor;
use std::path::Path;

/// The images of the `unlinked` architectures are an object's own.
fn check(program: &LinkedProgram, unlinked: &[&str]) -> Result<Vec<Check>, kfarm_image::Error> {
    let count = program.entries.len();
    if program.images.is_empty() {
        let lost = program.entries.iter().map(|entry| format!("there is no device image for {}", describe(entry)));
        return Ok(vec![Check::new("kernels and variables", count, lost.collect())]);
    }
    let mut checks = Vec::new();
    for (architecture, missing) in program.missing(&[])? {
        let subject = match unlinked.contains(&architecture.as_str()) {
            true => format!("kernels and variables in the {architecture} images, which cannot be linked alone"),
            false => format!("kernels and variables in the linked {architecture} image"),
        };
        let faults = missing.iter().map(|entry| format!("it lacks {}", describe(entry))).collect();
        checks.push(Check::new(subject, count, faults));
    }
    Ok(checks)
}

pub(super) fn check_file(path: &Path) -> Result<Report, CompileError> {
    let hint = "give it a linked program or library with offload code, or a compiler's command";
    let refused = |cause: &dyn std::fmt::Display| CompileError::refused(format!("{}: {cause}", path.display()), hint);
    if !path.metadata().map_err(|error| refused(&error))?.is_file() {
        return Err(refused(&"it is not a regular file"));
    }
    let file = std::fs::File::open(path).map_err(|error| refused(&error))?;
    let program = LinkedProgram::read(file).map_err(|error| refused(&error))?;
    if program.entries.is_empty() && program.images.is_empty() {
        return Err(refused(&"it registers no kernel and no device variable in a form that kfarm reads"));
    }
    check(&program, &[]).map(Report).map_err(|error| refused(&error))
}

/// nvlink links each architecture's images partially. Before CUDA 13 it refuses those that need other objects, and then
/// their own symbol tables are checked.
pub(super) async fn check_object(session: &Session<'_>, unit: &Unit, object: &[u8]) -> Result<Vec<Check>, CompileError> {
    let mut program = LinkedProgram::read(Cursor::new(object)).map_err(CompileError::unreadable)?;
    let mut linked = Vec::new();
    for device in &unit.devices {
        let Some(nvlink) = merge::nvlink(device) else { continue };
        let is_own = |image: &Image| image.properties == device.properties;
        let own: Vec<Image> = program.images.iter().filter(|image| is_own(image)).cloned().collect();
        if let Some(bytes) = merge::link(session, &nvlink, device.architecture(), &own).await {
            program.images.retain(|image| !is_own(image));
            program.images.extend(own.into_iter().next().map(|image| Image { bytes, ..image }));
            linked.push(device.architecture());
        }
    }
    let mut unlinked: Vec<&str> = program.images.iter().map(Image::architecture).collect();
    unlinked.retain(|architecture| !linked.contains(architecture));
    check(&program, &unlinked).map_err(CompileError::unreadable)
}
