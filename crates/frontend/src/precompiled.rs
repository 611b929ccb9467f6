//! A header that is precompiled once for each pass.
//!
//! The file that the build knows holds a `PrecompiledRecord`, and pass N has its own file beside
//! that, with `.N` after the name. They only save time: a pass gets the header's text whenever
//! there is any doubt.

use kfarm_cache::DiskCache;
use kfarm_inputs::InputSnapshot;
use kfarm_proto::{Digest, PrecompiledRecord};
use kfarm_telemetry::OrLog;
use prost::Message;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use tracing::debug;

const MAGIC: &[u8] = b"kfarm's precompiled header, version 1\n";

/// These flags and their values name a source or its outputs, or decide how messages look.
const OF_ONE_SOURCE: &str = "-main-file-name -dumpdir -dwarf-debug-flags -record-command-line -split-dwarf-file \
    -stack-usage-file -object-file-name= -coverage-notes-file= -coverage-data-file= -ftime-trace= \
    -sys-header-deps -fcolor-diagnostics -fdiagnostics-color -fmessage-length=";

/// Clang reports these in device code only once it knows that the code is used, and a precompiled
/// header loses such reports.
const CHECKED_LATE: [&str; 9] = [
    "x86_fp80",
    "fp128",
    "@__cxa_",
    "landingpad",
    " asm ",
    "va_arg",
    "@llvm.va_start",
    "@llvm.stacksave",
    "thread_local",
];

#[derive(Clone, Debug)]
pub struct PrecompiledHeader {
    /// The file of each pass.
    pub(crate) files: Vec<PathBuf>,
    /// What the header's text was made of.
    pub(crate) snapshot: InputSnapshot,
}

/// All that must be equal where a header is precompiled and where it is used.
pub fn conditions(clang: &Digest, folder: &Path, passes: &[Vec<OsString>]) -> Digest {
    let mut parts = vec![
        clang.clone(),
        Digest::of(folder.as_os_str().as_encoded_bytes()),
    ];
    for flags in passes {
        parts.push(Digest::of(b"pass"));
        for flag in flags.chunk_by(|_, next| !next.as_encoded_bytes().starts_with(b"-")) {
            let name = flag[0].as_encoded_bytes();
            if !OF_ONE_SOURCE
                .split(' ')
                .any(|start| name.starts_with(start.as_bytes()))
            {
                parts.extend(flag.iter().map(|word| Digest::of(word.as_encoded_bytes())));
            }
        }
    }
    Digest::of_all(&parts)
}

pub(crate) fn file_of_pass(record: &Path, pass: usize) -> PathBuf {
    let mut name = record.as_os_str().to_owned();
    name.push(format!(".{pass}"));
    name.into()
}

pub(crate) fn encode(record: &PrecompiledRecord) -> Vec<u8> {
    [MAGIC, &record.encode_to_vec()].concat()
}

/// Whether a device module has something that the header's text might have given an error for.
pub(crate) fn may_have_lost_an_error(module: &str) -> bool {
    CHECKED_LATE
        .iter()
        .any(|sign| memchr::memmem::find(module.as_bytes(), sign.as_bytes()).is_some())
}

impl PrecompiledHeader {
    /// Returns `None` unless the files stand for the header's text as it is now.
    pub async fn open(
        path: &Path,
        conditions: &Digest,
        passes: usize,
        cache: Option<&DiskCache>,
    ) -> Option<Self> {
        const UNUSED: &str = "not using the precompiled header";
        let bytes = fs_err::read(path).or_log(UNUSED)?;
        let record = PrecompiledRecord::decode(bytes.strip_prefix(MAGIC)?).or_log(UNUSED)?;
        if record.conditions.as_ref() != Some(conditions) {
            debug!("{UNUSED}, since it was made with other flags or in another folder");
            return None;
        }
        let snapshot = InputSnapshot::from(record.facts?);
        if !snapshot.holds(Path::new("."), cache).await {
            debug!("{UNUSED}, since one of its files has changed");
            return None;
        }
        debug!("using the precompiled header {}", path.display());
        Some(Self {
            files: (0..passes).map(|pass| file_of_pass(path, pass)).collect(),
            snapshot,
        })
    }
}
