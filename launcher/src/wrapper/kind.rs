//! What kind of program a command starts.

use crate::session::Session;
use kfarm_cache::Area;
use kfarm_compiler::program;
use kfarm_inputs::FileStamp;
use kfarm_proto::Digest;
use kfarm_telemetry::OrLog;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The driver of GCC, clang, flang or nvcc.
    Compiler,
    /// It started one of those in its last compile. It is then watched far less, and a wrong guess costs
    /// only one result that is not kept.
    Wrapper,
    Unknown,
}

/// One program may answer to many names, and do other things under each.
fn key(called_as: &Path, real: &Path) -> Digest {
    let state = FileStamp::at(real).map(FileStamp::hash);
    Digest::of(format!("kind of {:?} {real:?} {state:?}", called_as.file_name()).as_bytes())
}

impl Kind {
    fn to_record(self) -> Digest {
        Digest::of(format!("{self:?}").as_bytes())
    }

    pub async fn of(session: &Session<'_>, called_as: &Path) -> Self {
        // A compiler that is missing gets its message where commands run unchanged.
        let Some(real) = program::real_path(called_as) else {
            return Self::Compiler;
        };
        if let Some(cache) = &session.cache
            && let Some(record) = cache
                .read_record::<Digest>(Area::Tools, &key(called_as, &real))
                .await
        {
            let mut kinds = [Self::Compiler, Self::Wrapper].into_iter();
            return kinds
                .find(|kind| kind.to_record() == record)
                .unwrap_or(Self::Unknown);
        }
        if !program::is_known_driver(&real) {
            return Self::Unknown;
        }
        Self::Compiler.remember(session, called_as).await;
        Self::Compiler
    }

    pub(super) async fn remember(self, session: &Session<'_>, called_as: &Path) {
        if let (Some(cache), Some(real)) = (&session.cache, program::real_path(called_as)) {
            cache
                .write_record(Area::Tools, &key(called_as, &real), &self.to_record())
                .await
                .or_log("cannot remember what kind of program the compiler is");
        }
    }
}
