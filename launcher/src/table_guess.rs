//! Guesses a source's offload table from its last compile, so that the device frontend can run beside the host's.

use kfarm_agent::facts;
use kfarm_cache::{Area, DiskCache};
use kfarm_ir::Inode;
use kfarm_proto::{Digest, LastTable};
use kfarm_toolchain::Unit;
use memchr::memmem;
use std::os::unix::fs::MetadataExt;

pub(crate) struct TableGuess<'a> {
    cache: &'a DiskCache,
    key: Digest,
    /// Without a table.
    now: LastTable,
}

impl<'a> TableGuess<'a> {
    pub fn new(cache: &'a DiskCache, unit: &Unit) -> Option<Self> {
        let (text, file) = (facts::text_of(&unit.source)?, unit.source.metadata().ok()?);
        let marked = (1..)
            .zip(text.split(|&byte| byte == b'\n'))
            .filter(|(_, line)| memmem::find(line, b"omp target").is_some());
        let lines = marked.map(|(number, _)| number).collect();
        let key =
            Digest::of(format!("{:?} {:?}", std::path::absolute(&unit.source).ok()?, unit.frontend_flags).as_bytes());
        Some(Self {
            cache,
            key,
            now: LastTable { table: String::new(), device: file.dev() as u32, inode: file.ino() as u32, lines },
        })
    }

    /// An editor that saves by rename changes the inode, and most edits move the kernels below them.
    pub async fn guess(&self) -> Option<String> {
        let last: LastTable = self.cache.read_record(Area::Tables, &self.key).await?;
        let inode = |at: &LastTable| Inode { device: at.device, number: at.inode };
        let line_now = |line: u32| last.lines.binary_search(&line).map_or(line, |place| self.now.lines[place]);
        (last.lines.len() == self.now.lines.len())
            .then(|| kfarm_ir::moved_table(&last.table, inode(&last), inode(&self.now), line_now))
    }

    pub async fn keep(self, table: &str) {
        // Without it, the next compile runs its frontends in turn.
        let _ =
            self.cache.write_record(Area::Tables, &self.key, &LastTable { table: table.to_owned(), ..self.now }).await;
    }
}
