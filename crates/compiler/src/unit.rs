//! A translation unit: one source, with the tools and flags of each stage on its way to an object.

use crate::command_line::Precompiled;
use crate::depfile::DepfileRequest;
use crate::flags::{Meaning, Reader};
use kfarm_process::Invocation;
use kfarm_target::{BundleModel, Role, Target};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub struct Unit {
    pub clang: PathBuf,
    pub source: PathBuf,
    pub language: Language,
    pub outputs: Outputs,
    /// The object is bitcode, for host LTO.
    pub emits_bitcode: bool,
    /// The host frontend's flags, without an action, input, output or depfile.
    pub frontend_flags: Vec<OsString>,
    pub backend_flags: Vec<String>,
    /// The host backend's flags that name files, and so tie it to the working folder.
    pub in_place_flags: Vec<OsString>,
    /// The base folder, if paths in it were made relative.
    pub base: Option<PathBuf>,
    pub precompiled: Option<Precompiled>,
    /// One for each architecture, sorted. A file without offload code has none.
    pub devices: Vec<Device>,
    /// Only HIP and CUDA have one.
    pub bundler: Option<Bundler>,
}

#[derive(Debug)]
pub struct Bundler {
    /// The driver's job that makes `Finisher::BUNDLE` of the devices' files. Each of those has its device's number and a
    /// dash before its name.
    pub job: Invocation,
    pub place: BundlePlace,
}

/// Where the object has its bundle. The last two are for relocatable device code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BundlePlace {
    Section(&'static str),
    /// Where OpenMP has its offload package.
    Package,
    /// The bundler also reads the host's code, as `Finisher::HOST`, and its bundle is the object.
    AroundTheHost,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outputs {
    pub object: PathBuf,
    /// The `.dwo` file of `-gsplit-dwarf`.
    pub split_debug: Option<PathBuf>,
    pub depfile: Option<DepfileRequest>,
}

/// How a unit's device code is compiled for one architecture.
#[derive(Debug)]
pub struct Device {
    pub target: Target,
    /// The device frontend's flags, without an action, input, output or depfile.
    pub frontend_flags: Vec<OsString>,
    pub backend_flags: Vec<String>,
    /// The vendor's bitcode library, such as libdevice.
    pub math_library: Option<PathBuf>,
    /// The device runtime, unless the compile leaves its functions to the link.
    pub runtime: Option<PathBuf>,
    /// The image is bitcode, for device LTO.
    pub emits_bitcode: bool,
    /// Absent where the backend writes the image itself, and for bitcode.
    pub assembler: Option<Assembler>,
    /// The extension of the driver's image file, which tells the packager the image's kind.
    pub image_extension: String,
    /// How the offload package labels the image, as in `arch=sm_80`.
    pub properties: Vec<(String, String)>,
    pub finisher: Option<Finisher>,
}

/// How the code of a HIP or CUDA pass becomes an image that is ready to load.
#[derive(Debug)]
pub struct Finisher {
    /// The driver's job for the linker or the assembler. It reads `code_name` and writes `IMAGE`, both in `FOLDER`.
    pub job: Invocation,
    /// If there are any, that linker generates each piece's code, by LTO with these flags.
    pub lto_flags: Vec<String>,
}

impl Finisher {
    pub const FOLDER: &str = "<temporary>";
    pub const IMAGE: &str = "image.o";
    pub const BUNDLE: &str = "bundle";
    pub const HOST: &str = "host.o";

    pub fn code_name(target: Target) -> &'static str {
        if target.assembler.is_some() {
            "code.s"
        } else {
            "code.o"
        }
    }
}

#[derive(Debug)]
pub struct Assembler {
    pub role: Role,
    pub program: PathBuf,
    /// The flags without the input and the output.
    pub flags: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    Hip,
    Cuda,
}

impl Unit {
    /// Whether the host backend must run in the working folder, and so cannot be an action.
    pub fn compiles_in_place(&self) -> bool {
        self.emits_bitcode || self.outputs.split_debug.is_some() || !self.in_place_flags.is_empty()
    }

    pub fn bundle_place(&self) -> BundlePlace {
        self.bundler
            .as_ref()
            .map_or(BundlePlace::Package, |bundler| bundler.place)
    }

    /// Whether the compile writes more files than its outputs name, as under `-fstack-usage`.
    pub fn writes_reports(&self) -> bool {
        Reader::Cc1
            .read(&self.in_place_flags)
            .iter()
            .any(|flag| flag.is(Meaning::WritesFile))
    }

    /// Whether the passes' depfiles list system headers. They do when the user asked for no
    /// depfile, so that the cached result can serve a later `-MD`.
    pub fn lists_system_headers(&self) -> bool {
        self.outputs.depfile.is_none() || self.has_flag("-sys-header-deps")
    }

    /// Whether the host frontend gets this flag.
    pub fn has_flag(&self, flag: &str) -> bool {
        self.frontend_flags.iter().any(|word| word == flag)
    }

    /// The programs that the host's actions need.
    pub fn host_tools(&self) -> Vec<(Role, PathBuf)> {
        vec![(Role::CLANG, self.clang.clone())]
    }

    /// The programs that one device's actions need.
    pub fn device_tools(&self, device: &Device) -> Vec<(Role, PathBuf)> {
        let mut tools = self.host_tools();
        if let Some(assembler) = &device.assembler {
            tools.push((assembler.role.clone(), assembler.program.clone()));
        }
        let finisher = device
            .finisher
            .as_ref()
            .filter(|finisher| !finisher.lto_flags.is_empty());
        if let Some((finisher, linker)) = finisher.zip(device.target.lto_linker.as_ref()) {
            tools.push((
                linker.role.clone(),
                finisher.job.program.with_file_name(linker.role.name()),
            ));
        }
        tools
    }

    /// The programs that any of the unit's actions need.
    pub fn tools(&self) -> Vec<(Role, PathBuf)> {
        let of_devices = self
            .devices
            .iter()
            .flat_map(|device| self.device_tools(device));
        self.host_tools().into_iter().chain(of_devices).collect()
    }
}

impl Device {
    /// The architecture, as in `sm_80`. A CPU target may have none, and it is then empty.
    pub fn architecture(&self) -> &str {
        self.properties
            .iter()
            .find(|(key, _)| key == "arch")
            .map_or("", |(_, value)| value)
    }

    /// The bitcode libraries that the backend links in, in order.
    pub fn libraries(&self) -> Vec<(Role, &Path)> {
        let mut libraries = Vec::new();
        if let (Some(library), Some(path)) = (&self.target.math_library, &self.math_library) {
            libraries.push((library.role.clone(), path.as_path()));
        }
        if let Some(path) = &self.runtime {
            libraries.push((Role::RUNTIME, path));
        }
        libraries
    }

    /// The files beside the tools whose contents decide the device's images.
    pub fn files(&self) -> impl Iterator<Item = (Role, PathBuf)> {
        let libraries = self
            .libraries()
            .into_iter()
            .map(|(role, path)| (role, path.to_owned()));
        libraries.chain(self.partial_linker())
    }

    /// The program that can merge this device's images, if its toolkit has one.
    pub fn partial_linker(&self) -> Option<(Role, PathBuf)> {
        let linker = self.target.partial_linker?;
        let program = linker.beside(self.math_library.as_ref()?)?;
        if self.emits_bitcode || self.finisher.is_some() || !program.is_file() {
            return None;
        }
        Some((linker.role(), program))
    }
}

impl Language {
    /// The language as `-x` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::C => "c",
            Self::Cxx => "c++",
            Self::Hip => "hip",
            Self::Cuda => "cuda",
        }
    }

    pub fn bundle_model(self) -> Option<&'static BundleModel> {
        match self {
            Self::C | Self::Cxx => None,
            Self::Hip => Some(&BundleModel::HIP),
            Self::Cuda => Some(&BundleModel::CUDA),
        }
    }

    pub fn of_message(language: kfarm_proto::Language) -> Option<Self> {
        match language {
            kfarm_proto::Language::C => Some(Self::C),
            kfarm_proto::Language::Cxx => Some(Self::Cxx),
            kfarm_proto::Language::Hip => Some(Self::Hip),
            kfarm_proto::Language::Cuda => Some(Self::Cuda),
            kfarm_proto::Language::Unspecified => None,
        }
    }

    pub fn to_message(self) -> kfarm_proto::Language {
        match self {
            Self::C => kfarm_proto::Language::C,
            Self::Cxx => kfarm_proto::Language::Cxx,
            Self::Hip => kfarm_proto::Language::Hip,
            Self::Cuda => kfarm_proto::Language::Cuda,
        }
    }
}
