//! Remembers what the compiler's driver made of a command, so that a hit need not run even that.
//!
//! The driver reads its environment and probes the machine. So a memo serves one boot of one machine and one
//! environment, and is dropped at any change to what the driver may have looked at. That costs only a `-###`.

use crate::command_line::CommandLine;
use crate::executor::Executor;
use crate::merge;
use crate::outputs::Destination;
use crate::session::Session;
use kfarm_agent::facts::{self, Start, path_of};
use kfarm_cache::{Area, DiskCache};
use kfarm_proto::{Digest, DriverMemo, FileFact, Identity};
use kfarm_toolchain::depfile::DepfileRequest;
use kfarm_toolchain::{Listing, Unit};
use memchr::memmem;
use prost::Message;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The starts of variables that differ from one run to the next, and that no driver reads.
const PASSING: &str = "_ OLDPWD SHLVL MAKE MFLAGS NINJA_ KFARM_ TMPDIR TRACEPARENT TRACESTATE OTEL_ SSH_ XDG_SESSION \
    SLURM_ SLURMD_ PBS_ LSB_ CI_ GITHUB_ HYPERFINE_";

const SEARCH_PATHS: [&str; 4] = ["PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "COMPILER_PATH"];

/// Where the driver may find a new CUDA, GCC or library, and where builds of it commonly keep configuration files.
const PROBED: [&str; 7] =
    ["/usr/local", "/usr/local/cuda", "/usr/lib/cuda", "/opt/rh", "/etc/clang", "/etc/ld.so.cache", "/usr/lib/gcc"];

pub(crate) struct DriverCache<'a> {
    cache: &'a DiskCache,
    /// All that the driver is given.
    request: Vec<u8>,
    /// The spellings of the base directory.
    bases: Vec<&'a [u8]>,
}

fn bytes(path: &Path) -> prost::bytes::Bytes {
    path.as_os_str().as_bytes().to_vec().into()
}

fn stamp(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| facts::stamp(&file))
}

impl<'a> DriverCache<'a> {
    /// `None` if the command may read what kfarm cannot see.
    pub fn new(session: &'a Session<'a>, command: &CommandLine) -> Option<Self> {
        let settings = session.settings;
        let cache = session.cache.as_ref().filter(|_| settings.manifest)?;
        let mut variables: Vec<_> = std::env::vars_os().collect();
        let passing: Vec<&str> = PASSING.split(' ').collect();
        variables.retain(|(name, _)| !passing.iter().any(|start| name.as_bytes().starts_with(start.as_bytes())));
        variables.sort();
        let (boot, folder) = (std::fs::read("/proc/sys/kernel/random/boot_id").ok()?, std::env::current_dir().ok()?);
        let own = format!("{} {} {}", stamp(Path::new("/proc/self/exe")), settings.split, settings.repair);
        let listed = command.piped_with(&[]);
        let base = session.base.as_ref().map(|base| base.real.as_os_str()).unwrap_or_default();
        let texts = [listed.program.as_os_str(), folder.as_os_str(), base]
            .into_iter()
            .chain(listed.args.iter().map(|arg| &**arg));
        let texts = texts.chain(variables.iter().flat_map(|(name, value)| [&**name, value])).map(OsStr::as_bytes);
        let mut request = Vec::new();
        for part in [&boot, own.as_bytes()].into_iter().chain(texts).chain(command.response_files()?) {
            // No byte of a part can then be taken for the end of one, or for the base directory.
            request.extend(part.iter().flat_map(|&byte| (byte < 3).then_some(2).into_iter().chain([byte])).chain([0]));
        }
        let bases =
            session.base.iter().flat_map(|base| [&base.real, &base.spelled]).map(|path| path.as_os_str().as_bytes());
        Some(Self { cache, request, bases: bases.collect() })
    }

    /// The key that every copy of the project has.
    fn shared_key(&self) -> Digest {
        let without = |text: Vec<u8>, base: &&[u8]| {
            let (mut out, mut copied) = (Vec::new(), 0);
            for at in memmem::find_iter(&text, base) {
                out.extend(text[copied..at].iter().chain(&[1]));
                copied = at + base.len();
            }
            [&out, &text[copied..]].concat()
        };
        Digest::of(&self.bases.iter().fold(self.request.clone(), without))
    }

    async fn valid(&self, key: &Digest) -> Option<DriverMemo> {
        let memo: DriverMemo = self.cache.read_record(Area::Drivers, key).await?;
        memo.stamps.iter().all(|fact| stamp(path_of(&fact.path)) == fact.stamp).then_some(memo)
    }

    pub async fn find(&self) -> Option<(DriverMemo, Destination)> {
        let memo = match self.valid(&self.shared_key()).await {
            None if !self.bases.is_empty() => self.valid(&Digest::of(&self.request)).await?,
            found => found?,
        };
        let path = |bytes: &[u8]| Some(path_of(bytes).to_owned()).filter(|_| !bytes.is_empty());
        let targets = memo.depfile_targets.iter().map(|target| OsStr::from_bytes(target).to_owned()).collect();
        let to = Destination {
            object: path(&memo.object)?,
            split_debug: path(&memo.split_debug),
            depfile: path(&memo.depfile).map(|path| DepfileRequest { path, targets, phony: memo.depfile_is_phony }),
            lists_system_headers: memo.lists_system_headers,
            is_temporary: false,
        };
        Some((memo, to))
    }

    /// `start` is from before the driver ran.
    pub async fn keep(&self, run: &DriverRun<'_>, identity: &Identity, start: Start) -> Option<()> {
        let mut stamps = Vec::new();
        for path in run.watched()? {
            let found = path.metadata().ok();
            found.as_ref().is_none_or(|file| start.is_after(file)).then_some(())?;
            stamps.push(FileFact {
                inode: 0,
                path: bytes(&path),
                digest: None,
                stamp: found.map_or(0, |file| facts::stamp(&file)),
            });
        }
        let (to, identity) = (Destination::of(run.unit, false), identity.encode_to_vec());
        let depfile = to.depfile.as_ref();
        let memo = DriverMemo {
            stamps,
            diagnostics: run.listing.diagnostics.clone().into(),
            identity: Some(Digest::of(&identity)),
            source: bytes(&run.unit.source),
            object: bytes(&to.object),
            split_debug: to.split_debug.as_deref().map(bytes).unwrap_or_default(),
            depfile: depfile.map(|request| bytes(&request.path)).unwrap_or_default(),
            depfile_targets: depfile
                .iter()
                .flat_map(|request| &request.targets)
                .map(|target| bytes(target.as_ref()))
                .collect(),
            depfile_is_phony: depfile.is_some_and(|request| request.phony),
            lists_system_headers: to.lists_system_headers,
        };
        // Where the base directory is still to be seen, as in a macro, another copy needs another answer.
        let all = [identity, memo.encode_to_vec()].concat();
        let is_shared = self.bases.iter().all(|base| memmem::find(&all, base).is_none());
        let key = if is_shared { self.shared_key() } else { Digest::of(&self.request) };
        self.cache.write_record(Area::Drivers, &key, &memo).await.ok()
    }
}

pub(crate) struct DriverRun<'a> {
    pub program: &'a Path,
    pub listing: &'a Listing,
    pub unit: &'a Unit,
    pub executor: &'a Executor<'a>,
}

impl DriverRun<'_> {
    /// The paths at which a change could change the driver's jobs. `None` for a wrapper such as `mpicxx`, or a
    /// configuration file that includes others: those may read anything.
    fn watched(&self) -> Option<BTreeSet<PathBuf>> {
        let Self { listing, unit, .. } = self;
        let (driver, clang) = (which::which(self.program).ok()?, unit.clang.canonicalize().ok()?);
        let includes = |file: &PathBuf| {
            std::fs::read_to_string(file).ok().is_none_or(|text| text.contains('@') || text.contains("--config"))
        };
        if driver.canonicalize().ok()? != clang || listing.configurations.iter().any(includes) {
            return None;
        }
        let mut paths: BTreeSet<PathBuf> = self.executor.tool_files()?.into_iter().collect();
        let of_programs = [&driver, &clang].into_iter().chain(&listing.configurations);
        paths.extend(of_programs.flat_map(|file| [file.clone(), file.with_file_name("")]));
        paths.extend(
            SEARCH_PATHS
                .iter()
                .filter_map(std::env::var_os)
                .flat_map(|list| std::env::split_paths(&list).collect::<Vec<_>>()),
        );
        paths.extend(
            PROBED.iter().map(PathBuf::from).chain(std::env::home_dir().map(|home| home.join(".config/clang"))),
        );
        for device in &unit.devices {
            paths.extend([&device.libdevice, &device.runtime, &merge::nvlink(device)].into_iter().flatten().cloned());
        }
        for pair in unit
            .devices
            .iter()
            .map(|device| &device.frontend_flags)
            .chain([&unit.frontend_flags])
            .flat_map(|flags| flags.windows(2))
        {
            let (flag, path) = (pair[0].as_bytes(), Path::new(&pair[1]));
            if flag.starts_with(b"-internal-") {
                // A newer GCC appears as a folder beside the one that was chosen.
                let below_gcc =
                    |folder: &&Path| folder.components().rev().take(2).any(|part| part.as_os_str() == "gcc");
                paths
                    .extend(path.ancestors().filter(below_gcc).chain([path, &path.join("cuda.h")]).map(Path::to_owned));
            } else if flag == b"-include" || flag == b"-include-pch" {
                // The driver takes a precompiled header in the header's place.
                let stem = if flag == b"-include" { path.to_owned() } else { path.with_extension("") };
                paths.extend([".pch", ".gch"].map(|end| {
                    PathBuf::from(OsStr::from_bytes(&[stem.as_os_str().as_bytes(), end.as_bytes()].concat()))
                }));
            }
        }
        Some(paths)
    }
}
