//! A `Parts` action, from its files to its result.

use super::warden;
use crate::compilers::Part;
use crate::sent_files;
use crate::workdir::Workdir;
use kfarm_compiler::Base;
use kfarm_compiler::parts::{BUNDLER, BUNDLERS_HELPER, IN_BETWEEN};
use kfarm_inputs::machine::Variables;
use kfarm_inputs::{
    Observation, SCRATCH_STAND_IN, Scope, Subject, View, bytes_of, digest_of, path_of,
};
use kfarm_process::{Spool, Streams, exit_failure, loader_cache, tells_of_a_full_disk, was_killed};
use kfarm_proto::{ActionResult, Check, Digest, Facts, Failure, Parts, PartsResult, StepResult};
use kfarm_watch::{Method, Stops};
use prost::Message;
use prost::bytes::Bytes;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;
use tokio::process::Command;

/// Outputs by name.
type Outputs = BTreeMap<String, Spool>;

/// The loader and the C library would act on these before any watcher could.
fn is_for_the_loader(name: &str) -> bool {
    name.starts_with("LD_")
        || name.contains(['=', '\0'])
        || ["GLIBC_TUNABLES", "GCONV_PATH"].contains(&name)
}

fn as_variables(sent: &BTreeMap<String, Bytes>) -> Result<BTreeMap<OsString, OsString>, Failure> {
    if let Some(name) = sent.keys().find(|name| is_for_the_loader(name)) {
        return Err(Failure::invalid(format!("a job may not set {name}")));
    }
    Ok(sent
        .iter()
        .map(|(name, value)| (name.into(), path_of(value).into()))
        .collect())
}

/// Lets the bundler start this agent's copy of the client's file at `path`, if that needs no other library than the bundler.
fn allow_helper(
    workdir: &Workdir<'_>,
    view: &mut View,
    bundler: &Part,
    path: &Path,
) -> io::Result<()> {
    let real = view.real_path(&Path::new("/").join(path));
    let sent = digest_of(&view.reach(&real));
    let fits = |(name, file): (&String, &Digest)| {
        Some(file)
            == if name == BUNDLERS_HELPER {
                sent.as_ref()
            } else {
                bundler.tool.files.get(name)
            }
    };
    let mut parts = workdir.agent.tools.parts();
    if let Some(own) =
        parts.find(|part| part.tool.role == BUNDLERS_HELPER && part.tool.files.iter().all(fits))
    {
        fs_err::set_permissions(view.reach(&real), PermissionsExt::from_mode(0o755))?;
        view.helpers.insert(real, own.program.clone());
    }
    Ok(())
}

/// Lays out the job's files, and says how its programs see them.
async fn scope_of(workdir: &Workdir<'_>, job: &Parts, parts: &[&Part]) -> Result<Scope, Failure> {
    let folder = path_of(&job.folder);
    let mut view = sent_files::unpack(workdir, job.files.as_ref(), folder).await?;
    let programs = parts
        .iter()
        .zip(&job.parts)
        .map(|(own, wanted)| (own.program.clone(), path_of(&wanted.program).into()));
    view.programs = programs.collect();
    for (bundler, wanted) in parts
        .iter()
        .zip(&job.parts)
        .filter(|(part, _)| part.tool.role == BUNDLER)
    {
        allow_helper(
            workdir,
            &mut view,
            bundler,
            &path_of(&wanted.program).with_file_name(BUNDLERS_HELPER),
        )?;
    }
    let scratch = view.root().with_file_name("temporary");
    fs_err::create_dir(&scratch)?;
    for (name, contents) in &job.inputs {
        if Path::new(name).file_name() != Some(name.as_ref()) {
            return Err(Failure::invalid(format!(
                "an input cannot be called {name}"
            )));
        }
        fs_err::write(
            scratch.join(name),
            workdir.store.blob(Some(contents)).await?,
        )?;
    }
    let base = path_of(&job.base);
    let inside = folder
        .strip_prefix(base)
        .ok()
        .filter(|_| base.is_absolute());
    Ok(Scope {
        folder: folder.to_owned(),
        hides_scratch: true,
        variables: Variables::Sent(as_variables(&job.variables)?),
        base: inside.map(|inside| Base {
            spelled: base.into(),
            real: base.into(),
            inside: inside.into(),
        }),
        view: Some(Arc::new(view)),
        opens_as_source: if job.heeds_comments { 0 } else { u32::MAX },
        ..Scope::new(Subject::Parts, Some(&scratch))
    })
}

struct Job<'a> {
    workdir: &'a Workdir<'a>,
    job: &'a Parts,
    scope: Scope,
    observation: Observation,
    printed: Outputs,
}

impl Job<'_> {
    /// Returns whether the program has succeeded.
    async fn run_part(&mut self, part: &Part, wanted: &kfarm_proto::Part) -> Result<bool, Failure> {
        let role = &part.tool.role;
        let mut words = wanted.words.iter().map(|word| path_of(word));
        let mut command = Command::new(&part.program);
        command
            .arg0(words.next().unwrap_or(&part.program))
            .args(words);
        command.current_dir(
            self.scope
                .view
                .iter()
                .map(|view| view.reach(&self.scope.folder))
                .collect::<PathBuf>(),
        );
        command
            .env_clear()
            .envs(as_variables(&self.job.variables)?)
            .envs(as_variables(&wanted.variables)?);
        command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        command
            .env("LD_PRELOAD", "")
            .env("TMPDIR", SCRATCH_STAND_IN);
        let helpers = self
            .scope
            .view
            .iter()
            .flat_map(|view| view.helpers.values());
        let mut readable = Vec::from_iter(
            part.stamps
                .iter()
                .map(|(path, _)| path)
                .chain(helpers)
                .cloned(),
        );
        let (watch, refusals) = warden::guard(self.observation.watch(), &self.scope, &readable);
        readable.extend(
            part.stamps
                .iter()
                .filter_map(|(path, _)| loader_cache(path)),
        );
        let runner = self
            .workdir
            .runner()
            .confined_to(Some(&readable))
            .watched_by(Some(&watch));
        let streams = if self.job.has_terminal {
            Streams::OnTerminal
        } else {
            Streams::Captured
        };
        let finished = runner.run(role, &mut command, streams).await?;
        if let Some(refusal) = refusals.first() {
            return Err(Failure::invalid(format!(
                "{role} may not {refusal} on an agent"
            )));
        }
        let is_out_of_space = || {
            finished
                .stderr
                .may_have(|text| tells_of_a_full_disk(&String::from_utf8_lossy(text)))
        };
        if was_killed(finished.status) || !finished.status.success() && is_out_of_space() {
            return Err(Failure::environment(
                exit_failure(role, finished.status, String::new()).message,
            ));
        }
        for (name, text) in [
            (&wanted.output, finished.stdout),
            (&wanted.messages, finished.stderr),
        ] {
            for bytes in text.parts() {
                self.printed
                    .entry(name.clone())
                    .or_default()
                    .write(None, &bytes?);
            }
        }
        Ok(finished.status.success())
    }

    /// The files that the programs have left in their temporary folder, except those that were only for each other.
    fn left_behind(&self) -> io::Result<Outputs> {
        let mut outputs = Outputs::new();
        for entry in fs_err::read_dir(self.scope.scratch.clone().unwrap_or_default())? {
            let entry = entry?;
            let name = entry.file_name().display().to_string();
            if !self.job.inputs.contains_key(&name) && !name.starts_with(IN_BETWEEN) {
                outputs.insert(name, Spool::of_file(&entry.path())?);
            }
        }
        Ok(outputs)
    }
}

/// Also returns the blobs that the result names.
pub(crate) async fn run(
    workdir: &Workdir<'_>,
    job: &Parts,
) -> Result<(ActionResult, Vec<Digest>), Failure> {
    let start = Instant::now();
    let parts = job
        .parts
        .iter()
        .map(|wanted| workdir.agent.tools.find_part(wanted.tool.as_ref()));
    let parts = parts.collect::<Result<Vec<_>, _>>()?;
    let scope = scope_of(workdir, job, &parts).await?;
    let observation = Observation::new(Stops::Filtered(Method::Ptrace), scope.clone());
    let mut running = Job {
        workdir,
        job,
        scope,
        observation,
        printed: Outputs::new(),
    };
    let mut has_failed = false;
    for (part, wanted) in parts.iter().zip(&job.parts) {
        has_failed = has_failed || !running.run_part(part, wanted).await?;
    }
    let missed = running.observation.missed().iter().map(bytes_of).collect();
    let outputs = running.left_behind()?;
    let mut observed = tokio::spawn(async move { running.observation.finish(None).await })
        .await
        .map_err(Failure::environment)?;
    if running.printed.is_empty() {
        observed.snapshot.overlook_locale();
    } else {
        observed.snapshot.heed_comments(|_| true);
    }
    let is_repeatable = !has_failed && observed.snapshot.why_unrepeatable().is_none();
    let mut facts = Facts::from(observed.snapshot);
    facts.terminal = job.terminal.clone().filter(|_| !running.printed.is_empty());
    // What a driver has set is in the manifest's key.
    facts.variables.retain(|fact| {
        !job.parts
            .iter()
            .all(|part| part.variables.keys().any(|name| fact.name == name))
    });

    let put = async |blob: Vec<u8>| {
        workdir
            .store
            .put_blob(blob.into())
            .await
            .map_err(io::Error::other)
    };
    let mut result = StepResult::default();
    if is_repeatable {
        // A tool that ran out of space may still have exited 0.
        workdir.write("probe", &[0])?;
        result = observed.effects.to_result(Some(&put)).await?;
        for (name, contents) in running.printed.iter().chain(&outputs) {
            result
                .parts
                .push(contents.to_output(name.as_ref(), Some(&put)).await?);
        }
    }
    let blobs = result
        .files
        .iter()
        .chain(&result.parts)
        .flat_map(|output| output.blobs.clone())
        .collect();
    let result = PartsResult {
        result: Some(StepResult {
            facts: Some(facts),
            millis: start.elapsed().as_millis() as u64,
            ..result
        }),
        has_failed,
        missed,
        places: job.places.clone(),
    };
    let checks = Vec::from_iter(is_repeatable.then_some(Check::Repeatable.into()));
    Ok((
        ActionResult {
            output: Some(put(result.encode_to_vec()).await?),
            checks,
            ..ActionResult::default()
        },
        blobs,
    ))
}
