//! A key may leave out the working folder, the base folder and the folder of the compiler. A result then serves
//! another such place only if no output can hold the old one.

use super::key::Key;
use super::made::{DEPFILE, Made, OBJECT, SPLIT_DEBUG};
use bstr::ByteSlice;
use kfarm_compiler::{Base, depfile, fortran};
use kfarm_inputs::{FileStamp, InputSnapshot, bytes_of, path_of};
use kfarm_process::Spool;
use prost::bytes::Bytes;
use std::io;
use std::path::{Path, PathBuf};

/// The real path of the working folder, and then the shell's if that differs. Compilers put the
/// shell's into debug info.
pub(crate) fn working_folders() -> io::Result<Vec<PathBuf>> {
    let real = std::env::current_dir()?;
    let spelled = std::env::var_os("PWD")
        .map(PathBuf::from)
        .filter(|spelled| {
            spelled.is_absolute()
                && *spelled != real
                && FileStamp::at(spelled) == FileStamp::at(&real)
        });
    Ok([real].into_iter().chain(spelled).collect())
}

fn text(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

/// Whether a search of the bytes would miss a path in them.
fn is_opaque(contents: &Spool) -> bool {
    match contents.open(|elf| Ok(kfarm_image::shows_its_text(elf))) {
        Ok(Ok(shows_text)) => !shows_text,
        _ => contents.may_have(|bytes| bytes.contains(&0)),
    }
}

fn may_name(made: &Made, paths: &[&[u8]]) -> bool {
    let names = |contents: &Spool| {
        contents.may_have(|bytes| paths.iter().any(|path| bytes.contains_str(path)))
    };
    let mut code = [OBJECT, SPLIT_DEBUG]
        .into_iter()
        .filter_map(|name| made.parts.get(name));
    let mut files = made.effects.written.iter();
    // kfarm's own images are not compressed, but may be bitcode.
    let hides = |code: &Spool| match made.report {
        Some(_) => code.may_have(|bytes| bytes.contains_str(b"BC\xC0\xDE")),
        None => is_opaque(code),
    };
    code.any(hides)
        || made.parts.values().any(names)
        || files.any(|file| {
            is_opaque(&file.contents) && !fortran::is_module(&file.path) || names(&file.contents)
        })
}

pub(crate) fn may_name_base(made: &Made, base: &Base) -> bool {
    made.paths().iter().any(|path| path.is_absolute()) || may_name(made, &base.spellings())
}

/// Whether a result is right in other folders than those in which it was made.
pub(crate) fn serves_elsewhere(made: &Made, places: &[Bytes]) -> bool {
    let mixes_paths = |place: &Bytes| made.snapshot.mixes_paths_in(path_of(place), &made.paths());
    !places.iter().any(mixes_paths)
        && !may_name(made, &Vec::from_iter(places.iter().map(|place| &place[..])))
}

/// Adds to a fresh result's snapshot the places that its key leaves out.
pub(super) fn note(key: &Key, made: &mut Made) -> io::Result<()> {
    if let Some(installation) = &key.installation {
        made.snapshot.set_installation(installation);
    }
    if key.serves_any_folder {
        let folders = working_folders()?;
        if !serves_elsewhere(made, &Vec::from_iter(folders.iter().map(bytes_of))) {
            tracing::debug!("other folders cannot share the result, since it may name this one");
            made.snapshot.pin_folder(&folders[0]);
        }
    }
    Ok(())
}

/// A compiler's way from the folder in which it made a result to the one in which it is now.
pub(super) struct Move<'a> {
    old: PathBuf,
    new: &'a Path,
}

impl<'a> Move<'a> {
    /// Returns `None` if the compiler is where it was. Otherwise the snapshot is now about the new folder.
    pub fn follow(key: &'a Key, snapshot: &mut InputSnapshot) -> Option<Self> {
        let new = key.installation.as_deref()?;
        let old = snapshot
            .installation()
            .filter(|old| *old != new)?
            .to_owned();
        snapshot.set_installation(new);
        Some(Self { old, new })
    }

    /// Gives a hit's depfiles the new folder. Returns `None` unless the compiler can have known either folder only by
    /// finding itself there, and has put it into no other output.
    pub fn apply(&self, key: &Key, hit: &mut Made) -> Option<()> {
        let both = [text(&self.old), text(self.new)];
        if both.iter().any(|path| key.identity.contains_str(path))
            || hit.snapshot.may_have_read(&both)
        {
            return None;
        }
        let [old, new] = both.map(|path| [b" ", path, b"/"].concat());
        let files = hit
            .effects
            .written
            .iter_mut()
            .map(|file| &mut file.contents);
        let depfiles = files.filter(|file| {
            file.read(0, 64 << 10)
                .is_ok_and(|start| depfile::is_depfile(&start))
        });
        for contents in depfiles.chain(hit.parts.get_mut(DEPFILE)) {
            // A path starts a word or a line.
            let text = [b" ", &contents.to_vec().ok()?.replace("\n", "\n ")[..]].concat();
            *contents = Spool::of(text.replace(&old, &new)[1..].replace("\n ", "\n"));
        }
        (!may_name(hit, &[&old[1..], &[both[0], b"\0"].concat()])).then_some(())
    }
}
