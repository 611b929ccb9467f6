//! A list of includes, precompiled for each of a source's passes, as a cached step.

use super::{frontends, messages};
use crate::error::CompileError;
use crate::executor::Executor;
use crate::outputs;
use crate::step::{self, DEPFILE, Ingredients, Key, MESSAGES, Made, OBJECT, Step};
use kfarm_compiler::{OWN_HEADER_END, Unit, depfile};
use kfarm_frontend::{PrecompiledHeader, Prefix, Source};
use kfarm_inputs::Subject;
use kfarm_process::Spool;
use kfarm_proto::Digest;
use tracing::debug;

/// Why sources must read the text after all.
const FLAW: &str = "flaw";
const GRAPH: &str = "graph";

struct Precompile<'a> {
    executor: &'a Executor<'a>,
    unit: &'a Unit,
    includes: &'a [String],
    key: Key,
}

/// A header that a source's passes may use.
pub(super) struct Header {
    pub precompiled: PrecompiledHeader,
    /// As `depfile::union` gives it.
    pub depfile: Vec<u8>,
}

fn file_of(pass: usize) -> String {
    format!("pass{pass}.pch")
}

pub(super) async fn conditions(
    executor: &Executor<'_>,
    unit: &Unit,
) -> Result<Digest, CompileError> {
    let clang = executor.tool_digest(&unit.clang).await?;
    let folder =
        std::env::current_dir().map_err(CompileError::environment("find the working folder"))?;
    Ok(kfarm_frontend::conditions(
        &clang,
        &folder,
        &Source::of_unit(unit).passes,
    ))
}

/// What only a header may have that the build has asked for.
fn what_would_show(made: &Made, messages: &[u8]) -> Option<String> {
    let relative = made.snapshot.files().find(|path| path.is_relative());
    let renamed = relative.map(|path| format!("{} would get an absolute path", path.display()));
    renamed.or((!messages.is_empty()).then(|| "it has a warning".to_owned()))
}

impl Step for Precompile<'_> {
    type Error = CompileError;

    fn key(&self) -> &Key {
        &self.key
    }

    async fn run(&self, _: bool) -> Result<Made, CompileError> {
        let Self { executor, unit, .. } = self;
        let session = executor.session;
        let folder = session.folder()?;
        // Sources need the snapshot even where there is no cache.
        let observation = session.observe(Subject::Frontends, 0)?;
        let mut passes = frontends::watched(executor, unit, folder.path(), &observation)?;
        let ended = kfarm_frontend::precompile(&mut passes, self.includes).await?;
        let messages = messages::of_frontends(&ended.passes).finish();
        let is_asked_for = unit.precompiled.is_some();
        if ended.files.is_empty() && is_asked_for {
            return Err(CompileError::of_passes(&ended.passes, messages));
        }
        let observed = session.observed(observation.as_ref()).await;
        let mut made = Made {
            snapshot: observed.snapshot,
            ..Made::default()
        };
        let flaw = kfarm_frontend::flaw_in_files(&made.snapshot).or(ended.flaw);
        let flaw = flaw.or_else(|| what_would_show(&made, &messages).filter(|_| !is_asked_for));
        for (pass, file) in ended.files.into_iter().enumerate() {
            if flaw.is_none() || is_asked_for && pass == 0 {
                made = made.with(&file_of(pass), Spool::of(file));
            }
        }
        Ok(made
            .with(FLAW, flaw.map(Spool::of))
            .with(GRAPH, Spool::of(ended.graph))
            .with(DEPFILE, Spool::of(depfile::union(&ended.passes)))
            .with(MESSAGES, Spool::of(messages)))
    }
}

async fn obtain(
    executor: &Executor<'_>,
    unit: &Unit,
    includes: &[String],
) -> Result<Made, CompileError> {
    let mut list = Ingredients::new();
    list.add_contents("conditions", &conditions(executor, unit).await?);
    list.add_words(includes);
    list.add("language", unit.language.name());
    list.add("is asked for", unit.precompiled.is_some().to_string());
    let key = Key {
        is_private: true,
        ..Key::new("header", list.identity())
    };
    let step = Precompile {
        executor,
        unit,
        includes,
        key,
    };
    // A precompiled header's bytes are nobody's output, so a check has nothing to compare.
    let store = executor
        .session
        .manifest_cache()
        .filter(|_| !executor.session.check.is_on);
    step::obtain_from(executor.session, store, &step).await
}

/// Returns `None` if no source can use the prefix precompiled.
pub(super) async fn open(
    executor: &Executor<'_>,
    unit: &Unit,
    prefix: &Prefix,
) -> Result<Option<Header>, CompileError> {
    let made = match obtain(executor, unit, &prefix.names).await {
        // The source's own passes report whatever is wrong with the text.
        Err(
            CompileError::Frontend { .. } | CompileError::Rejected(_) | CompileError::Fallback(_),
        ) => {
            debug!("not using a precompiled header, since clang fails on it");
            return Ok(None);
        }
        made => made?,
    };
    if made.parts.contains_key(FLAW) {
        debug!(
            "not using a precompiled header, since {}",
            String::from_utf8_lossy(&made.bytes(FLAW)?)
        );
        return Ok(None);
    }
    let folder = executor.session.folder()?.keep();
    let mut files = Vec::new();
    for name in (0..=unit.devices.len()).map(file_of) {
        files.push(folder.join(&name));
        outputs::write(
            &folder.join(&name),
            &made.parts.get(&name).cloned().unwrap_or_default(),
        )?;
    }

    Ok(Some(Header {
        depfile: made.bytes(DEPFILE)?,
        precompiled: PrecompiledHeader {
            prefix: prefix.clone(),
            files,
            included: depfile::graph_paths(&made.bytes(GRAPH)?),
            snapshot: made.snapshot,
            must_not_show: unit.precompiled.is_none(),
        },
    }))
}

/// The header that CMake's flags name. It is made for the first source if the cache lacks it.
pub(super) async fn of_the_build(
    executor: &Executor<'_>,
    unit: &Unit,
) -> Result<Option<Header>, CompileError> {
    let session = executor.session;
    if unit.precompiled.is_none()
        || session.manifest_cache().is_none()
        || session.watch_method().is_none()
    {
        return Ok(None);
    }
    open(executor, unit, &Prefix::default()).await
}

/// The file that CMake asks for. It is the host's, for tools such as clang-scan-deps. Sources get theirs from the cache.
pub(super) async fn for_the_build(
    executor: &Executor<'_>,
    unit: &Unit,
) -> Result<Made, CompileError> {
    let made = obtain(executor, unit, &[]).await?;
    let mut messages = made.bytes(MESSAGES)?;
    if made.parts.contains_key(FLAW) {
        let (output, flaw) = (unit.outputs.object.display(), made.bytes(FLAW)?);
        let flaw = String::from_utf8_lossy(&flaw);
        let warning = format!(
            "{output}: warning: kfarm does not precompile this header, since {flaw}\n\
             {output}: note: each source includes its text instead\n"
        );
        messages.extend(warning.bytes());
    }
    let file = [made.bytes(&file_of(0))?, OWN_HEADER_END.to_vec()].concat();
    let listed = depfile::sorted(&unit.source, &[&made.bytes(DEPFILE)?]);
    // The key names the source, which holds only a comment and which no pass has read.
    let observation = executor.session.observe(Subject::Frontends, 0)?;
    observation
        .iter()
        .for_each(|observation| observation.add_code(&unit.source));
    let mut own = Made::from(executor.session.observed(observation.as_ref()).await);
    own.snapshot.depend_on(&made.snapshot);
    Ok(own
        .with(OBJECT, Spool::of(file))
        .with(DEPFILE, Spool::of(listed))
        .with(MESSAGES, Spool::of(messages)))
}
