//! Finds the offload pipeline in the driver's jobs, following each file from the job that writes it
//! to the job that reads it.

use super::cc1::{Cc1, embedded_package, is_cc1, locate, text, unknown_step, uses_lto};
use super::flags::Side;
use crate::flags::Stage;
use crate::recipe::{Recipe, UnknownFlag, Unsupported};
use crate::unit::{Assembler, Device, Unit};
use bstr::ByteSlice;
use kfarm_process::Invocation;
use kfarm_target::OffloadModel;
use kfarm_target::Target;
use kfarm_target::nvptx::ptxas::Ptxas;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

fn is_device_pass(job: &Invocation) -> bool {
    OffloadModel::OPENMP
        .device_pass_flags
        .iter()
        .any(|flag| job.has(flag))
}

fn is_host_backend(job: &Invocation) -> bool {
    is_cc1(job) && embedded_package(job).is_some()
}

fn makes_object(job: &Invocation) -> bool {
    job.has("-emit-obj") || uses_lto(job) || job.has("-cc1as")
}

/// Device bitcode that is not for full LTO is for ThinLTO, which goes by the source's name, or for a
/// compiler that runs with the program.
fn makes_other_bitcode(job: &Invocation) -> bool {
    let target = job
        .value_of("-triple")
        .and_then(|triple| Target::of_triple(&text(triple)));
    let is_full = match job.joined_value("-flto=") {
        Some(kind) => kind == "full",
        None => target.is_some_and(|target| target.has_only_lto),
    };
    is_device_pass(job) && job.has("-emit-llvm-bc") && !is_full
}

fn is_link(job: &Invocation) -> bool {
    job.is_named("clang-linker-wrapper")
}

/// Returns `None` when the jobs neither make nor link an object with OpenMP device code.
pub(super) fn recipe(jobs: &[Invocation]) -> Result<Option<Recipe>, Unsupported> {
    if let [job] = jobs
        && is_link(job)
    {
        return Ok(Some(Recipe::Link(job.clone())));
    }
    if !(jobs.iter().any(is_device_pass)
        && jobs.iter().any(is_host_backend)
        && jobs.iter().any(makes_object))
    {
        return Ok(None);
    }
    for triple in jobs
        .iter()
        .filter_map(|job| job.value_of("-triple"))
        .map(text)
    {
        if Target::supported(&triple).is_none() {
            return Err(Unsupported::Target(triple));
        }
    }
    if jobs.iter().any(makes_other_bitcode) {
        return Err(Unsupported::Lto);
    }

    let mut unplaced = UnplacedJobs(jobs.iter().collect());
    let mut units = Vec::new();
    while let Some(backend) = unplaced.take(is_host_backend) {
        units.push(unplaced.take_unit(backend)?);
    }
    let link = unplaced.take(is_link).cloned();
    if let Some(job) = unplaced.0.first() {
        return Err(unknown_step(job));
    }
    Ok(Some(Recipe::Offload { units, link }))
}

/// One of the packager's arguments: `--image=file=FILE,triple=TRIPLE,arch=ARCH,kind=openmp`.
struct PackagedImage<'a> {
    file: &'a OsStr,
    properties: Vec<(String, String)>,
}

impl<'a> PackagedImage<'a> {
    fn parse(argument: &'a OsStr) -> Option<Self> {
        let fields = argument.as_bytes().strip_prefix(b"--image=file=")?;
        let (file, labels) = fields.split_at(fields.rfind(",triple=")?);

        let mut properties: Vec<(String, String)> = Vec::new();
        for label in labels[1..].to_str().ok()?.split(',') {
            match label.split_once('=')? {
                ("kind", kind) if kind == OffloadModel::OPENMP.name => {}
                ("kind", _) => return None,
                // The packager joins the values of a key that is repeated.
                (key, value) => match properties.iter_mut().find(|(known, _)| known == key) {
                    Some((_, values)) => *values = format!("{values},{value}"),
                    None => properties.push((key.to_owned(), value.to_owned())),
                },
            }
        }
        Some(Self {
            file: OsStr::from_bytes(file),
            properties,
        })
    }
}

/// The jobs that have no place in the recipe yet.
struct UnplacedJobs<'a>(Vec<&'a Invocation>);

impl<'a> UnplacedJobs<'a> {
    fn take(&mut self, is_wanted: impl Fn(&Invocation) -> bool) -> Option<&'a Invocation> {
        let position = self.0.iter().position(|job| is_wanted(job))?;
        Some(self.0.remove(position))
    }

    /// Takes the job that writes the file that `reader` reads.
    fn take_writer(
        &mut self,
        file: Option<&OsStr>,
        reader: &Invocation,
    ) -> Result<&'a Invocation, Unsupported> {
        let writer = self.take(|job| {
            file.is_some() && job.value_of("-o").or(job.value_of(Ptxas::OUTPUT_FLAG)) == file
        });
        writer.ok_or_else(|| unknown_step(reader))
    }

    /// Takes every job that leads to a host backend.
    fn take_unit(&mut self, backend_job: &Invocation) -> Result<Unit, Unsupported> {
        let backend = Cc1::read(backend_job, Side::Host)?;
        let frontend_job = self.take_writer(Some(backend.input), backend_job)?;
        let frontend = Cc1::read(frontend_job, Side::Host)?;
        // With passes in the frontend, the backend would optimise the module a second time.
        if !frontend_job.has("-disable-llvm-passes")
            || frontend.words(&[Stage::Library]).next().is_some()
        {
            return Err(unknown_step(frontend_job));
        }

        let packager = self.take_writer(embedded_package(backend_job), backend_job)?;
        let mut devices = Vec::new();
        for argument in packager.args.iter().skip(2) {
            let image = PackagedImage::parse(argument).ok_or_else(|| unknown_step(packager))?;
            let writer = self.take_writer(Some(image.file), packager)?;
            devices.push(self.take_device(image, writer, frontend.input)?);
        }
        devices.sort_by(|a, b| a.properties.cmp(&b.properties));
        let unit = frontend.unit(&backend)?;
        if unit.language.bundle_model().is_some() {
            return Err(Unsupported::Language(unit.language.name().to_owned()));
        }
        Ok(Unit { devices, ..unit })
    }

    /// Takes the jobs that lead from the source to the job that writes the image.
    fn take_device(
        &mut self,
        image: PackagedImage,
        writer: &'a Invocation,
        source: &OsStr,
    ) -> Result<Device, Unsupported> {
        let mut job = writer;
        let mut assembler = None;
        if !is_cc1(writer) {
            let input = self.input_of(writer);
            assembler = Some(read_assembler(writer, input, &image)?);
            job = self.take_writer(input, writer)?;
        }

        let cc1 = Cc1::read(job, Side::Device)?;
        let target = cc1.target().ok_or_else(|| unknown_step(job))?;
        let mut frontend_flags = cc1.frontend_flags();
        let mut libraries: Vec<PathBuf> = cc1
            .values("-mlink-builtin-bitcode")
            .map(PathBuf::from)
            .collect();
        // Such a module is never split, so it may as well bring what it needs of the libraries.
        if target.has_only_lto {
            frontend_flags.extend(cc1.words(&[Stage::Library]).cloned());
            libraries.clear();
        }
        let mut libraries = libraries.into_iter().peekable();
        let math_library = libraries.next_if(|path| is_math_library(target, path));
        let runtime = libraries.next();
        if cc1.input != source || job.has("-disable-llvm-passes") || libraries.next().is_some() {
            return Err(unknown_step(job));
        }
        Ok(Device {
            target,
            frontend_flags,
            backend_flags: cc1.backend_flags(),
            math_library,
            runtime,
            emits_bitcode: job.has("-emit-llvm-bc"),
            assembler,
            image_extension: text(Path::new(image.file).extension().unwrap_or_default()),
            properties: image.properties,
            finisher: None,
        })
    }

    /// The argument of `reader` that names another job's output.
    fn input_of(&self, reader: &'a Invocation) -> Option<&'a OsStr> {
        let mut args = reader.args.iter().map(|arg| arg.as_os_str());
        args.find(|&arg| self.0.iter().any(|job| job.value_of("-o") == Some(arg)))
    }
}

fn read_assembler(
    job: &Invocation,
    input: Option<&OsStr>,
    image: &PackagedImage,
) -> Result<Assembler, Unsupported> {
    let triple = image.properties.iter().find(|(key, _)| key == "triple");
    let assembler = triple.and_then(|(_, triple)| Target::supported(triple)?.assembler);
    let Some(assembler) =
        assembler.filter(|assembler| assembler.makes_relocatable_image(&job.args))
    else {
        return Err(unknown_step(job));
    };

    let mut flags = Vec::new();
    for arg in &job.args {
        if arg != Ptxas::OUTPUT_FLAG && arg != image.file && Some(arg.as_os_str()) != input {
            flags.push(text(arg));
        }
    }
    assembler.check_flags(&flags).map_err(UnknownFlag)?;
    Ok(Assembler {
        role: assembler.role(),
        program: locate(job)?,
        flags,
    })
}

pub(super) fn is_math_library(target: Target, path: &Path) -> bool {
    let name = text(path.file_name().unwrap_or_default());
    target
        .math_library
        .as_ref()
        .is_some_and(|library| name.starts_with(library.role.name()))
}
