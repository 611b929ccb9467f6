//! The base folder. Paths in it are made relative, so that outputs are the same in every copy of a
//! project.

use bstr::ByteSlice;
use kfarm_telemetry::OrLog;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use tracing::debug;

/// A folder that holds the working folder.
#[derive(Clone, Debug)]
pub struct Base {
    /// The absolute path as the user spelled it.
    pub spelled: PathBuf,
    /// The absolute path without links.
    pub real: PathBuf,
    /// The path from the base to the working folder.
    pub inside: PathBuf,
}

impl Base {
    /// Returns `None` if the working folder is not in `folder`.
    pub fn new(folder: &Path) -> Option<Self> {
        let real = fs_err::canonicalize(folder).or_log("not using the base folder")?;
        let spelled = std::path::absolute(folder).or_log("not using the base folder")?;
        let spelled = spelled.components().collect();
        let working = std::env::current_dir().or_log("cannot find the working folder")?;
        let Ok(inside) = working.strip_prefix(&real) else {
            debug!(
                "not using the base folder {}, since the working folder is outside it",
                real.display()
            );
            return None;
        };
        Some(Self {
            spelled,
            inside: inside.to_owned(),
            real,
        })
    }

    /// The path from the working folder, for an absolute path in the base.
    pub fn relative(&self, path: &Path) -> Option<PathBuf> {
        let rest = path
            .strip_prefix(&self.spelled)
            .or_else(|_| path.strip_prefix(&self.real))
            .ok()?;
        let common = rest
            .components()
            .zip(self.inside.components())
            .take_while(|(a, b)| a == b)
            .count();
        let up = self
            .inside
            .components()
            .skip(common)
            .map(|_| Component::ParentDir);
        let relative: PathBuf = up.chain(rest.components().skip(common)).collect();

        // A compiler would take these starts for a flag, a response file or the sysroot.
        let needs_dot = relative
            .as_os_str()
            .as_bytes()
            .first()
            .is_none_or(|first| b"-@=".contains(first));
        if needs_dot {
            return Some(Path::new(".").join(relative).components().collect());
        }
        Some(relative)
    }

    /// The path from the working folder to the base.
    fn top(&self) -> PathBuf {
        let up: PathBuf = self
            .inside
            .components()
            .map(|_| Component::ParentDir)
            .collect();
        if up.as_os_str().is_empty() {
            ".".into()
        } else {
            up
        }
    }

    /// As `relative`, but only the base's own path is replaced, as in `../build/a.h` for `a.h`.
    pub(crate) fn through_top(&self, path: &Path) -> Option<PathBuf> {
        let bytes = path.as_os_str().as_bytes();
        let rest = self.spellings().into_iter().find_map(|base| {
            bytes
                .strip_prefix(base)
                .filter(|rest| matches!(rest, [] | [b'/', ..]))
        })?;
        Some(OsStr::from_bytes(&[self.top().as_os_str().as_bytes(), rest].concat()).into())
    }

    /// Whether a relative path could be taken for one that `through_top` gave.
    pub(crate) fn is_like_top(&self, path: &Path) -> bool {
        path.is_relative() && (self.inside.as_os_str().is_empty() || path.starts_with(".."))
    }

    pub fn spellings(&self) -> [&[u8]; 2] {
        [&self.real, &self.spelled].map(|path| {
            let bytes = path.as_os_str().as_bytes();
            bytes
                .strip_suffix(b"/")
                .filter(|rest| !rest.is_empty())
                .unwrap_or(bytes)
        })
    }

    /// Whether the base's path starts with this text, as a prefix map would compare them.
    pub(crate) fn starts_with_text(&self, start: &Path) -> bool {
        self.spellings()
            .iter()
            .any(|base| base.starts_with(start.as_os_str().as_bytes()))
    }

    pub fn is_named_in(&self, text: &[u8]) -> bool {
        self.spellings().iter().any(|base| text.contains_str(base))
    }
}
