//! What a compile saw of the file system, in a form that two machines can compare.
//!
//! Equal files are not enough: a header that only one machine has may shadow another, or answer `__has_include`.

use kfarm_proto::{Digest, Failure, Frontends};
use kfarm_toolchain::flags::{self, NamedPaths, Side};
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct Survey {
    pub digest: Digest,
    /// The latest change to any of the files, in nanoseconds since 1970.
    pub(super) last_change: i128,
    /// One of the files may make the assembler read another.
    pub(super) has_incbin: bool,
}

/// Checks the flags of every pass, and returns the paths that they name.
pub fn named_paths(job: &Frontends) -> Result<NamedPaths, Failure> {
    let mut paths = NamedPaths::default();
    for (number, pass) in job.passes.iter().enumerate() {
        let side = if number == 0 { Side::Host } else { Side::Device };
        flags::check_frontend(&pass.flags, side, &mut paths).map_err(Failure::invalid)?;
    }
    Ok(paths)
}

/// The headers that the text asks about by name.
fn asked_about(text: &[u8]) -> impl Iterator<Item = PathBuf> {
    memchr::memmem::find_iter(text, "__has_include").filter_map(|at| {
        let line = text[at..].split(|&byte| byte == b'\n').next()?;
        Some(str::from_utf8(line.split(|byte| b"<>\"".contains(byte)).nth(1)?).ok()?.into())
    })
}

impl Survey {
    /// `files` and `search_folders` are relative to `folder`.
    pub fn take(folder: &Path, search_folders: &[String], files: &[String]) -> Self {
        let mut folders: BTreeSet<&Path> = search_folders.iter().map(Path::new).collect();
        let (mut digests, mut names) = (Vec::new(), BTreeSet::new());
        let (mut last_change, mut has_incbin) = (0, false);
        let mut includers = BTreeSet::new();
        for file in files.iter().map(Path::new) {
            let path = folder.join(file);
            let Some(text) = path.is_file().then(|| std::fs::read(&path).ok()).flatten() else { continue };
            digests.extend([Digest::of(file.as_os_str().as_encoded_bytes()), Digest::of(&text)]);
            let changed =
                |found: std::fs::Metadata| i128::from(found.ctime()) * 1_000_000_000 + i128::from(found.ctime_nsec());
            last_change = last_change.max(path.metadata().map_or(i128::MAX, changed));
            has_incbin |= kfarm_ir::may_include_a_file(&text);
            names.extend(asked_about(&text));
            names.extend(folders.iter().filter_map(|searched| file.strip_prefix(searched).ok()).map(Path::to_owned));
            // A quoted include looks beside its includer first. The system's own do not rely on that.
            includers.extend(file.parent().filter(|_| !file.starts_with("/usr")));
        }
        folders.append(&mut includers);
        let candidates = folders.iter().flat_map(|searched| names.iter().map(move |name| searched.join(name)));
        let present = candidates.filter(|candidate| folder.join(candidate).is_file());
        digests.extend(present.map(|candidate| Digest::of(candidate.as_os_str().as_encoded_bytes())));
        Self { digest: Digest::of_all(&digests), last_change, has_incbin }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_differs_exactly_where_the_compile_could() {
        let survey_after = |file: &str| {
            let folder = tempfile::tempdir().unwrap();
            let files = [("src/a.c", "#if __has_include(<maybe.h>)\n"), ("late/b.h", ""), (file, "new")];
            for (name, text) in files {
                let path = folder.path().join(name);
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, text).unwrap();
            }
            Survey::take(folder.path(), &["early".into(), "late".into()], &["src/a.c".into(), "late/b.h".into()]).digest
        };
        assert_eq!(survey_after("early/unrelated.h"), survey_after("other"));
        for file in ["late/b.h", "early/b.h", "src/b.h", "late/maybe.h"] {
            assert_ne!(survey_after(file), survey_after("other"), "{file}");
        }
    }
}
