//! Caches a link's device half, so that clang-linker-wrapper need not run again until some device
//! code changes.

use super::host_link::{HostLink, usual_words};
use super::inputs::{self, Input};
use super::job::LinkJob;
use super::{options, wrapper};
use crate::error::{CompileError, WorkError};
use crate::step::{self, Ingredients, Key, MESSAGES, Made, OBJECT, Step};
use bstr::ByteSlice;
use kfarm_compiler::starts_with_any;
use kfarm_inputs::{Cause, FileStamp, Observation, Scope, Subject, machine};
use kfarm_process::Spool;
use kfarm_proto::Digest;
use kfarm_target::Target;
use kfarm_watch::Stops;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// The starts of options under which the wrapper may print more than warnings.
const REPORTS: &str =
    "--wrapper-verbose --wrapper-time-trace --pass-remarks -mllvm --offload-opt -offload-opt";

/// A result has this part only if they are not the usual ones.
const WORDS: &str = "words of the host's linker";

struct DeviceLink<'a> {
    job: &'a LinkJob<'a>,
    key: Key,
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
            .any(|arg| starts_with_any(arg, REPORTS))
        && job.inputs.iter().all(is_for_gpus)
}

fn without_base(job: &LinkJob<'_>, text: impl AsRef<OsStr>) -> OsString {
    let mut text = text.as_ref().as_bytes().to_vec();
    if let Some(base) = &job.session.base {
        text = text.replace(base.spellings()[0], "\0base");
    }
    OsString::from_vec(text)
}

fn identity<'a>(job: &LinkJob<'_>, inputs: impl IntoIterator<Item = &'a Input>) -> Vec<u8> {
    let wrapper = &job.wrapper;
    let mut list = Ingredients::new();
    list.add("device link", &wrapper.program);
    list.add_words(&Vec::from_iter(
        wrapper.args.iter().map(|word| without_base(job, word)),
    ));
    list.add_variables(machine::OF_THE_C_LIBRARY);
    for input in inputs {
        list.add("input", without_base(job, &input.file));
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
    list.identity()
}

/// A file that is older than the link need not be read again. The device runtime's archive is large.
fn has_changed_input(job: &LinkJob<'_>) -> bool {
    let mut files = job.arguments.files();
    if !files.iter().eq(job.stamps.iter().map(|(file, _)| file)) {
        return true;
    }
    let mut stamps = job.stamps.iter();
    files.retain(|file| {
        stamps
            .next()
            .is_none_or(|(_, stamp)| stamp.is_none() || *stamp != FileStamp::at(file))
    });
    let known = job
        .inputs
        .iter()
        .filter(|input| files.contains(&input.file));
    identity(job, known) != identity(job, &inputs::of_files(&files))
}

/// Returns the rest of the link, or `None` if the wrapper must do all of it, as it does to report an error.
pub(super) async fn run(job: &LinkJob<'_>) -> Result<Option<HostLink>, CompileError> {
    if job.session.manifest_cache().is_none() || !is_cacheable(job) {
        return Ok(None);
    }
    let key = Key::new("device link", identity(job, &job.inputs));
    let made = step::obtain(job.session, &DeviceLink { job, key }).await?;
    if made.status != 0 {
        return Ok(None);
    }

    Ok(Some(HostLink {
        words: if made.parts.contains_key(WORDS) {
            made.bytes(WORDS)?
        } else {
            usual_words(&job.wrapper)
        },
        object: made.bytes(OBJECT)?,
        diagnostics: made.bytes(MESSAGES)?,
    }))
}

impl Step for DeviceLink<'_> {
    type Error = CompileError;

    fn key(&self) -> &Key {
        &self.key
    }

    /// A linker's words can make it write any file, and run any code.
    fn accepts(&self, hit: &Made) -> bool {
        !hit.is_shared || !hit.parts.contains_key(WORDS)
    }

    async fn run(&self, _: bool) -> Result<Made, CompileError> {
        let job = self.job;
        let session = job.session;
        // The wrapper itself reads only the images in the link's files, and the key covers those.
        let scope = Scope {
            base: None,
            in_key: job.arguments.files().into_iter().map(Into::into).collect(),
            ..session.scope(Subject::Command, Some(session.scratch()?))
        };
        let observation = session
            .watch_method()
            .map(|method| Observation::new(Stops::Filtered(method), scope));
        let watch = observation.as_ref().map(Observation::watch);
        let link = match HostLink::record(session, &job.wrapper, wrapper::count_images(job), watch)
            .await
        {
            Ok(link) => link,
            Err(WorkError::Own(_)) => {
                return Ok(Made {
                    status: 1,
                    ..Made::default()
                });
            }
            Err(WorkError::Other(error)) => return Err(error),
        };

        let mut made = Made::from(session.observed(observation.as_ref()).await);
        if !std::mem::take(&mut made.effects).written.is_empty() {
            made.snapshot
                .spoil(Cause::SideEffect.because("the device link wrote a file"));
        } else if has_changed_input(job) {
            made.snapshot
                .spoil(Cause::Changed.because("an input changed during the link"));
        }
        made.is_private = link.words != usual_words(&job.wrapper);
        if session.base.is_some() && (made.is_private || !link.diagnostics.is_empty()) {
            made.snapshot.pin_folder(&std::env::current_dir()?);
        }
        let words = made.is_private.then(|| Spool::of(link.words));
        Ok(made
            .with(WORDS, words)
            .with(OBJECT, Spool::of(link.object))
            .with(MESSAGES, Spool::of(link.diagnostics)))
    }
}
