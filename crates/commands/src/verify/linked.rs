//! Makes the check of the link's guard: on a program, or on an object once the vendor's linker has
//! read its images.

use super::report::{Check, Report};
use kfarm_compiler::Unit;
use kfarm_image::{Image, LinkedProgram};
use kfarm_launcher::device_backend::merge;
use kfarm_launcher::link::describe_entry;
use kfarm_launcher::{CompileError, Session};
use kfarm_telemetry::OrLog;
use std::error::Error;
use std::io::Cursor;
use std::path::Path;

/// The images of the `unlinked` architectures are an object's own.
fn check(program: &LinkedProgram, unlinked: &[&str]) -> Result<Vec<Check>, kfarm_image::Error> {
    let count = program.entries.len();
    if program.images.is_empty() {
        let lost = program
            .entries
            .iter()
            .map(|entry| format!("there is no device image for {}", describe_entry(entry)));
        return Ok(vec![Check::new(
            "kernels and variables",
            count,
            lost.collect(),
        )]);
    }
    let mut checks = Vec::new();
    for (architecture, missing) in program.missing(&[])? {
        let place = if unlinked.contains(&architecture.as_str()) {
            format!("the {architecture} images, which cannot be linked alone")
        } else {
            format!("the linked {architecture} image")
        };
        let faults = missing
            .iter()
            .map(|entry| format!("it lacks {}", describe_entry(entry)))
            .collect();
        checks.push(Check::new(
            format!("kernels and variables in {place}"),
            count,
            faults,
        ));
    }
    Ok(checks)
}

pub(super) fn check_file(path: &Path) -> Result<Report, CompileError> {
    read_and_check(path).map(Report).map_err(|cause| {
        CompileError::refused(
            format!("{}: {cause}", path.display()),
            "give it a linked program or library with offload code, or a compiler's command",
        )
    })
}

fn read_and_check(path: &Path) -> Result<Vec<Check>, Box<dyn Error>> {
    if !path.metadata()?.is_file() {
        return Err("it is not a regular file".into());
    }
    let program = LinkedProgram::read(std::fs::File::open(path)?)?;
    if program.entries.is_empty() && program.images.is_empty() {
        return Err(
            "it registers no kernel and no device variable in a form that kfarm reads".into(),
        );
    }
    Ok(check(&program, &[])?)
}

/// Links each architecture's images partially. Before CUDA 13, nvlink refuses images that need
/// other objects, and then their own symbol tables are checked.
pub(super) async fn check_object(
    session: &Session<'_>,
    unit: &Unit,
    object: &[u8],
) -> Result<Vec<Check>, CompileError> {
    let mut program = LinkedProgram::read(Cursor::new(object)).map_err(CompileError::unreadable)?;
    let mut linked = Vec::new();
    for device in &unit.devices {
        let own: Vec<Image> = program
            .images
            .iter()
            .filter(|image| image.properties == device.properties)
            .cloned()
            .collect();
        let merged = merge::link_partially(session, device, &own).await;
        if let Some(Some(bytes)) = merged.or_log("checking the images as they are") {
            program
                .images
                .retain(|image| image.properties != device.properties);
            program
                .images
                .extend(own.into_iter().next().map(|image| Image { bytes, ..image }));
            linked.push(device.architecture());
        }
    }
    let mut unlinked: Vec<&str> = program.images.iter().map(Image::architecture).collect();
    unlinked.retain(|architecture| !linked.contains(architecture));
    Ok(check(&program, &unlinked)?)
}
