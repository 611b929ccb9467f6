//! Keeps the files that watched tools wrote, and writes them again on a hit.

use crate::outputs;
use crate::self_check::Outputs;
use kfarm_cache::DiskCache;
use kfarm_inputs::{Effects, Written, bytes_of, path_of};
use kfarm_proto::{CommandResult, Digest, WrittenFile};
use std::io;
use std::os::unix::fs::PermissionsExt;

pub(crate) fn to_record(effects: &Effects) -> CommandResult {
    let files = effects.written.iter().map(|file| WrittenFile {
        path: bytes_of(&file.path),
        contents: Some(Digest::of(&file.contents)),
        is_executable: file.is_executable,
        follows_link: file.follows_link,
    });
    CommandResult {
        files: files.collect(),
        removed: effects.removed.iter().map(bytes_of).collect(),
        ..CommandResult::default()
    }
}

pub(crate) fn outputs(effects: &Effects) -> Outputs {
    let files = effects.written.iter();
    files
        .map(|file| (file.path.clone(), file.contents.clone()))
        .collect()
}

/// Stores the contents that `to_record` names.
pub(crate) async fn keep(cache: &DiskCache, effects: &Effects) -> io::Result<()> {
    for file in &effects.written {
        cache.keep_blob(file.contents.clone().into()).await?;
    }
    Ok(())
}

/// Returns `None` if the cache has lost one of the files.
pub(crate) async fn load(cache: &DiskCache, result: &CommandResult) -> Option<Effects> {
    let mut effects = Effects::default();
    for file in &result.files {
        effects.written.push(Written {
            path: path_of(&file.path).to_owned(),
            contents: cache.blob(file.contents.as_ref()).await?.into(),
            is_executable: file.is_executable,
            follows_link: file.follows_link,
        });
    }
    effects
        .removed
        .extend(result.removed.iter().map(|path| path_of(path).to_owned()));
    Some(effects)
}

pub(crate) fn apply(effects: &Effects) -> io::Result<()> {
    for path in &effects.removed {
        outputs::remove(path);
    }
    for file in &effects.written {
        // A Fortran module that keeps its time spares the files that use it a compile.
        if file.is_fortran_module()
            && kfarm_inputs::text_of(&file.path).as_ref() == Some(&file.contents)
        {
            continue;
        }
        if file.follows_link {
            outputs::write_through_link(&file.path, &file.contents)?;
        } else {
            outputs::write(&file.path, &file.contents)?;
        }
        if file.is_executable {
            let mode = fs_err::metadata(&file.path)?.permissions().mode();
            fs_err::set_permissions(
                &file.path,
                PermissionsExt::from_mode(mode | (mode & 0o444) >> 2),
            )?;
        }
    }
    Ok(())
}
