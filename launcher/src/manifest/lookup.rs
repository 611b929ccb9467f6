//! Finds and keeps the outputs of one source under one identity.

use super::last_compile;
use crate::compiled::Compiled;
use crate::effects;
use crate::outputs::Destination;
use crate::session::Session;
use crate::spans;
use crate::stats_delta::StatsDelta;
use kfarm_cache::{DiskCache, Manifest};
use kfarm_inputs::{Cause, Effects, InputSnapshot, Uncached};
use kfarm_proto::{Digest, Facts, Identity, ManifestEntry};
use kfarm_telemetry::OrLog;
use prost::Message;
use std::io;
use std::path::Path;
use std::time::Duration;
use tracing::debug;

pub(crate) struct ManifestLookup<'a> {
    cache: &'a DiskCache,
    manifest: Manifest<'a, kfarm_proto::Manifest>,
    source: &'a Path,
    /// What the source held when the manifest's key was made.
    contents: Digest,
}

impl<'a> ManifestLookup<'a> {
    /// Returns `None` where there is no manifest to use.
    pub fn new(session: &'a Session<'a>, identity: &Digest, source: &'a Path) -> Option<Self> {
        let Some(cache) = session.manifest_cache() else {
            debug!("not using the source manifest, since it is turned off or there is no cache");
            return None;
        };
        let Some(contents) = kfarm_inputs::digest_of(source) else {
            debug!(
                "not using the source manifest, since {} is no file that can be read",
                source.display()
            );
            return None;
        };
        Some(Self {
            cache,
            manifest: Manifest::new(cache, Digest::of_all([identity, &contents])),
            source,
            contents,
        })
    }

    pub async fn find(&self, destination: &Destination) -> Option<Compiled> {
        let entries = self.manifest.entries().await;
        for entry in &entries {
            if destination.outputs.depfile().is_some()
                && entry.lists_system_headers != destination.lists_system_headers
            {
                debug!(
                    "an earlier result does not count: one of the commands has -MD, and one -MMD"
                );
            } else if let Some(compiled) = self.read_if_valid(entry).await {
                debug!(
                    "the source manifest has a hit for {}",
                    self.source.display()
                );
                spans::note_hit(self.cache, entry.report.as_ref()).await;
                if let Some(object) = destination.lasting_object() {
                    last_compile::note_hit(self.cache, object, entry).await;
                }
                return Some(compiled);
            }
        }
        debug!(
            "the source manifest misses for {}, with {} earlier results for this text and these flags",
            self.source.display(),
            entries.len()
        );
        None
    }

    /// As `find`, but an entry for `-MD` may serve `-MMD` too, and the other way round. `depfiles`
    /// runs only if there is such an entry.
    pub async fn find_or_adapt(
        &self,
        destination: &Destination,
        depfiles: impl Future<Output = Option<Vec<Vec<u8>>>>,
    ) -> Option<Compiled> {
        if let Some(hit) = self.find(destination).await {
            return Some(hit);
        }
        destination.outputs.depfile()?;
        let lists_system_headers = destination.lists_system_headers;
        for entry in self.manifest.entries().await {
            if entry.lists_system_headers != lists_system_headers
                && self.read_if_valid(&entry).await.is_some()
            {
                debug!("running only the preprocessor, for the other kind of depfile");
                let depfiles = depfiles.await?.into_iter().map(Into::into).collect();
                // The files must not have changed meanwhile.
                self.read_if_valid(&entry).await?;
                let adapted = ManifestEntry {
                    depfiles,
                    lists_system_headers,
                    ..entry
                };
                self.manifest
                    .add(adapted)
                    .await
                    .or_log("cannot keep the depfile")?;
                return self.find(destination).await;
            }
        }
        None
    }

    async fn read_if_valid(&self, entry: &ManifestEntry) -> Option<Compiled> {
        let facts: Facts = self.cache.message(entry.facts.as_ref()).await?;
        if !InputSnapshot::from(facts)
            .holds(Path::new("."), Some(self.cache))
            .await
        {
            return None;
        }
        let split_debug = match &entry.split_debug {
            Some(digest) => Some(self.cache.blob(Some(digest)).await?.into()),
            None => None,
        };
        let effects = match &entry.command {
            Some(result) => effects::load(self.cache, result).await?,
            None => Effects::default(),
        };
        Some(Compiled {
            effects,
            object: self.cache.blob(entry.object.as_ref()).await?.into(),
            split_debug,
            depfiles: entry
                .depfiles
                .iter()
                .map(|depfile| depfile.to_vec())
                .collect(),
            diagnostics: entry.diagnostics.to_vec(),
            delta: StatsDelta::of_hit(self.source, entry),
            ..Compiled::default()
        })
    }

    pub async fn forget(&self) {
        self.manifest.clear().await;
    }

    /// Keeps the outputs if the same inputs would give them again, and notes why the compile was
    /// needed. Returns the reason if they are not fit to keep.
    pub async fn keep(
        &self,
        identity: &Identity,
        destination: &Destination,
        compiled: &Compiled,
        worked: Duration,
    ) -> io::Result<Option<Uncached>> {
        let Some(snapshot) = &compiled.snapshot else {
            return Ok(None);
        };
        let entry = ManifestEntry {
            facts: Some(
                self.cache
                    .keep_blob(snapshot.as_message().encode_to_vec().into())
                    .await?,
            ),
            identity: Some(
                self.cache
                    .keep_blob(identity.encode_to_vec().into())
                    .await?,
            ),
            object: Some(Digest::of(&compiled.object)),
            split_debug: compiled.split_debug.as_deref().map(Digest::of),
            depfiles: compiled
                .depfiles
                .iter()
                .map(|depfile| depfile.clone().into())
                .collect(),
            lists_system_headers: destination.lists_system_headers,
            diagnostics: compiled.diagnostics.clone().into(),
            report: compiled.report.clone(),
            command: Some(effects::to_record(&compiled.effects)),
            ..compiled.delta.for_manifest(worked.as_millis() as u64)
        };
        if let Some(object) = destination.lasting_object() {
            last_compile::note_miss(
                self.cache,
                object,
                &entry,
                identity,
                snapshot,
                &compiled.work,
            )
            .await;
        }
        if let Some(reason) = snapshot.why_unrepeatable() {
            return Ok(Some(reason));
        }
        if !snapshot.has_read(&self.contents) {
            return Ok(Some(
                Cause::Changed.because("the source changed during the compile"),
            ));
        }
        for output in [&compiled.object].into_iter().chain(&compiled.split_debug) {
            self.cache.keep_blob(output.clone().into()).await?;
        }
        effects::keep(self.cache, &compiled.effects).await?;
        debug!("keeping the object in the source manifest");
        self.manifest.add(entry).await?;
        Ok(None)
    }
}
