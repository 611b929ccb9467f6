//! Caches a link's device half, so that clang-linker-wrapper need not run again until some device
//! code changes.

use super::host_link::HostLink;
use super::inputs::{self, Input};
use super::job::LinkJob;
use super::{options, wrapper};
use crate::effects;
use crate::error::CompileError;
use crate::manifest::Ingredients;
use crate::self_check::Outputs;
use crate::session::Session;
use kfarm_cache::{DiskCache, Manifest};
use kfarm_inputs::{Effects, InputSnapshot, Observation, Scope, Subject, Written, machine};
use kfarm_process::Invocation;
use kfarm_proto::{Digest, Facts, ManifestEntry};
use kfarm_target::Target;
use kfarm_telemetry::OrLog;
use kfarm_watch::Stops;
use prost::Message;
use std::io;
use std::path::Path;
use tracing::debug;

/// The starts of options under which the wrapper may print more than warnings.
const REPORTS: &str =
    "--wrapper-verbose --wrapper-time-trace --pass-remarks -mllvm --offload-opt -offload-opt";

/// A device link that is done.
pub(super) struct DeviceLink {
    pub rest: HostLink,
    /// Present only if the wrapper has just run, and its result can be kept.
    to_keep: Option<Dependencies>,
}

/// What a run of the wrapper depended on.
struct Dependencies {
    key: Digest,
    snapshot: InputSnapshot,
}

impl DeviceLink {
    /// Stores a new device link, unless its inputs changed while the wrapper ran.
    pub async fn keep(&self, session: &Session<'_>, job: &LinkJob<'_>) {
        if let Some(dependencies) = &self.to_keep
            && let Some(cache) = session.manifest_cache()
            && key(&job.wrapper, &inputs::of_link(&job.arguments)) == dependencies.key
        {
            store(cache, &self.rest, dependencies)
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
    !job.wrapper.has("-v")
        && options::for_other_work(&job.wrapper).is_none()
        && !job
            .wrapper
            .args
            .iter()
            .any(|arg| options::starts_with_any(arg, REPORTS))
        && job.inputs.iter().all(is_for_gpus)
}

fn key(wrapper: &Invocation, inputs: &[Input]) -> Digest {
    let mut list = Ingredients::new();
    list.add("device link", &wrapper.program);
    list.add_words(&wrapper.args);
    list.add(
        "variables",
        machine::digest_of_variables(&machine::variables(machine::OF_THE_C_LIBRARY)).to_string(),
    );
    for input in inputs {
        list.add("input", &input.file);
        list.add("member", input.member.as_deref().unwrap_or_default());
        for image in &input.images {
            list.add(
                "image",
                format!(
                    "{} {} {:?} {}",
                    image.kind,
                    image.model,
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
) -> Result<Option<DeviceLink>, CompileError> {
    let Some(cache) = session.manifest_cache().filter(|_| is_cacheable(job)) else {
        return Ok(None);
    };
    let key = key(&job.wrapper, &job.inputs);
    let manifest = Manifest::<kfarm_proto::Manifest>::new(cache, key.clone());
    let mut hit = None;
    for entry in manifest.entries().await {
        hit = load(cache, entry).await;
        if hit.is_some() {
            break;
        }
    }
    if let Some(rest) = hit.take_if(|_| !session.check.is_on) {
        debug!("reusing the device link, since its inputs have not changed");
        return Ok(Some(DeviceLink {
            rest,
            to_keep: None,
        }));
    }
    let Some(method) = session.watch_method() else {
        return Ok(None);
    };

    // The wrapper itself reads only the images in the link's files, and the key covers those.
    let scope = Scope {
        base: None,
        in_key: job.arguments.files().into_iter().map(Into::into).collect(),
        ..session.scope(Subject::Command, Some(session.scratch()?))
    };
    let observation = Observation::new(Stops::Filtered(method), scope);
    let images = wrapper::count_images(job);
    let fresh = HostLink::record(session, &job.wrapper, images, Some(observation.watch())).await?;
    if let Some(hit) = &hit {
        let outputs = |link: &HostLink| effects::outputs(&as_files(link));
        let again = async || match HostLink::record(session, &job.wrapper, images, None).await {
            Ok(Ok(link)) => outputs(&link),
            _ => Outputs::new(),
        };
        let found = fresh.as_ref().map(outputs).unwrap_or_default();
        if session
            .check
            .finds_wrong(&outputs(hit), &found, again)
            .await
        {
            manifest.clear().await;
        }
    }
    let Ok(rest) = fresh else {
        return Ok(None);
    };
    let mut link = DeviceLink {
        rest,
        to_keep: None,
    };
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

/// The link's words and its object, as the cache keeps a command's files.
fn as_files(link: &HostLink) -> Effects {
    let mut files = Effects::default();
    for (name, contents) in [("words", &link.words), ("object", &link.object)] {
        files.written.push(Written {
            path: name.into(),
            contents: contents.clone(),
            is_executable: false,
            follows_link: false,
        });
    }
    files
}

async fn load(cache: &DiskCache, entry: ManifestEntry) -> Option<HostLink> {
    let facts: Facts = cache.message(entry.facts.as_ref()).await?;
    if !InputSnapshot::from(facts)
        .holds(Path::new("."), Some(cache))
        .await
    {
        return None;
    }
    let mut files = effects::load(cache, entry.command.as_ref()?)
        .await?
        .written
        .into_iter();
    Some(HostLink {
        words: files.next()?.contents,
        object: files.next()?.contents,
        diagnostics: entry.diagnostics.into(),
    })
}

async fn store(cache: &DiskCache, link: &HostLink, dependencies: &Dependencies) -> io::Result<()> {
    let Dependencies { key, snapshot } = dependencies;
    let files = as_files(link);
    effects::keep(cache, &files).await?;
    let entry = ManifestEntry {
        facts: Some(
            cache
                .keep_blob(snapshot.as_message().encode_to_vec().into())
                .await?,
        ),
        diagnostics: link.diagnostics.clone().into(),
        command: Some(effects::to_record(&files)),
        ..ManifestEntry::default()
    };
    Manifest::<kfarm_proto::Manifest>::new(cache, key.clone())
        .add(entry)
        .await
}
