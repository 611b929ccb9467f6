//! Guesses a source's offload table from its last compile, so that the device frontend can run
//! beside the host's.

use bstr::ByteSlice;
use kfarm_cache::{Area, DiskCache};
use kfarm_compiler::Unit;
use kfarm_ir::Inode;
use kfarm_proto::{Digest, LastTable};
use kfarm_telemetry::OrLog;
use std::os::unix::fs::MetadataExt;
use tracing::debug;

pub struct TableGuess<'a> {
    cache: &'a DiskCache,
    key: Digest,
    /// The source's inode and lines as they are now. Its table is not known yet.
    now: LastTable,
}

fn inode(table: &LastTable) -> Inode {
    Inode {
        device: table.device,
        number: table.inode,
    }
}

impl<'a> TableGuess<'a> {
    pub fn new(cache: &'a DiskCache, unit: &Unit) -> Option<Self> {
        let text = kfarm_inputs::text_of(&unit.source)?;
        let file = fs_err::metadata(&unit.source).or_log("cannot guess the offload table")?;
        let path = std::path::absolute(&unit.source).or_log("cannot guess the offload table")?;

        let numbered = (1..).zip(text.lines());
        let lines = numbered
            .filter(|(_, line)| line.contains_str("omp target"))
            .map(|(number, _)| number);
        Some(Self {
            cache,
            key: Digest::of(format!("{path:?} {:?}", unit.frontend_flags).as_bytes()),
            now: LastTable {
                table: String::new(),
                device: file.dev() as u32,
                inode: file.ino() as u32,
                lines: lines.collect(),
            },
        })
    }

    /// The last table, brought up to date: an editor that saves by rename changes the inode, and
    /// most edits move the kernels below them.
    pub async fn guess(&self) -> Option<String> {
        let last: LastTable = self.cache.read_record(Area::Tables, &self.key).await?;
        if last.lines.len() != self.now.lines.len() {
            debug!("not guessing the offload table, since the number of kernels changed");
            return None;
        }
        Some(kfarm_ir::moved_table(
            &last.table,
            inode(&last),
            inode(&self.now),
            |line| {
                last.lines
                    .binary_search(&line)
                    .map_or(line, |position| self.now.lines[position])
            },
        ))
    }

    /// Stores the real table for the next guess.
    pub async fn keep(self, table: &str) {
        let record = LastTable {
            table: table.to_owned(),
            ..self.now
        };
        self.cache
            .write_record(Area::Tables, &self.key, &record)
            .await
            .or_log("cannot keep the offload table");
    }
}
