//! Precompiled includes as a source's passes use them. They only save time: all passes read the text in any doubt.

use crate::leading::Prefix;
use bstr::ByteSlice;
use kfarm_inputs::{FileStamp, InputSnapshot};

use kfarm_proto::Digest;
use kfarm_target::OffloadModel;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Where a message says that a precompiled header was included from.
const OF_A_FLAG: &str = "<built-in>";

/// These flags and their values name a source or its outputs, or give the width of its messages.
const OF_ONE_SOURCE: &str = "-main-file-name -dumpdir -dwarf-debug-flags -record-command-line -split-dwarf-file \
    -stack-usage-file -object-file-name= -coverage-notes-file= -coverage-data-file= -ftime-trace= \
    -fmessage-length= -cuid=";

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

/// The headers of HIP and CUDA define these for every source.
const ALWAYS_THERE: [&str; 2] = ["@__cxa_pure_virtual", "@__cxa_deleted_virtual"];

#[derive(Clone, Debug)]
pub struct PrecompiledHeader {
    pub prefix: Prefix,

    /// The file of each pass.
    pub files: Vec<PathBuf>,
    /// What the text was made of.
    pub snapshot: InputSnapshot,
    /// The paths that the host's headers may have.
    pub included: Vec<PathBuf>,
    /// The build has not asked for the header, so the modules and the messages must be those of the text.
    pub must_not_show: bool,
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

/// Whether a device module has something that the header's text might have given an error for.
pub(crate) fn may_have_lost_an_error(module: &str) -> bool {
    let is_harmless = |at: usize| {
        ALWAYS_THERE
            .iter()
            .any(|name| module[at..].starts_with(name))
    };
    CHECKED_LATE
        .iter()
        .any(|sign| !memchr::memmem::find_iter(module.as_bytes(), sign).all(is_harmless))
}

/// Clang numbers the unnamed types outside functions as it first needs their names, which is later with a precompiled header.
fn has_numbered_type(module: &str) -> bool {
    let mut names = kfarm_ir::global_names(module).filter(|name| name.contains("$_"));
    names.any(|name| {
        let name = name.trim_matches('"');
        let plain = match kfarm_ir::kernel_origin(name) {
            Some((function, _)) => function,
            // It is named after a kernel, which is there too.
            None if name.contains(OffloadModel::OPENMP.kernel_prefix) => return false,
            None => kfarm_ir::demangle(name),
        };
        let is_local = |at| {
            [")::", " const::", "main::"]
                .iter()
                .any(|end| plain[..at].ends_with(end))
        };
        plain.match_indices("$_").any(|(at, _)| !is_local(at))
    })
}

impl PrecompiledHeader {
    /// Whether the includes mean the same without the guards of the files in which they stand.
    pub fn ignores_guards(&self, passes: &[Vec<OsString>]) -> bool {
        let Prefix { open, guards, .. } = &self.prefix;
        let open = Vec::from_iter(open.iter().filter_map(|path| FileStamp::at(path)));
        let names_guard = |text: &[u8]| guards.iter().any(|guard| text.contains_str(guard));
        let sees_them = |path: &Path| {
            FileStamp::at(path).is_some_and(|file| open.contains(&file))
                || !guards.is_empty()
                    && kfarm_inputs::text_of(path).is_some_and(|text| names_guard(&text))
        };
        !self.snapshot.files().any(sees_them)
            && !passes
                .iter()
                .flatten()
                .any(|flag| names_guard(flag.as_encoded_bytes()))
    }

    /// Whether a pass that has read these files may have given something else than it would on the text.
    pub(crate) fn may_show(&self, module: &str, diagnostics: &[u8], included: &[PathBuf]) -> bool {
        let here = |path: &PathBuf| Path::new(".").join(path);
        let was_read = |header| included.iter().any(|path| here(path) == here(header));
        self.must_not_show
            && (diagnostics.contains_str(OF_A_FLAG)
                || has_numbered_type(module)
                || !self.prefix.open.iter().skip(1).all(was_read))
    }
}
