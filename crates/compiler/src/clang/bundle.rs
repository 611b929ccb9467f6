//! Finds the compile of a HIP or CUDA source in the driver's jobs.

use super::cc1::{Cc1, embedded_package, is_cc1, locate, text, unknown_step};
use super::device_linker::DeviceLinkerJob;
use super::flags::Side;
use super::offload::is_math_library;
use crate::flags::{Argument, Meaning, Stage, starts_with_any};
use crate::recipe::{UnknownFlag, Unsupported};
use crate::unit::{Assembler, BundlePlace as Place, Bundler, Device, Finisher, Unit};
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

/// Whether the jobs compile such a source to an object. CUDA's relocatable device code does not count.
pub(super) fn is_among(jobs: &[Invocation]) -> bool {
    let is_in_language = |job: &Invocation| {
        job.value_of("-x").is_some_and(|name| {
            name == "hip" || name == "cuda" && !job.has(BundleModel::RELOCATABLE)
        })
    };
    jobs.iter()
        .any(|job| is_device_pass(job) && is_in_language(job))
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

/// A device whose image is the pass's own output.
fn device(job: &Invocation, model: &BundleModel) -> Result<Device, Unsupported> {
    let pass = Cc1::read(job, Side::Device)?;
    let target = pass
        .target()
        .ok_or_else(|| Unsupported::Target(text(job.value_of("-triple").unwrap_or_default())))?;
    let emits_bitcode = job.has(BundleModel::RELOCATABLE);
    let code = match target.assembler {
        Some(_) => "-S",
        None if emits_bitcode => "-emit-llvm-bc",
        None => "-emit-obj",
    };
    if !job.has(code) || job.has("-disable-llvm-passes") || job.has("-flto=thin") {
        return Err(unknown_step(job));
    }
    let mut frontend_flags = pass.frontend_flags();
    frontend_flags.extend(pass.words(&[Stage::Library]).cloned());
    // A piece is compiled as C++, since an empty HIP source would add a variable to each.
    let mut backend_flags = [vec![model.contraction.to_owned()], pass.backend_flags()].concat();
    backend_flags.extend(target.adds_nothing_flag.map(str::to_owned));
    let mut libraries = pass.values("-mlink-builtin-bitcode").map(PathBuf::from);

    Ok(Device {
        target,
        frontend_flags,
        backend_flags,
        math_library: libraries.find(|path| is_math_library(target, path)),
        runtime: None,
        emits_bitcode,
        assembler: None,
        image_extension: "o".to_owned(),
        properties: vec![
            ("arch".to_owned(), architecture_of(&pass)),
            (
                "triple".to_owned(),
                text(job.value_of("-triple").unwrap_or_default()),
            ),
        ],
        finisher: None,
    })
}

/// Gives a device the linker or the assembler that turns the pass's `code` into its image. Returns that image's file.
fn add_finisher<'a>(
    device: &mut Device,
    code: &OsStr,
    job: &'a Invocation,
) -> Result<&'a OsStr, Unsupported> {
    let image = job.value_of("-o").or(job.value_of(Ptxas::OUTPUT_FLAG));
    let Some(image) = image.filter(|_| !is_cc1(job) && job.args.iter().any(|word| word == code))
    else {
        return Err(unknown_step(job));
    };
    if device.target.assembler.is_some() {
        device.assembler = Some(assembler_of(job, [code, image])?);
    }
    let names = [
        (code, Finisher::code_name(device.target).to_owned()),
        (image, Finisher::IMAGE.to_owned()),
    ];
    device.finisher = Some(Finisher {
        job: renamed(job, &names)?,
        lto_flags: Vec::new(),
    });
    Ok(image)
}

/// A bundler that runs after the host's pass takes the host's object, and writes the unit's.
fn around_the_host(bundler: &Invocation, unit: &mut Unit) -> Result<Invocation, Unsupported> {
    let mut job = bundler.clone();
    let (Some(object), Some(output)) = (
        bundler.joined_value("-output="),
        job.args
            .iter_mut()
            .find(|word| starts_with_any(word, "-output=")),
    ) else {
        return Err(unknown_step(bundler));
    };
    *output = format!("-output={}/{}", Finisher::FOLDER, Finisher::BUNDLE).into();
    unit.outputs.object = object.into();
    Ok(job)
}

/// The jobs must be each device's pass, with its linker or assembler unless it gives bitcode, and then the bundler and the
/// host's pass in either order.
pub(super) fn unit(jobs: &[Invocation]) -> Result<Unit, Unsupported> {
    let (of_devices, host_job, bundler) = match jobs {
        [others @ .., bundler, host] if is_cc1(host) => (others, host, bundler),
        [others @ .., host, bundler] => (others, host, bundler),
        _ => return Err(unknown_step(&jobs[0])),
    };
    let host = Cc1::read(host_job, Side::Host)?;
    let mut unit = host.unit(&host)?;
    let model = unit
        .language
        .bundle_model()
        .ok_or_else(|| unknown_step(host_job))?;
    // Instrumentation may wrap the bundle, so that it could not be replaced.
    let needs_one_step = |flag: &&Argument| {
        matches!(flag.stage, Stage::HostBackend | Stage::InPlace)
            || flag.is(Meaning::RecordsCommand)
            || flag.name == "-include-pch"
    };
    if let Some(flag) = host.flags.iter().find(needs_one_step) {
        return Err(UnknownFlag(text(&flag.words[0])).into());
    }
    let is_relocatable = host_job.has(BundleModel::RELOCATABLE);
    let files = (
        host_job.value_of(BundleModel::FLAG),
        embedded_package(host_job),
        host_job.value_of("-o"),
    );
    let (place, bundler, file) = match files {
        (Some(bundle), None, _) if !is_relocatable => (
            Place::Section(model.section),
            bundler.clone(),
            (bundle, Finisher::BUNDLE),
        ),
        (None, Some(package), _) if is_relocatable => {
            (Place::Package, bundler.clone(), (package, Finisher::BUNDLE))
        }
        (None, None, Some(object)) if is_relocatable => (
            Place::AroundTheHost,
            around_the_host(bundler, &mut unit)?,
            (object, Finisher::HOST),
        ),
        _ => return Err(unknown_step(host_job)),
    };
    let mut names = vec![(file.0, file.1.to_owned())];
    let mut of_devices = of_devices.iter();
    while let Some(pass) = of_devices.next() {
        let is_own = is_device_pass(pass) && pass.args.last() == host_job.args.last();
        let mut file = pass
            .value_of("-o")
            .filter(|_| is_own)
            .ok_or_else(|| unknown_step(pass))?;
        let (mut device, number) = (device(pass, model)?, unit.devices.len());
        if !device.emits_bitcode {
            names.push((
                file,
                format!("{number}-{}", Finisher::code_name(device.target)),
            ));
            file = add_finisher(
                &mut device,
                file,
                of_devices.next().ok_or_else(|| unknown_step(pass))?,
            )?;
        }
        names.push((file, format!("{number}-{}", Finisher::IMAGE)));
        unit.devices.push(device);
    }
    unit.bundler = Some(Bundler {
        job: renamed(&bundler, &names)?,
        place,
    });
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
