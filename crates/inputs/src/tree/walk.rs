//! Follows a path through folders and links as the kernel does, in a tree that the caller
//! describes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Linux's limit.
const MAX_LINKS: usize = 40;

#[derive(Clone, Debug)]
pub(super) enum Node {
    Folder,
    Link(PathBuf),
    File,
    Missing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LastLink {
    Follow,
    Keep,
}

/// The last comes first. An empty name stays, since a slash at the end asks for a folder.
fn names(path: &Path) -> impl Iterator<Item = OsString> {
    let bytes = path.as_os_str().as_bytes();
    bytes
        .rsplit(|&byte| byte == b'/')
        .map(|name| OsStr::from_bytes(name).to_owned())
}

/// Where an absolute path leads. `look` is asked only about paths without links.
///
/// If the way is blocked, the result is a path just past the obstacle, on which the kernel fails as
/// it would on the whole.
pub(super) fn walk(path: &Path, last: LastLink, mut look: impl FnMut(&Path) -> Node) -> PathBuf {
    let mut reached = PathBuf::from("/");
    let mut ahead = Vec::from_iter(names(path));
    let mut links = 0;
    while let Some(name) = ahead.pop() {
        if name == ".." {
            reached.pop();
            continue;
        }
        if name.is_empty() || name == "." {
            continue;
        }
        reached.push(name);
        let follows = last == LastLink::Follow || !ahead.is_empty();
        match look(&reached) {
            Node::Folder => {}
            Node::Link(target) if follows && links < MAX_LINKS => {
                links += 1;
                reached.pop();
                if target.is_absolute() {
                    reached = "/".into();
                }
                ahead.extend(names(&target));
            }
            // Only a loop has so many links. A name that is too long fails too, and follows none.
            Node::Link(_) if follows => return reached.with_file_name("-".repeat(256)),
            _ if ahead.is_empty() => {}
            _ => return reached.join("-"),
        }
    }
    reached
}
