//! Finds the offload pipeline in the driver's jobs, following each file from the job that writes it to the job
//! that reads it.

use crate::cc1::Cc1;
use crate::depfile::DepfileRequest;
use crate::flags::{Side, Stage, UnknownFlag};
use crate::listing::Invocation;
use crate::ptxas;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub struct Plan {
    pub units: Vec<Unit>,
    /// Present when the command links too.
    pub link: Option<Invocation>,
}

/// One source file's way to an object.
#[derive(Debug)]
pub struct Unit {
    pub clang: PathBuf,
    pub source: PathBuf,
    pub language: Language,
    pub object: PathBuf,
    /// The object is bitcode, for host LTO.
    pub emits_bitcode: bool,
    /// The `.dwo` file of -gsplit-dwarf.
    pub split_debug: Option<PathBuf>,
    pub depfile: Option<DepfileRequest>,
    /// Without an action, input, output or depfile, like `Device::frontend_flags`.
    pub frontend_flags: Vec<OsString>,
    pub backend_flags: Vec<String>,
    /// More of them, which name files.
    pub in_place_flags: Vec<OsString>,
    /// The folder whose paths were made relative.
    pub base: Option<PathBuf>,
    /// Sorted by target, whatever order the driver chose. Empty for a plain file.
    pub devices: Vec<Device>,
}

#[derive(Debug)]
pub struct Device {
    pub frontend_flags: Vec<OsString>,
    pub backend_flags: Vec<String>,
    pub libdevice: Option<PathBuf>,
    pub runtime: Option<PathBuf>,
    /// The image is bitcode, for device LTO.
    pub emits_bitcode: bool,
    /// Absent for a CPU target, and for bitcode.
    pub ptxas: Option<Ptxas>,
    /// Tells the packager the image's kind.
    pub image_extension: String,
    /// How the package labels the image.
    pub properties: Vec<(String, String)>,
}

impl Unit {
    /// Whether its host backend must run in the working folder, and so cannot be an action.
    pub fn compiles_in_place(&self) -> bool {
        self.emits_bitcode || self.split_debug.is_some() || !self.in_place_flags.is_empty()
    }

    /// A depfile that nobody asked for lists them too, so that it can serve a later `-MD`.
    pub fn lists_system_headers(&self) -> bool {
        self.depfile.is_none() || self.frontend_flags.iter().any(|flag| flag == "-sys-header-deps")
    }
}

impl Device {
    /// As `sm_80`. Empty for a CPU target without one.
    pub fn architecture(&self) -> &str {
        self.properties.iter().find(|(key, _)| key == "arch").map_or("", |(_, value)| value)
    }
}

#[derive(Debug)]
pub struct Ptxas {
    pub program: PathBuf,
    pub flags: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
}

impl Language {
    /// As `-x` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::C => "c",
            Self::Cxx => "c++",
        }
    }
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Unsupported {
    #[error(transparent)]
    Flag(#[from] UnknownFlag),
    #[error("kfarm handles device bitcode only for -foffload-lto=full")]
    Lto,
    #[error("kfarm does not handle the offload target {0}")]
    Target(String),
    #[error("kfarm does not handle the language {0}")]
    Language(String),
    #[error("the compiler plans a step that kfarm does not know: {0}")]
    Step(String),
    #[error("the compiler plans to run {0}, which cannot be found")]
    Missing(String),
}

impl Unsupported {
    /// A short, stable name for statistics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Flag(_) => "unsupported-flag",
            Self::Lto => "lto",
            Self::Target(_) => "unsupported-target",
            Self::Language(_) => "unsupported-language",
            Self::Step(_) => "unsupported-step",
            Self::Missing(_) => "missing-tool",
        }
    }
}

pub(crate) fn text(word: &OsStr) -> String {
    word.to_string_lossy().into_owned()
}

pub(crate) fn unknown_step(job: &Invocation) -> Unsupported {
    Unsupported::Step(job.program.display().to_string())
}

/// Jobs run in a folder of their own, so they need the program's absolute path.
pub(crate) fn locate(job: &Invocation) -> Result<PathBuf, Unsupported> {
    let found = which::which(&job.program).ok().and_then(|path| std::path::absolute(path).ok());
    found.ok_or_else(|| Unsupported::Missing(job.program.display().to_string()))
}

pub(crate) fn embedded_package(job: &Invocation) -> Option<&OsStr> {
    job.args.iter().find_map(|arg| arg.as_bytes().strip_prefix(b"-fembed-offload-object=")).map(OsStr::from_bytes)
}

pub(crate) fn uses_lto(job: &Invocation) -> bool {
    job.args.iter().any(|arg| ["-flto", "-foffload-lto"].iter().any(|flag| arg.as_bytes().starts_with(flag.as_bytes())))
}

impl Plan {
    /// `None` when the jobs neither make nor link an object with OpenMP device code, and so hold nothing for kfarm to do.
    pub fn new(jobs: &[Invocation]) -> Result<Option<Self>, Unsupported> {
        let is_device = |job: &Invocation| job.has("-fopenmp-is-target-device") || job.has("-fopenmp-is-device");
        let embeds = |job: &Invocation| job.is_cc1() && embedded_package(job).is_some();
        let makes_object = |job: &Invocation| job.has("-emit-obj") || uses_lto(job) || job.has("-cc1as");
        if let [link] = jobs
            && link.is_named("clang-linker-wrapper")
        {
            return Ok(Some(Self { units: Vec::new(), link: Some(link.clone()) }));
        }
        if !(jobs.iter().any(is_device) && jobs.iter().any(embeds) && jobs.iter().any(makes_object)) {
            return Ok(None);
        }
        let is_known = |triple: &String| triple.starts_with("nvptx64") || triple.contains("-linux");
        let mut triples = jobs.iter().filter_map(|job| job.value_of("-triple")).map(text);
        if let Some(triple) = triples.find(|triple| !is_known(triple)) {
            return Err(Unsupported::Target(triple));
        }
        // Such bitcode is for ThinLTO, which goes by the source's name, or for a compiler that runs with the program.
        if jobs.iter().any(|job| is_device(job) && job.has("-emit-llvm-bc") && !job.has("-flto=full")) {
            return Err(Unsupported::Lto);
        }
        let mut pool = Pool(jobs.iter().collect());
        let mut units = Vec::new();
        while let Some(backend) = pool.take(embeds) {
            units.push(pool.unit(backend)?);
        }
        let link = pool.take(|job| job.is_named("clang-linker-wrapper")).cloned();
        pool.0.first().map_or(Ok(Some(Self { units, link })), |job| Err(unknown_step(job)))
    }
}

/// The jobs that have no place in the plan yet.
struct Pool<'a>(Vec<&'a Invocation>);

impl<'a> Pool<'a> {
    fn take(&mut self, wanted: impl Fn(&Invocation) -> bool) -> Option<&'a Invocation> {
        Some(self.0.remove(self.0.iter().position(|job| wanted(job))?))
    }

    /// The job that writes the file that `reader` reads.
    fn writer(&mut self, file: Option<&OsStr>, reader: &Invocation) -> Result<&'a Invocation, Unsupported> {
        let writes = |job: &Invocation| file.is_some() && job.value_of("-o").or(job.value_of("--output-file")) == file;
        self.take(writes).ok_or_else(|| unknown_step(reader))
    }

    fn unit(&mut self, backend_job: &Invocation) -> Result<Unit, Unsupported> {
        let backend = Cc1::read(backend_job, Side::Host)?;
        let frontend_job = self.writer(Some(backend.input), backend_job)?;
        let frontend = Cc1::read(frontend_job, Side::Host)?;
        // With passes in the frontend, the backend would optimise the module a second time.
        if !frontend_job.has("-disable-llvm-passes") || frontend.words(&[Stage::Library]).next().is_some() {
            return Err(unknown_step(frontend_job));
        }
        let packager = self.writer(embedded_package(backend_job), backend_job)?;
        let images = packager.args.iter().skip(2);
        let mut devices =
            images.map(|image| self.device(image, packager, frontend.input)).collect::<Result<Vec<_>, _>>()?;
        devices.sort_by(|a, b| a.properties.cmp(&b.properties));
        Ok(Unit { devices, ..frontend.unit(frontend_job, &backend, backend_job)? })
    }

    /// `image` is the packager's `--image=file=FILE,triple=TRIPLE,arch=ARCH,kind=openmp`.
    fn device(&mut self, image: &OsStr, packager: &Invocation, source: &OsStr) -> Result<Device, Unsupported> {
        let fields = image.as_bytes().strip_prefix(b"--image=file=").and_then(|fields| {
            let (file, labels) = fields.split_at(fields.windows(8).rposition(|part| part == b",triple=")?);
            let mut properties: Vec<(String, String)> = Vec::new();
            for pair in str::from_utf8(&labels[1..]).ok()?.split(',').filter(|pair| *pair != "kind=openmp") {
                let (key, value) = pair.split_once('=').filter(|(key, _)| *key != "kind")?;
                // The packager joins the values of a key that is repeated.
                match properties.iter_mut().find(|(known, _)| known == key) {
                    Some((_, values)) => *values = format!("{values},{value}"),
                    None => properties.push((key.to_owned(), value.to_owned())),
                }
            }
            Some((OsStr::from_bytes(file), properties))
        });
        let (file, properties) = fields.ok_or_else(|| unknown_step(packager))?;
        let mut job = self.writer(Some(file), packager)?;
        let mut ptxas = None;
        if !job.is_cc1() {
            let is_input = |arg: &&OsString| self.0.iter().any(|other| other.value_of("-o") == Some(arg));
            let input = job.args.iter().find(is_input).map(OsString::as_os_str);
            let flags = job.args.iter().filter(|&arg| arg != "--output-file" && arg != file && Some(&**arg) != input);
            let flags: Vec<String> = flags.map(|flag| text(flag)).collect();
            // Without `-c` the image is already linked, and pieces could not refer to each other.
            if !job.has("--gpu-name") || !job.has("-c") {
                return Err(unknown_step(job));
            }
            ptxas::check_flags(&flags)?;
            ptxas = Some(Ptxas { program: locate(job)?, flags });
            job = self.writer(input, job)?;
        }
        let cc1 = Cc1::read(job, Side::Device)?;
        let mut libraries = cc1.values("-mlink-builtin-bitcode").map(PathBuf::from).peekable();
        let libdevice =
            libraries.next_if(|path| path.file_name().is_some_and(|name| text(name).starts_with("libdevice")));
        let runtime = libraries.next();
        if cc1.input != source || job.has("-disable-llvm-passes") || libraries.next().is_some() {
            return Err(unknown_step(job));
        }
        Ok(Device {
            frontend_flags: cc1.frontend_flags(),
            backend_flags: cc1.backend_flags(),
            libdevice,
            runtime,
            emits_bitcode: job.has("-emit-llvm-bc"),
            ptxas,
            image_extension: text(Path::new(file).extension().unwrap_or_default()),
            properties,
        })
    }
}
