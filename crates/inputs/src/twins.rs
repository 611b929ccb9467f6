//! Tells which of many paths are one file. `#pragma once` and the list of include folders both go
//! by that.

use kfarm_proto::{Digest, FileFact};
use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

#[derive(Default)]
pub(crate) struct Twins {
    /// For each device and inode, the position of the first path that has it.
    first: HashMap<(u64, u64), usize>,
    /// The same for each contents and time of the files that GCC compares by those.
    first_copy: HashMap<(Option<Digest>, i64), usize>,
    pattern: Vec<u8>,
    count: usize,
}

impl Twins {
    pub fn add(&mut self, file: &Metadata) {
        self.count += 1;
        let first = *self
            .first
            .entry((file.dev(), file.ino()))
            .or_insert(self.count);
        self.note(first);
    }

    pub fn add_file(&mut self, fact: &FileFact, contents: Option<Digest>, file: &Metadata) {
        self.add(file);
        // GCC may take two files for one if they have equal contents and equal times.
        if fact.is_compared_by_time {
            let copy = (contents, file.mtime());
            let first = *self.first_copy.entry(copy).or_insert(self.count);
            self.note(first);
        }
    }

    fn note(&mut self, first: usize) {
        if first != self.count {
            self.pattern
                .extend(format!("{}={first} ", self.count).bytes());
        }
    }

    /// It is equal for two lists of paths if the same positions in them are one file.
    pub fn pattern(self) -> Vec<u8> {
        self.pattern
    }
}
