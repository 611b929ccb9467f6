//! The last check of a link: every kernel, variable and constructor must be in each architecture's
//! final image.
//!
//! Linkers lose device code without a word, and the program then runs its host code or stops at its
//! first kernel.

use super::cause::Cause;
use super::inputs::Input;
use crate::blame::kernel_title;
use crate::console::{printable, show};
use crate::session::Session;
use bstr::ByteSlice;
use kfarm_compiler::CommandLine;
use kfarm_image::{Entry, Exports, Image, LinkedProgram, exports_for};
use kfarm_ir::{demangle, kernel_origin};
use kfarm_process::Runner;
use kfarm_target::Target;
use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::path::Path;
use tokio::process::Command;

/// How many entries are listed for each cause. A library that is lost whole may have thousands of
/// kernels.
pub(super) const MAX_LISTED: usize = 20;

pub(super) struct Guard<'a> {
    pub session: &'a Session<'a>,
    pub command: &'a CommandLine,
    /// A program in the folder of LLVM's tools.
    pub linker: &'a Path,
    pub inputs: &'a [Input],
    /// The stock driver also compiled sources, whose objects are gone.
    pub has_unseen_objects: bool,
}

/// Names an entry, as in "the kernel in 'f(int)' at line 3 (its symbol)".
pub fn describe_entry(entry: &Entry) -> String {
    let name = &entry.name;
    printable(&match kernel_origin(name) {
        Some((_, line)) if entry.is_kernel => {
            format!("{} at line {line} ({name})", kernel_title(name))
        }
        _ if entry.is_structor() && entry.is_kernel => {
            format!("the kernel for constructors or destructors ({name})")
        }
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
                show(format!(
                    "{name}: warning: kfarm cannot check that it has all its device code: {error}\n"
                ));
                return true;
            }
        };
        tracing::debug!(
            "the guard found {} kinds of missing device code in {name}",
            gaps.len()
        );
        let mut report = String::new();
        for ((cause, architecture), entries) in &gaps {
            let severity = if cause.is_warning() {
                "warning"
            } else {
                "error"
            };
            let place = match cause {
                Cause::NoDeviceLink => "there is no device image for".to_owned(),
                _ => format!("the {architecture} image lacks"),
            };
            for entry in entries.iter().take(MAX_LISTED) {
                report += &format!(
                    "{name}: {severity}: {place} {} [missing-device-code]\n",
                    describe_entry(entry)
                );
            }
            if entries.len() > MAX_LISTED {
                report += &format!("{name}: note: and {} more\n", entries.len() - MAX_LISTED);
            }
            report += &format!(
                "{name}: note: {}\n",
                printable(&cause.explanation(architecture))
            );
        }
        show(report);
        gaps.keys().all(|(cause, _)| cause.is_warning())
    }

    /// What is missing, by its cause and its architecture.
    async fn gaps(
        &self,
        output: &Path,
    ) -> Result<BTreeMap<(Cause, String), Vec<Entry>>, Box<dyn Error>> {
        let mut gaps: BTreeMap<_, Vec<Entry>> = BTreeMap::new();
        if !output.is_file() {
            return Ok(gaps);
        }
        let program = LinkedProgram::read(std::fs::File::open(output)?)?;
        if program.images.is_empty() && !program.entries.is_empty() {
            gaps.insert(
                (Cause::NoDeviceLink, String::new()),
                program.entries.clone(),
            );
        }
        let linked = self
            .inputs
            .iter()
            .filter(|input| is_linked(input, &program));
        let images: Vec<&Image> = linked.flat_map(|input| &input.images).collect();
        for (architecture, missing) in program.missing(&images)? {
            for (entry, cause) in self.causes(&architecture, missing).await? {
                gaps.entry((cause, architecture.clone()))
                    .or_default()
                    .push(entry);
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
            let unpacked = if input.is_bitcode {
                self.unpack(&input.file, architecture).await?
            } else {
                Vec::new()
            };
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
            let cause = if entry.is_structor() {
                Cause::LostStructor
            } else if self.has_unseen_objects {
                Cause::NeverMadeInSource
            } else {
                Cause::UnknownObject
            };
            causes.push((entry, cause));
        }
        Ok(causes)
    }

    /// `exports` are those of the input's own images for the architecture.
    fn cause_in(
        &self,
        input: &Input,
        exports: &[Exports],
        entry: &Entry,
        architecture: &str,
    ) -> Cause {
        let object = input.title(Path::new(""));
        if exports.is_empty() {
            let mut named = self.command.architectures().peekable();
            let is_wanted = named.peek().is_none()
                || named.any(|name| name == architecture || name == "native");
            let is_gpu = Target::of_architecture(architecture).is_some();
            return if is_wanted && is_gpu {
                Cause::NotCompiledFor(object)
            } else {
                Cause::UnwantedArchitecture(object)
            };
        }
        // A kernel that the host does not register is a missing one under a wrong name.
        let registered: BTreeSet<&str> = input
            .entries
            .iter()
            .map(|entry| entry.name.as_str())
            .collect();
        let has_stray_kernel = !input.is_bitcode
            && exports
                .iter()
                .flat_map(Exports::kernels)
                .any(|name| !registered.contains(name));
        if has_stray_kernel || exports.iter().any(|image| image.mentions(&entry.name)) {
            Cause::Dropped(object)
        } else {
            Cause::NeverMade(object)
        }
    }

    /// The images inside host bitcode, which only LLVM can take out.
    async fn unpack(
        &self,
        file: &Path,
        architecture: &str,
    ) -> Result<Vec<Vec<u8>>, Box<dyn Error>> {
        let folder = self.session.folder()?;
        // The packager has had the first of these names since LLVM 22.
        let packagers = ["llvm-offload-binary", "clang-offload-packager"]
            .map(|name| self.linker.with_file_name(name));
        let mut command = Command::new(
            packagers
                .iter()
                .find(|path| path.exists())
                .unwrap_or(&packagers[1]),
        );
        command
            .arg(std::path::absolute(file)?)
            .arg("--image=kind=openmp")
            .current_dir(folder.path());
        Runner::new(self.session.settings.limits)
            .capture("the offload packager", &mut command)
            .await?;
        let mut images = Vec::new();
        for entry in fs_err::read_dir(folder.path())? {
            let entry = entry?;
            // The packager names each file after its triple and its architecture.
            if entry
                .file_name()
                .to_string_lossy()
                .contains(&format!("-{architecture}"))
            {
                images.push(fs_err::read(entry.path())?);
            }
        }
        Ok(images)
    }
}

/// Whether the host link took the object. It takes a member of an archive only if it needs it.
fn is_linked(input: &Input, program: &LinkedProgram) -> bool {
    input.member.is_none()
        || !input.entries.is_empty()
            && input
                .entries
                .iter()
                .all(|entry| program.entries.binary_search(entry).is_ok())
}

/// Those of the entries that the input's host code registers.
fn registered_by(input: &Input, entries: &BTreeSet<Entry>) -> std::io::Result<Vec<Entry>> {
    if !input.is_bitcode {
        return Ok(input
            .entries
            .iter()
            .filter(|entry| entries.contains(entry))
            .cloned()
            .collect());
    }
    let bitcode = fs_err::read(&input.file)?;
    Ok(entries
        .iter()
        .filter(|entry| bitcode.contains_str(format!(".entry.{}", entry.name)))
        .cloned()
        .collect())
}
