//! Caches a link's device half.
//!
//! clang-linker-wrapper links the device code, wraps the images in an object, and then starts the
//! host's linker. kfarm keeps that object and that command, and runs the command itself. So the
//! wrapper need not run again until some device code changes.

use super::extract;
use super::inputs::{self, Input};
use super::job::LinkJob;
use super::wrapper::{self, StandIn};
use crate::effects;
use crate::error::CompileError;
use crate::manifest::Ingredients;
use crate::session::Session;
use kfarm_cache::{DiskCache, Manifest};
use kfarm_compiler::COMPILER_VARIABLES;
use kfarm_inputs::{
    Effects, InputSnapshot, Observation, Scope, Subject, Written, machine, path_of,
};
use kfarm_process::Invocation;
use kfarm_proto::{Digest, Facts, ManifestEntry};
use kfarm_target::Target;
use kfarm_telemetry::OrLog;
use prost::Message;
use std::io;
use std::path::Path;
use tracing::debug;

/// This script stands in for the host linker. It keeps its words, with `@` for the one that names
/// the wrapper's temporary object, and keeps that object too.
const RECORD: &str = r#"#!/bin/sh
for word; do
    case $word in "$TMPDIR"/*)
        cat -- "$word" >> "$KFARM_KEEP_IN/object" || exit
        word=@
    esac
    printf '%s\0' "$word"
done > "$KFARM_KEEP_IN/words"
"#;
const FILES: [&str; 2] = ["words", "object"];
const OBJECT_WORD: &[u8] = b"@";

/// All that is left of a link once its device code is linked.
pub(super) struct HostLink {
    /// The contents of `FILES`.
    files: Effects,
    /// The device linker's warnings.
    pub diagnostics: Vec<u8>,
    /// Present only if the wrapper has just run, and its result can be kept.
    to_keep: Option<Dependencies>,
}

/// What a run of the wrapper depended on.
struct Dependencies {
    key: Digest,
    snapshot: InputSnapshot,
}

impl HostLink {
    fn words(&self) -> impl Iterator<Item = &[u8]> {
        let words = &self.files.written[0].contents;
        words[..words.len().saturating_sub(1)].split(|&byte| byte == 0)
    }

    /// The host linker's command, for which the object is written into `folder`.
    pub fn command(&self, job: &LinkJob<'_>, folder: &Path) -> io::Result<Invocation> {
        let object = folder.join("images.o");
        fs_err::write(&object, &self.files.written[1].contents)?;
        let words = self.words().map(|word| {
            if word == OBJECT_WORD {
                &object
            } else {
                path_of(word)
            }
        });
        Ok(Invocation {
            program: job
                .wrapper
                .joined_value("--linker-path=")
                .unwrap_or_default()
                .into(),
            args: words.map(Into::into).collect(),
        })
    }

    /// Stores a new device link, unless its inputs changed while the wrapper ran.
    pub async fn keep(&self, session: &Session<'_>, job: &LinkJob<'_>) {
        if let Some(dependencies) = &self.to_keep
            && let Some(cache) = session.manifest_cache()
            && key(&job.wrapper, &inputs::of_link(&job.arguments)) == dependencies.key
        {
            store(cache, self, dependencies)
                .await
                .or_log("cannot keep the device link");
        }
    }
}

/// An image for a CPU is linked with the host's libraries, and host bitcode hides its images.
fn is_cacheable(job: &LinkJob<'_>) -> bool {
    let is_for_gpus = |input: &Input| {
        let mut triples = input.images.iter().map(|image| image.property("triple"));
        !input.is_bitcode
            && triples.all(|triple| {
                triple
                    .and_then(Target::of_triple)
                    .is_some_and(|target| target.is_gpu)
            })
    };
    let is_verbose = job.wrapper.has("--wrapper-verbose") || job.wrapper.has("-v");
    !is_verbose
        && !job.wrapper.args.iter().any(extract::is_unsupported)
        && job.inputs.iter().all(is_for_gpus)
}

fn key(wrapper: &Invocation, inputs: &[Input]) -> Digest {
    let mut list = Ingredients::new();
    list.add("device link", &wrapper.program);
    list.add_words(&wrapper.args);
    list.add(
        "variables",
        machine::digest_of_variables(&machine::variables(COMPILER_VARIABLES)).to_string(),
    );
    for input in inputs {
        list.add("input", &input.file);
        list.add("member", input.member.as_deref().unwrap_or_default());
        for image in &input.images {
            list.add(
                "image",
                format!(
                    "{} {:?} {}",
                    image.kind,
                    image.properties,
                    Digest::of(&image.bytes)
                ),
            );
        }
    }
    Digest::of(&list.into_identity().encode_to_vec())
}

/// Returns `None` if the wrapper must do the whole link, as it does to report an error.
pub(super) async fn run(
    session: &Session<'_>,
    job: &LinkJob<'_>,
) -> Result<Option<HostLink>, CompileError> {
    let Some(cache) = session.manifest_cache().filter(|_| is_cacheable(job)) else {
        return Ok(None);
    };
    let key = key(&job.wrapper, &job.inputs);
    let manifest = Manifest::<kfarm_proto::Manifest>::new(cache, key.clone());
    for entry in manifest.entries().await {
        if let Some(link) = load(cache, entry).await {
            debug!("reusing the device link, since its inputs have not changed");
            return Ok(Some(link));
        }
    }
    let Some(method) = session.watch_method() else {
        return Ok(None);
    };

    // The wrapper reads only the images in the link's files, and the key covers those.
    let scope = Scope {
        base: None,
        in_key: job.arguments.files().into_iter().map(Into::into).collect(),
        ..session.scope(Subject::Command, Some(session.scratch()?))
    };
    let observation = Observation::new(method, scope);
    let folder = session.folder()?;
    let stand_in = StandIn {
        script: RECORD,
        keep_in: folder.path(),
    };
    let images = wrapper::count_images(job);
    let finished = wrapper::run(
        session,
        &job.wrapper,
        images,
        Some(stand_in),
        Some(observation.watch()),
    )
    .await?;
    let Some(files) =
        read(folder.path()).filter(|_| finished.status.success() && finished.stdout.is_empty())
    else {
        return Ok(None);
    };
    let mut link = HostLink {
        files,
        diagnostics: finished.stderr,
        to_keep: None,
    };
    if link.words().filter(|word| *word == OBJECT_WORD).count() != 1 {
        return Ok(None);
    }

    if let Some(observed) = observation.finish(Some(cache)).await {
        if let Some(reason) = observed.snapshot.why_unrepeatable() {
            debug!("not keeping the device link: {}", reason.message);
        } else if observed.effects.written.is_empty() {
            link.to_keep = Some(Dependencies {
                key,
                snapshot: observed.snapshot,
            });
        }
    }
    Ok(Some(link))
}

fn read(folder: &Path) -> Option<Effects> {
    let mut files = Effects::default();
    for name in FILES {
        files.written.push(Written {
            path: name.into(),
            contents: fs_err::read(folder.join(name))
                .or_log("the device link left nothing to keep")?,
            is_executable: false,
            follows_link: false,
        });
    }
    Some(files)
}

async fn load(cache: &DiskCache, entry: ManifestEntry) -> Option<HostLink> {
    let facts: Facts = cache.message(entry.facts.as_ref()).await?;
    if !InputSnapshot::from(facts)
        .holds(Path::new("."), Some(cache))
        .await
    {
        return None;
    }
    Some(HostLink {
        files: effects::load(cache, entry.command.as_ref()?).await?,
        diagnostics: entry.diagnostics.into(),
        to_keep: None,
    })
}

async fn store(cache: &DiskCache, link: &HostLink, dependencies: &Dependencies) -> io::Result<()> {
    let Dependencies { key, snapshot } = dependencies;
    effects::keep(cache, &link.files).await?;
    let entry = ManifestEntry {
        facts: Some(
            cache
                .keep_blob(snapshot.as_message().encode_to_vec().into())
                .await?,
        ),
        diagnostics: link.diagnostics.clone().into(),
        command: Some(effects::to_record(&link.files)),
        ..ManifestEntry::default()
    };
    Manifest::<kfarm_proto::Manifest>::new(cache, key.clone())
        .add(entry)
        .await
}
