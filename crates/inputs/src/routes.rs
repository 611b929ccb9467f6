//! Tells whether a path may have led elsewhere while the tools ran.
//!
//! The watcher looks at a path just before a tool does, and again at the end. A link or a folder on the
//! way could be swapped in between, and be put back. That leaves it with a new change time.

use crate::start::Start;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

pub(crate) struct Routes {
    start: Start,
    known: HashMap<OsString, bool>,
}

impl Routes {
    pub fn new(start: Start) -> Self {
        Self {
            start,
            known: HashMap::new(),
        }
    }

    pub fn has_changed(&mut self, path: &Path) -> bool {
        let Some(folder) = path.parent().filter(|_| !path.as_os_str().is_empty()) else {
            return false;
        };
        if let Some(&known) = self.known.get(path.as_os_str()) {
            return known;
        }
        // This ends a loop of links.
        self.known.insert(path.into(), false);
        let has_changed = self.has_changed(folder)
            || match path.symlink_metadata() {
                Ok(link) if link.is_symlink() => {
                    let target = path.read_link().unwrap_or_default();
                    self.start.is_before(&link) || self.has_changed(&folder.join(target))
                }
                Ok(found) => found.is_dir() && self.start.is_before_move_of(&found),
                Err(_) => false,
            };
        self.known.insert(path.into(), has_changed);
        has_changed
    }
}
