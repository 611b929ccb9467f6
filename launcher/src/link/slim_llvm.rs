//! Spares GNU ld the symbols of LLVM's shared library, which are most of a small link's time.
//!
//! libomptarget needs that library, so ld reads its 50,000 symbols to check libomptarget against
//! them. It gets a copy without those of LLVM's own that libomptarget does not use. They matter only
//! to a link that has such a symbol itself, and that link is done again without the copy.

use super::job::LinkJob;
use bstr::{ByteSlice, Finder};
use kfarm_inputs::bytes_of;
use kfarm_process::joined;
use kfarm_target::OffloadModel;
use kfarm_telemetry::OrLog;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use tempfile::TempDir;

/// With an option that starts in one of these ways, ld does not read the library, or links to it,
/// or names it in a report, or leaves no symbols to check.
const OTHER_USES: &str = "-shared -static -fuse-ld --copy-dt-needed --add-needed -Map --Map --print-map --cref \
    --verbose --trace --strip-all -strip-all --retain-symbols-file --save-temps -save-temps \
    --allow-shlib-undefined";
const OTHER_SWITCHES: [&str; 5] = ["-s", "-r", "-t", "-M", "-v"];

const WITH_ALL_SYMBOLS: &str = "linking with all of LLVM's symbols";

pub(super) struct SlimLlvm {
    folder: TempDir,
    /// The folder of the real libraries.
    real: PathBuf,
}

fn is_llvms(symbol: &[u8]) -> bool {
    static NAMESPACE: LazyLock<Finder> = LazyLock::new(|| Finder::new("4llvm"));
    NAMESPACE.find(symbol).is_some() || symbol.starts_with(b"LLVM")
}

fn is_other_use(arg: &OsString) -> bool {
    OTHER_SWITCHES.iter().any(|switch| arg == switch)
        || kfarm_compiler::starts_with_any(arg, OTHER_USES)
}

impl SlimLlvm {
    /// Returns `None` if the link would gain nothing, or might notice.
    pub fn new(job: &LinkJob<'_>) -> Option<Self> {
        let linker = Path::new(job.wrapper.joined_value("--linker-path=")?)
            .canonicalize()
            .ok()?;
        let name = linker.file_name()?.to_str()?;
        let is_gnu = name == "ld" || name.ends_with("-ld") || name.ends_with("ld.bfd");
        if !is_gnu || job.wrapper.args.iter().any(is_other_use) {
            return None;
        }
        let runtime = job
            .arguments
            .files()
            .into_iter()
            .find(|file| file.ends_with(OffloadModel::OPENMP.host_runtime))?;
        let slim = Self {
            folder: job.session.folder().or_log(WITH_ALL_SYMBOLS)?,
            real: runtime
                .canonicalize()
                .or_log(WITH_ALL_SYMBOLS)?
                .parent()?
                .to_owned(),
        };
        slim.write_libraries(&runtime)
            .or_log(WITH_ALL_SYMBOLS)?
            .then_some(slim)
    }

    /// Returns whether there are any.
    fn write_libraries(&self, runtime: &Path) -> io::Result<bool> {
        let needs = kfarm_image::needs(File::open(runtime)?).map_err(io::Error::other)?;
        let used = BTreeSet::from_iter(needs.symbols.iter().map(Vec::as_slice));
        // Where LLVM is built as many libraries, they need each other's symbols.
        let llvms: Vec<&String> = needs
            .libraries
            .iter()
            .filter(|name| name.starts_with("libLLVM"))
            .collect();
        let [name] = llvms[..] else {
            return Ok(false);
        };
        let library = File::open(self.real.join(name))?;
        let slim =
            kfarm_image::interface(library, |symbol| !is_llvms(symbol) || used.contains(symbol));
        fs_err::write(
            self.folder.path().join(name),
            slim.map_err(io::Error::other)?,
        )?;
        Ok(true)
    }

    /// The option that makes ld find the copy first.
    pub fn option(&self) -> OsString {
        joined("-rpath-link=", self.folder.path())
    }

    /// Checks a link that succeeded with the copy, and puts the real library into its depfile.
    pub fn accepts(&self, job: &LinkJob<'_>) -> bool {
        self.check(job).or_log(WITH_ALL_SYMBOLS) == Some(true)
    }

    fn check(&self, job: &LinkJob<'_>) -> io::Result<bool> {
        let wrapper = &job.wrapper;
        if let Some(depfile) = wrapper
            .joined_value("--dependency-file=")
            .or(wrapper.value_of("--dependency-file"))
        {
            let text = fs_err::read(depfile)?;
            fs_err::write(
                depfile,
                text.replace(bytes_of(self.folder.path()), bytes_of(&self.real)),
            )?;
        }
        let program = File::open(job.arguments.output())?;
        Ok(kfarm_image::has_symbol(program, is_llvms).map_err(io::Error::other)? == Some(false))
    }
}
