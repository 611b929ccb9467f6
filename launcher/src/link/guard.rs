//! The last check of a link: every kernel, variable and constructor must be in each architecture's final image.
//!
//! Linkers lose device code without a word, and the program then runs its host code or stops at its first kernel.

use super::inputs::Input;
use crate::blame::{kernel_title, printable};
use crate::command_line::CommandLine;
use crate::outputs::show;
use crate::session::Session;
use kfarm_image::{Entry, Exports, Image, LinkedProgram, exports_for};
use kfarm_ir::{demangle, kernel_origin};
use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::path::Path;
use tokio::process::Command;

/// For each cause. A library that is lost whole may have thousands of kernels.
const MAX_LISTED: usize = 20;

pub(super) struct Guard<'a> {
    pub session: &'a Session<'a>,
    pub command: &'a CommandLine,
    /// A program in the folder of LLVM's tools.
    pub linker: &'a Path,
    pub inputs: &'a [Input],
    /// The stock driver also compiled sources, whose objects are gone.
    pub has_unseen_objects: bool,
}

/// Why an image lacks something. A string is the object that registers it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    NoDeviceLink,
    Dropped(String),
    NotCompiledFor(String),
    UnknownObject,
    LostStructor,
    /// The link did not ask for this architecture, and other objects brought it in.
    UnwantedArchitecture(String),
    NeverMade(String),
    NeverMadeInSource,
}

impl Cause {
    /// Whether the stock compiler could not do better. The link then stands, as stock's does.
    fn is_warning(&self) -> bool {
        matches!(self, Self::UnwantedArchitecture(_) | Self::NeverMade(_) | Self::NeverMadeInSource)
    }

    fn explanation(&self, architecture: &str) -> String {
        const SAME_NAME: &str = "a function with a kernel needs the same name and line in the host and the device pass, \
            so look for a macro that differs between them";
        match self {
            Self::NoDeviceLink => "link with the offload flags of the compiles. If all device code is in archives, \
                also compile one other object with those flags, or put -Wl,--whole-archive before an archive"
                .to_owned(),
            Self::Dropped(object) => {
                format!("the link did not take it from {object}: compile that again, and link with its offload flags")
            }
            Self::NotCompiledFor(object) | Self::UnwantedArchitecture(object) => {
                format!("{object} was not compiled for {architecture}: give all compiles the same offload targets")
            }
            Self::UnknownObject => "no object that the device link reads has it. That link follows neither linker \
                scripts nor -Bstatic, so name the object or its archive by its path"
                .to_owned(),
            Self::LostStructor => "LLVM sometimes fails to make that kernel: compile and link all device code \
                through kfarm, which repairs it"
                .to_owned(),
            Self::NeverMade(object) => format!("the compiler never made it for {object}: {SAME_NAME}"),
            Self::NeverMadeInSource => format!("the compiler seems never to have made it: {SAME_NAME}"),
        }
    }
}

/// As "the kernel in 'f(int)' at line 3 (its symbol)".
pub(crate) fn describe(entry: &Entry) -> String {
    let name = &entry.name;
    printable(&match kernel_origin(name) {
        Some((_, line)) if entry.is_kernel => format!("{} at line {line} ({name})", kernel_title(name)),
        _ if entry.is_structor() && entry.is_kernel => format!("the kernel for constructors or destructors ({name})"),
        _ if entry.is_structor() => format!("a constructor or destructor ({name})"),
        _ if entry.is_kernel => format!("the kernel '{name}'"),
        _ => format!("the variable '{}'", demangle(name)),
    })
}

impl Guard<'_> {
    /// Reports what is missing, and returns whether the link may stand.
    pub async fn passes(&self, output: &Path) -> bool {
        let name = printable(&output.display().to_string());
        let gaps = match self.gaps(output).await {
            Ok(gaps) => gaps,
            Err(error) => {
                show(format!("{name}: warning: kfarm cannot check that it has all its device code: {error}\n"));
                return true;
            }
        };
        let mut report = String::new();
        for ((cause, architecture), entries) in &gaps {
            let severity = if cause.is_warning() { "warning" } else { "error" };
            let place = match cause {
                Cause::NoDeviceLink => "there is no device image for".to_owned(),
                _ => format!("the {architecture} image lacks"),
            };
            for entry in entries.iter().take(MAX_LISTED) {
                report += &format!("{name}: {severity}: {place} {} [missing-device-code]\n", describe(entry));
            }
            if entries.len() > MAX_LISTED {
                report += &format!("{name}: note: and {} more\n", entries.len() - MAX_LISTED);
            }
            report += &format!("{name}: note: {}\n", printable(&cause.explanation(architecture)));
        }
        show(report);
        gaps.keys().all(|(cause, _)| cause.is_warning())
    }

    /// What is missing, by its cause and its architecture.
    async fn gaps(&self, output: &Path) -> Result<BTreeMap<(Cause, String), Vec<Entry>>, Box<dyn Error>> {
        let mut gaps: BTreeMap<_, Vec<Entry>> = BTreeMap::new();
        if !output.is_file() {
            return Ok(gaps);
        }
        let program = LinkedProgram::read(std::fs::File::open(output)?)?;
        if program.images.is_empty() && !program.entries.is_empty() {
            gaps.insert((Cause::NoDeviceLink, String::new()), program.entries.clone());
        }
        let linked = self.inputs.iter().filter(|input| is_linked(input, &program));
        let images: Vec<&Image> = linked.flat_map(|input| &input.images).collect();
        for (architecture, missing) in program.missing(&images)? {
            for (entry, cause) in self.causes(&architecture, missing).await? {
                gaps.entry((cause, architecture.clone())).or_default().push(entry);
            }
        }
        Ok(gaps)
    }

    async fn causes(
        &self,
        architecture: &str,
        mut missing: BTreeSet<Entry>,
    ) -> Result<Vec<(Entry, Cause)>, Box<dyn Error>> {
        let mut causes = Vec::new();
        let mut seen_bitcode = BTreeSet::new();
        for input in self.inputs {
            if missing.is_empty() || input.is_bitcode && !seen_bitcode.insert(&input.file) {
                continue;
            }
            let own = registered_by(input, &missing)?;
            if own.is_empty() {
                continue;
            }
            let unpacked = if input.is_bitcode { self.unpack(&input.file, architecture).await? } else { Vec::new() };
            let mut exports = exports_for(architecture, &input.images)?;
            for image in &unpacked {
                exports.push(Exports::of(image)?);
            }
            for entry in own {
                missing.remove(&entry);
                let cause = self.cause_in(input, &exports, &entry, architecture);
                causes.push((entry, cause));
            }
        }
        for entry in missing {
            let cause = match entry.is_structor() {
                true => Cause::LostStructor,
                false if self.has_unseen_objects => Cause::NeverMadeInSource,
                false => Cause::UnknownObject,
            };
            causes.push((entry, cause));
        }
        Ok(causes)
    }

    /// `exports` are those of the input's own images for the architecture.
    fn cause_in(&self, input: &Input, exports: &[Exports], entry: &Entry, architecture: &str) -> Cause {
        let object = input.title(Path::new(""));
        if exports.is_empty() {
            let mut named = self.command.architectures().peekable();
            let is_wanted = named.peek().is_none() || named.any(|name| name == architecture || name == "native");
            let is_gpu = architecture.starts_with("sm_") || architecture.starts_with("gfx");
            return if is_wanted && is_gpu {
                Cause::NotCompiledFor(object)
            } else {
                Cause::UnwantedArchitecture(object)
            };
        }
        // A kernel that the host does not register is a missing one under a wrong name.
        let registered: BTreeSet<&str> = input.entries.iter().map(|entry| entry.name.as_str()).collect();
        let has_stray_kernel =
            !input.is_bitcode && exports.iter().flat_map(Exports::kernels).any(|name| !registered.contains(name));
        if has_stray_kernel || exports.iter().any(|image| image.mentions(&entry.name)) {
            Cause::Dropped(object)
        } else {
            Cause::NeverMade(object)
        }
    }

    /// The images inside host bitcode, which only LLVM can take out.
    async fn unpack(&self, file: &Path, architecture: &str) -> Result<Vec<Vec<u8>>, Box<dyn Error>> {
        let folder = kfarm_agent::scratch_folder()?;
        let mut command = Command::new(self.linker.with_file_name("clang-offload-packager"));
        command.arg(std::path::absolute(file)?).arg("--image=kind=openmp").current_dir(folder.path());
        self.session.settings.limits.run(&mut command).await?;
        let mut images = Vec::new();
        for entry in std::fs::read_dir(folder.path())? {
            let entry = entry?;
            // The packager names each file after its triple and its architecture.
            if entry.file_name().to_string_lossy().contains(&format!("-{architecture}")) {
                images.push(std::fs::read(entry.path())?);
            }
        }
        Ok(images)
    }
}

/// Whether the host link took the object. It takes a member of an archive only if it needs it.
fn is_linked(input: &Input, program: &LinkedProgram) -> bool {
    input.member.is_none()
        || !input.entries.is_empty() && input.entries.iter().all(|entry| program.entries.binary_search(entry).is_ok())
}

/// Those of the entries that the input's host code registers.
fn registered_by(input: &Input, entries: &BTreeSet<Entry>) -> std::io::Result<Vec<Entry>> {
    if !input.is_bitcode {
        return Ok(input.entries.iter().filter(|entry| entries.contains(entry)).cloned().collect());
    }
    let bitcode = std::fs::read(&input.file)?;
    let is_named =
        |entry: &&Entry| memchr::memmem::find(&bitcode, format!(".entry.{}", entry.name).as_bytes()).is_some();
    Ok(entries.iter().filter(is_named).cloned().collect())
}
