//! A header that is precompiled once for each pass.
//!
//! The file that the build knows is the host's, so that other tools such as clang-scan-deps can read it.
//! It ends in a `PrecompiledRecord`. Device pass N has its own file beside that, with `.N` after the name.
//! They only save time: all passes get the header's text whenever there is any doubt.

use kfarm_cache::DiskCache;
use kfarm_compiler::OWN_HEADER_END;
use kfarm_inputs::{FileStamp, InputSnapshot, file_digest};
use kfarm_proto::{Digest, PrecompiledRecord};
use kfarm_telemetry::OrLog;
use prost::Message;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use tracing::debug;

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
    /// Their state before they were checked.
    stamps: Vec<Option<FileStamp>>,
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
    if pass > 0 {
        name.push(format!(".{pass}"));
    }
    name.into()
}

/// Clang reads no further than the end of its own part, but wants a whole number of words.
pub(crate) fn encode(mut of_host: Vec<u8>, record: &PrecompiledRecord) -> Vec<u8> {
    let record = record.encode_to_vec();
    of_host.resize(
        of_host.len() + record.len().next_multiple_of(4) - record.len(),
        0,
    );
    of_host.extend(
        [
            &record[..],
            &(record.len() as u32).to_le_bytes(),
            OWN_HEADER_END,
        ]
        .concat(),
    );
    of_host
}

/// A file of version 1 has no such end, and so is not used.
fn read_record(path: &Path) -> io::Result<PrecompiledRecord> {
    let file = std::fs::File::open(path)?;
    let mut end = file.metadata()?.len();
    let mut read_back = |length: usize| {
        end = end
            .checked_sub(length as u64)
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut bytes = vec![0; length];
        file.read_exact_at(&mut bytes, end).map(|()| bytes)
    };
    if read_back(OWN_HEADER_END.len())? != OWN_HEADER_END {
        return Err(io::Error::other("it is of another version"));
    }
    let length = read_back(4)?
        .first_chunk()
        .copied()
        .map_or(0, u32::from_le_bytes);
    Ok(PrecompiledRecord::decode(&read_back(length as usize)?[..])?)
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
        let files: Vec<PathBuf> = (0..passes).map(|pass| file_of_pass(path, pass)).collect();
        let stamps = files.iter().map(|file| FileStamp::at(file)).collect();
        let record = read_record(path).or_log(UNUSED)?;
        if record.conditions.as_ref() != Some(conditions) {
            debug!("{UNUSED}, since it was made with other flags or in another folder");
            return None;
        }
        let snapshot = InputSnapshot::from(record.facts?);
        if !snapshot.holds(cache).await {
            debug!("{UNUSED}, since one of its files has changed");
            return None;
        }
        for (number, file) in files[1..].iter().enumerate() {
            let digest = file_digest(cache, file).await.or_log(UNUSED)?;
            if record.device_files.get(number) != Some(&digest) {
                debug!("{UNUSED}, since {} belongs to another", file.display());
                return None;
            }
        }
        debug!("using the precompiled header {}", path.display());
        Some(Self {
            files,
            stamps,
            snapshot,
        })
    }

    pub(crate) fn is_unchanged(&self) -> bool {
        self.files
            .iter()
            .map(|file| FileStamp::at(file))
            .eq(self.stamps.iter().copied())
    }
}
