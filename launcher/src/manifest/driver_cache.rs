//! Remembers what the compiler's driver made of a command, so that a hit need not run even the
//! driver.
//!
//! The driver probes the machine. So an entry serves one boot of one machine, and is dropped at any change
//! to a file or a variable that the driver looked at. That costs only a `-###`.

use crate::executor::Executor;
use crate::outputs::Destination;
use crate::session::Session;
use bstr::ByteSlice;
use kfarm_cache::{Area, DiskCache};
use kfarm_compiler::depfile::DepfileRequest;
use kfarm_compiler::{Base, CommandLine, Compiler, OutputFile, Outputs, Plan, Unit};
use kfarm_inputs::{FileStamp, InputSnapshot, Start, bytes_of, machine, path_of};
use kfarm_process::Invocation;
use kfarm_proto::{Digest, DriverJob, DriverMemo, FileFact, Identity};
use kfarm_telemetry::OrLog;
use prost::Message;
use prost::bytes::Bytes;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use tracing::debug;

const LOADER_CACHE: &str = "/etc/ld.so.cache";

// The bytes with a meaning in a request. `ESCAPE` goes before each of them that is the user's own.
const END_OF_PART: u8 = 0;
const BASE_FOLDER: u8 = 1;
const ESCAPE: u8 = 2;

const NOT_CACHED: &str = "not caching the plan";

pub(crate) struct DriverCache<'a> {
    cache: &'a DiskCache,
    /// All that the driver is given.
    request: Vec<u8>,
    /// The spellings of the base folder.
    bases: Vec<&'a [u8]>,
}

/// The driver cache, from just before the driver runs.
pub(crate) struct PlanKeeper<'a> {
    drivers: DriverCache<'a>,
    start: Start,
    /// What the driver looked at. It is absent until the driver has run, and if that was not
    /// watched.
    inputs: Option<InputSnapshot>,
}

/// As much of a plan as a hit needs.
pub(crate) struct CachedPlan {
    pub identity: Digest,
    pub destination: Destination,
    /// The driver's own warnings.
    pub diagnostics: Bytes,
}

/// As much of a plan as a miss needs.
pub(crate) struct KnownJobs {
    pub jobs: Vec<Invocation>,
    pub diagnostics: Vec<u8>,
    pub inputs: InputSnapshot,
}

impl<'a> DriverCache<'a> {
    /// Returns `None` if there is no manifest to use, or the command may read what kfarm cannot
    /// see.
    pub fn new(
        session: &'a Session<'a>,
        compiler: Compiler,
        command: &'a CommandLine,
    ) -> Option<Self> {
        let cache = session.manifest_cache().filter(|_| compiler.has_driver())?;
        let bases = session.base.iter().flat_map(Base::spellings).collect();
        Some(Self {
            cache,
            request: request(session, command)?,
            bases,
        })
    }

    /// The key that every copy of the project has.
    fn shared_key(&self) -> Digest {
        let mut request = self.request.clone();
        for base in &self.bases {
            request = request.replace(base, [BASE_FOLDER]);
        }
        Digest::of(&request)
    }

    fn key_of_jobs(&self) -> Digest {
        Digest::of_all([&Digest::of(&self.request), &Digest::of(b"jobs")])
    }

    async fn read_if_valid(&self, key: &Digest) -> Option<(DriverMemo, InputSnapshot)> {
        let mut memo: DriverMemo = self.cache.read_record(Area::Drivers, key).await?;
        if let Some(changed) = memo
            .stamps
            .iter()
            .find(|fact| stamp(path_of(&fact.path)) != fact.stamp)
        {
            debug!(
                "the cached plan does not count, since {} changed",
                path_of(&changed.path).display()
            );
            return None;
        }
        let inputs = InputSnapshot::from(memo.facts.take()?);
        if !inputs.holds(Path::new("."), Some(self.cache)).await {
            return None;
        }
        Some((memo, inputs))
    }

    pub async fn find(&self) -> Option<CachedPlan> {
        let mut memo = self.read_if_valid(&self.shared_key()).await;
        if memo.is_none() && !self.bases.is_empty() {
            memo = self.read_if_valid(&Digest::of(&self.request)).await;
        }
        let Some((memo, _)) = memo else {
            debug!("no plan is cached for this command and this environment");
            return None;
        };
        debug!("using the cached plan");
        from_record(memo)
    }

    /// Call this before the driver runs, since a file that changes later must keep its plan out of
    /// the cache.
    pub fn before_planning(self) -> PlanKeeper<'a> {
        PlanKeeper {
            drivers: self,
            start: Start::now(".".as_ref()),
            inputs: None,
        }
    }
}

impl PlanKeeper<'_> {
    pub fn with_inputs(self, inputs: Option<InputSnapshot>) -> Self {
        Self { inputs, ..self }
    }

    /// The jobs of the very same command, which spare a miss its run of the driver.
    pub async fn known_jobs(&self) -> Option<KnownJobs> {
        let (memo, inputs) = self
            .drivers
            .read_if_valid(&self.drivers.key_of_jobs())
            .await?;
        debug!("using the cached jobs");
        let jobs = memo.jobs.iter().map(|job| Invocation {
            program: path_of(&job.program).into(),
            args: job.args.iter().map(|arg| path_of(arg).into()).collect(),
        });
        Some(KnownJobs {
            jobs: jobs.collect(),
            diagnostics: memo.diagnostics.into(),
            inputs,
        })
    }

    /// Keeps a plan that compiles one source and does nothing else.
    pub async fn keep(&self, executor: &Executor<'_>, plan: &Plan, identity: &Identity) {
        let ([unit], None, false) = (plan.units(), plan.link(), plan.saves_temps) else {
            debug!("{NOT_CACHED}, since the command does more than compile one source");
            return;
        };
        let Some(inputs) = self.repeatable_inputs() else {
            return;
        };
        let Some(stamps) = self.stamps(executor, unit) else {
            return;
        };
        let identity = identity.encode_to_vec();
        let mut memo = DriverMemo {
            stamps,
            diagnostics: plan.diagnostics.clone().into(),
            identity: Some(Digest::of(&identity)),
            ..to_record(unit)
        };
        // Where the base folder is still to be seen, as in a macro, another copy needs another
        // answer.
        let all = [identity, memo.encode_to_vec()].concat();
        let is_shared = !self.drivers.bases.iter().any(|base| all.contains_str(base));
        let key = if is_shared {
            self.drivers.shared_key()
        } else {
            Digest::of(&self.drivers.request)
        };
        memo.facts = Some(inputs.as_message().clone());
        self.write(&key, &memo).await;
        self.write_jobs(plan, memo).await;
    }

    /// Keeps a plan that only links.
    pub async fn keep_link(&self, plan: &Plan) {
        if plan.saves_temps {
            return debug!("{NOT_CACHED}, since the command saves its temporary files");
        }
        if let Some(inputs) = self.repeatable_inputs() {
            let memo = DriverMemo {
                diagnostics: plan.diagnostics.clone().into(),
                facts: Some(inputs.as_message().clone()),
                ..DriverMemo::default()
            };
            self.write_jobs(plan, memo).await;
        }
    }

    fn repeatable_inputs(&self) -> Option<&InputSnapshot> {
        let Some(inputs) = &self.inputs else {
            debug!("{NOT_CACHED}, since the driver was not watched");
            return None;
        };
        if let Some(reason) = inputs.why_unrepeatable() {
            debug!("{NOT_CACHED}, since {}", reason.message);
            return None;
        }
        Some(inputs)
    }

    async fn write_jobs(&self, plan: &Plan, mut memo: DriverMemo) {
        memo.jobs.extend(plan.jobs.iter().map(|job| DriverJob {
            program: bytes_of(&job.program),
            args: job.args.iter().map(bytes_of).collect(),
        }));
        self.write(&self.drivers.key_of_jobs(), &memo).await;
    }

    async fn write(&self, key: &Digest, memo: &DriverMemo) {
        self.drivers
            .cache
            .write_record(Area::Drivers, key, memo)
            .await
            .or_log(NOT_CACHED);
    }

    /// The state of each file whose contents are part of the unit's identity.
    fn stamps(&self, executor: &Executor<'_>, unit: &Unit) -> Option<Vec<FileFact>> {
        let Some(mut paths) = executor.tool_files() else {
            debug!("{NOT_CACHED}, since one of its tools is a script");
            return None;
        };
        paths.push(LOADER_CACHE.into());
        for device in &unit.devices {
            paths.extend(
                device
                    .libraries()
                    .into_iter()
                    .map(|(_, path)| path.to_owned()),
            );
            paths.extend(device.partial_linker().map(|(_, program)| program));
        }
        let mut stamps = Vec::new();
        for path in paths {
            let mut fact = FileFact {
                path: bytes_of(&path),
                ..FileFact::default()
            };
            if let Ok(file) = path.metadata() {
                if !self.start.is_after(&file) {
                    debug!(
                        "{NOT_CACHED}, since {} has only just changed",
                        path.display()
                    );
                    return None;
                }
                fact.stamp = FileStamp::of(&file).hash();
            }
            stamps.push(fact);
        }
        Some(stamps)
    }
}

fn stamp(path: &Path) -> u64 {
    FileStamp::at(path).map_or(0, FileStamp::hash)
}

fn request(session: &Session<'_>, command: &CommandLine) -> Option<Vec<u8>> {
    let Some(response_files) = command.response_files() else {
        debug!("{NOT_CACHED}, since a response file cannot be read whole");
        return None;
    };
    let settings = session.settings;
    let boot = kfarm_inputs::boot()?.to_le_bytes();
    let shells_folder = std::env::var_os("PWD").unwrap_or_default();
    let folder = std::env::current_dir().or_log(NOT_CACHED)?;
    let own = format!(
        "{} {} {} {:?}",
        stamp(Path::new("/proc/self/exe")),
        settings.split,
        settings.repair,
        command.precompiled
    );
    let base = session
        .base
        .as_ref()
        .map_or(OsStr::new(""), |base| base.real.as_os_str());
    let listed = command.piped_with(&[]);

    let mut request = Vec::new();
    add_part(&mut request, &boot);
    for text in [
        own.as_ref(),
        listed.program.as_os_str(),
        folder.as_os_str(),
        &shells_folder,
        base,
    ] {
        add_part(&mut request, text.as_bytes());
    }
    for arg in &listed.args {
        add_part(&mut request, arg.as_bytes());
    }
    let variables = [machine::OF_THE_C_LIBRARY, "LD_LIBRARY_PATH"].map(machine::variables);
    for (name, value) in variables.concat() {
        add_part(&mut request, name.as_bytes());
        add_part(&mut request, value.as_bytes());
    }
    for contents in response_files {
        add_part(&mut request, contents);
    }
    Some(request)
}

fn add_part(request: &mut Vec<u8>, part: &[u8]) {
    for &byte in part {
        if byte <= ESCAPE {
            request.push(ESCAPE);
        }
        request.push(byte);
    }
    request.push(END_OF_PART);
}

fn to_record(unit: &Unit) -> DriverMemo {
    let mut memo = DriverMemo {
        source: bytes_of(&unit.source),
        lists_system_headers: unit.lists_system_headers(),
        is_relocated: unit.base.is_some(),
        ..DriverMemo::default()
    };
    for file in unit.outputs.files() {
        match file {
            OutputFile::Object(path) => memo.object = bytes_of(path),
            OutputFile::SplitDebug(path) => memo.split_debug = bytes_of(path),
            OutputFile::Depfile(request) => {
                memo.depfile = bytes_of(&request.path);
                memo.depfile_targets = request.targets.iter().map(bytes_of).collect();
                memo.depfile_is_phony = request.phony;
            }
        }
    }
    memo
}

fn from_record(memo: DriverMemo) -> Option<CachedPlan> {
    if memo.object.is_empty() {
        return None;
    }
    let mut others = Vec::new();
    if !memo.depfile.is_empty() {
        others.push(OutputFile::Depfile(DepfileRequest {
            path: path_of(&memo.depfile).into(),
            targets: memo
                .depfile_targets
                .iter()
                .map(|target| path_of(target).into())
                .collect(),
            phony: memo.depfile_is_phony,
        }));
    }
    if !memo.split_debug.is_empty() {
        others.push(OutputFile::SplitDebug(path_of(&memo.split_debug).into()));
    }
    Some(CachedPlan {
        identity: memo.identity?,
        destination: Destination {
            source: path_of(&memo.source).into(),
            is_relocated: memo.is_relocated,
            outputs: Outputs::new(path_of(&memo.object).into(), others),
            lists_system_headers: memo.lists_system_headers,
            is_temporary: false,
        },
        diagnostics: memo.diagnostics,
    })
}
