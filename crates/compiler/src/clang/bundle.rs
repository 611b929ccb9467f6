//! Finds the compile of a HIP or CUDA source without relocatable device code in the driver's jobs.

use super::cc1::{Cc1, is_cc1, locate, text, unknown_step};
use super::device_linker::DeviceLinkerJob;
use super::flags::Side;
use super::offload::is_math_library;
use crate::flags::{Argument, Meaning, Stage, starts_with_any};
use crate::recipe::{UnknownFlag, Unsupported};
use crate::unit::{Assembler, Device, Finisher, Unit};
use bstr::ByteSlice;
use kfarm_process::Invocation;
use kfarm_target::nvptx::ptxas::Ptxas;
use kfarm_target::{BundleModel, Target};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

fn is_device_pass(job: &Invocation) -> bool {
    is_cc1(job) && job.has("-fcuda-is-device")
}

/// Whether the jobs compile such a source to an object.
pub(super) fn is_among(jobs: &[Invocation]) -> bool {
    let is_in_language = |job: &Invocation| {
        job.value_of("-x")
            .is_some_and(|name| name == "hip" || name == "cuda")
    };
    jobs.iter()
        .any(|job| is_device_pass(job) && is_in_language(job) && !job.has("-fgpu-rdc"))
        && jobs
            .iter()
            .any(|job| !is_device_pass(job) && is_in_language(job) && job.has("-emit-obj"))
}

/// The new offload driver leaves HIP's code to LTO, inside a tool that also bundles it.
pub(super) fn has_link_wrapper(jobs: &[Invocation]) -> bool {
    jobs.iter().any(|job| job.is_named("clang-linker-wrapper"))
}

/// The job, with each of the driver's temporary files under its new name.
fn renamed(job: &Invocation, names: &[(&OsStr, String)]) -> Result<Invocation, Unsupported> {
    let mut job = Invocation {
        program: locate(job)?,
        args: job.args.clone(),
    };
    for word in &mut job.args {
        for (old, new) in names {
            let replaced = word.as_encoded_bytes().replace(
                old.as_encoded_bytes(),
                format!("{}/{new}", Finisher::FOLDER),
            );
            *word = OsString::from_vec(replaced);
        }
    }
    Ok(job)
}

/// As `gfx90a:sramecc+:xnack-`.
fn architecture_of(pass: &Cc1) -> String {
    let mut parts = Vec::from_iter(pass.values("-target-cpu").map(|cpu| text(cpu)));
    for name in ["sramecc", "xnack"] {
        let signs = pass
            .values("-target-feature")
            .filter_map(|feature| feature.to_str()?.strip_suffix(name));
        parts.extend(signs.last().map(|sign| format!("{name}{sign}")));
    }
    parts.join(":")
}

/// Each piece is verified as a relocatable image, since it may refer to another's variables.
fn assembler_of(job: &Invocation, files: [&OsStr; 2]) -> Result<Assembler, Unsupported> {
    let own = job
        .args
        .iter()
        .filter(|word| *word != Ptxas::OUTPUT_FLAG && !files.contains(&word.as_os_str()));
    let flags = Vec::from_iter(own.map(|word| text(word)).chain(["-c".to_owned()]));
    Ptxas.check_flags(&flags).map_err(UnknownFlag)?;
    Ok(Assembler {
        role: Ptxas.role(),
        program: locate(job)?,
        flags,
    })
}

/// `files` are the pass's output and that of `next`.
fn device(
    job: &Invocation,
    next: &Invocation,
    files: [&OsStr; 2],
    model: &BundleModel,
) -> Result<Device, Unsupported> {
    let pass = Cc1::read(job, Side::Device)?;
    let target = pass
        .target()
        .ok_or_else(|| Unsupported::Target(text(job.value_of("-triple").unwrap_or_default())))?;
    let code = if target.assembler.is_some() {
        "-S"
    } else {
        "-emit-obj"
    };
    if !job.has(code)
        || job.has("-disable-llvm-passes")
        || is_cc1(next)
        || !next.args.iter().any(|word| word == files[0])
    {
        return Err(unknown_step(job));
    }
    let mut frontend_flags = pass.frontend_flags();
    frontend_flags.extend(pass.words(&[Stage::Library]).cloned());
    // A piece is compiled as C++, since an empty HIP source would add a variable to each.
    let mut backend_flags = [vec![model.contraction.to_owned()], pass.backend_flags()].concat();
    backend_flags.extend(target.adds_nothing_flag.map(str::to_owned));
    let mut libraries = pass.values("-mlink-builtin-bitcode").map(PathBuf::from);
    let (input, output) = (Finisher::code_name(target), Finisher::IMAGE);
    Ok(Device {
        target,
        frontend_flags,
        backend_flags,
        math_library: libraries.find(|path| is_math_library(target, path)),
        runtime: None,
        emits_bitcode: false,
        assembler: target
            .assembler
            .map(|_| assembler_of(next, files))
            .transpose()?,
        image_extension: "o".to_owned(),
        properties: vec![
            ("arch".to_owned(), architecture_of(&pass)),
            (
                "triple".to_owned(),
                text(job.value_of("-triple").unwrap_or_default()),
            ),
        ],
        finisher: Some(Finisher {
            job: renamed(
                next,
                &[(files[0], input.to_owned()), (files[1], output.to_owned())],
            )?,
            lto_flags: Vec::new(),
        }),
    })
}

/// The jobs must be each device's pass with its linker or assembler, the bundler, and the host's pass.
pub(super) fn unit(jobs: &[Invocation]) -> Result<Unit, Unsupported> {
    let (of_devices, [bundler, host_job]) = jobs
        .split_last_chunk()
        .ok_or_else(|| unknown_step(&jobs[0]))?;
    let host = Cc1::read(host_job, Side::Host)?;
    let mut unit = host.unit(&host)?;
    let (pairs, rest) = of_devices.as_chunks();
    let (Some(model), Some(bundle), []) = (
        unit.language.bundle_model(),
        host_job.value_of(BundleModel::FLAG),
        rest,
    ) else {
        return Err(unknown_step(host_job));
    };
    // Instrumentation may wrap the bundle, so that it could not be replaced.
    let needs_one_step = |flag: &&Argument| {
        matches!(flag.stage, Stage::HostBackend | Stage::InPlace)
            || flag.is(Meaning::RecordsCommand)
            || flag.name == "-include-pch"
    };
    if let Some(flag) = host.flags.iter().find(needs_one_step) {
        return Err(UnknownFlag(text(&flag.words[0])).into());
    }
    let mut names = vec![(bundle, Finisher::BUNDLE.to_owned())];
    for (number, [pass, next]) in pairs.iter().enumerate() {
        let image = next.value_of("-o").or(next.value_of(Ptxas::OUTPUT_FLAG));
        let Some((code, image)) = pass
            .value_of("-o")
            .zip(image)
            .filter(|_| is_device_pass(pass) && pass.args.last() == host_job.args.last())
        else {
            return Err(unknown_step(pass));
        };
        let device = device(pass, next, [code, image], model)?;
        names.extend([
            (
                code,
                format!("{number}-{}", Finisher::code_name(device.target)),
            ),
            (image, format!("{number}-{}", Finisher::IMAGE)),
        ]);
        unit.devices.push(device);
    }
    unit.bundler = Some(renamed(bundler, &names)?);
    Ok(unit)
}

/// Gives a unit of the old offload driver the way to its machine code that the new one has in these jobs.
pub(super) fn add_lto(unit: &mut Unit, jobs: &[Invocation]) -> Result<(), Unsupported> {
    let passes = Vec::from_iter(jobs.iter().filter(|job| is_device_pass(job)));
    for device in &mut unit.devices {
        let is_own = |job: &&&Invocation| {
            Cc1::read(job, Side::Device)
                .is_ok_and(|pass| architecture_of(&pass) == device.architecture())
        };
        let pass = passes
            .iter()
            .find(is_own)
            .filter(|pass| pass.has("-emit-llvm-bc"))
            .ok_or_else(|| unknown_step(passes[0]))?;
        if pass.has("-flto=thin") || device.target != Target::Amdgpu {
            return Err(Unsupported::Lto);
        }
        let of_lto = pass
            .args
            .iter()
            .filter(|word| starts_with_any(word, "-flto"));
        device.frontend_flags.extend(of_lto.clone().cloned());
        device.backend_flags.extend(of_lto.map(|word| text(word)));
        if let Some(finisher) = &mut device.finisher {
            finisher.lto_flags = DeviceLinkerJob::read_for_its_flags(&finisher.job)?.flags;
        }
    }
    Ok(())
}
