//! What the tools did with one path, and which of them.

use crate::files::digest_of;
use crate::stamp::FileStamp;
use crate::start::Start;
use kfarm_proto::Digest;
use prost::bytes::Bytes;
use std::fs::Metadata;
use std::path::Path;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Who {
    #[default]
    Nobody,
    Loader,
    /// A driver or a shell, or any program that starts another.
    Driver,
    /// A compiler proper for C or C++.
    Preprocessor,
    /// Another program, or several kinds.
    Other,
}

impl Who {
    pub fn add(&mut self, more: Self) {
        *self = if [Self::Nobody, more].contains(self) {
            more
        } else {
            Self::Other
        };
    }
}

/// What the tools asked about one path. A compile has thousands, and most find nothing, so they are kept small and boxed.
#[derive(Clone, Default)]
pub(crate) struct Look {
    /// What was there at the first look, with links followed.
    pub found: Option<Box<Metadata>>,
    pub error: i32,
    /// The number of the first event that read the contents.
    pub first_read: Option<usize>,
    /// The contents count, since the tools read them or asked for their size and time.
    pub needs_contents: bool,
    /// The tools asked which file or folder it is, and not only whether it is a link.
    pub needs_identity: bool,
    /// The contents, for a file so fresh that its times would not show another change.
    pub fresh_digest: Option<Digest>,
    /// Where the link led, if the tools asked. It is empty if there was no link.
    pub link: Option<Bytes>,
    pub listing: Option<Digest>,
    /// The file is a program or one of its libraries.
    pub is_code: bool,
    pub is_library: bool,
    /// The caller has said that the file counts.
    pub is_added: bool,
    /// A later read found something else than the first look.
    pub has_changed: bool,
    pub looked_by: Who,
    pub opened_by: Who,
    pub opens: u32,
}

pub(crate) fn want_contents(look: &mut Look, path: &Path, start: Start) {
    look.needs_identity = true;
    if std::mem::replace(&mut look.needs_contents, true) {
        return;
    }
    if look
        .found
        .as_ref()
        .is_some_and(|found| found.is_file() && !start.is_after(found))
    {
        look.fresh_digest = digest_of(path);
    }
}

impl Look {
    /// Whether `now` is what the tools found.
    pub fn is_unchanged(&self, now: &Metadata) -> bool {
        self.found.as_deref().map(FileStamp::of) == Some(FileStamp::of(now))
    }
}
