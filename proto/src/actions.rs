//! An action's inputs, its keys and its verdict.

use crate::action::Kind;
use crate::{
    Action, ActionResult, Codegen, DeviceOptions, Digest, Failure, Frontends, Toolchain, VERSIONS,
    Verdict, verdict,
};
use prost::Message;
use std::path::Path;

/// The format of an action that runs a device linker. Earlier releases refuse it, where they would
/// otherwise drop the fields that they do not know.
const LINKER_FORMAT: u32 = VERSIONS.action + 1;

/// The format of frontends on files that the client has sent.
const SENT_FILES_FORMAT: u32 = VERSIONS.action + 2;

impl DeviceOptions {
    /// The format of an action with these options.
    pub fn format(&self) -> u32 {
        if self.linker_flags.is_empty() {
            VERSIONS.action
        } else {
            LINKER_FORMAT
        }
    }
}

impl Action {
    pub fn is_known_format(format: u32) -> bool {
        [VERSIONS.action, LINKER_FORMAT, SENT_FILES_FORMAT].contains(&format)
    }

    pub fn new(toolchain: Toolchain, kind: Kind) -> Self {
        let format = match &kind {
            Kind::Codegen(Codegen {
                options: Some(options),
                ..
            }) => options.format(),
            Kind::Frontends(Frontends { files: Some(_), .. }) => SENT_FILES_FORMAT,
            _ => VERSIONS.action,
        };
        Self {
            format,
            toolchain: Some(toolchain),
            kind: Some(kind),
        }
    }

    /// The blobs that an agent needs to run the action, apart from those that a `FileTree` names.
    pub fn inputs(&self) -> Vec<Digest> {
        match &self.kind {
            Some(Kind::Codegen(codegen)) => {
                let libraries = codegen.options.iter().flat_map(DeviceOptions::libraries);
                codegen
                    .piece
                    .iter()
                    .chain(libraries.map(|(_, digest)| digest))
                    .cloned()
                    .collect()
            }
            Some(Kind::HostBackend(backend)) => backend.module.iter().cloned().collect(),
            Some(Kind::Frontends(frontends)) => frontends.files.iter().cloned().collect(),
            None => Vec::new(),
        }
    }

    /// The action's kind, as traces and metrics name it.
    pub fn stage(&self) -> &'static str {
        match self.kind {
            Some(Kind::Codegen(_)) => "piece",
            Some(Kind::HostBackend(_)) => "host backend",
            Some(Kind::Frontends(_)) | None => "frontends",
        }
    }

    /// Frontends are not cacheable, since they read files that their action does not cover.
    pub fn is_cacheable(&self) -> bool {
        !matches!(self.kind, Some(Kind::Frontends(_)))
    }

    /// For frontends, the key of the farm's manifest that may serve them. Copies of a base folder
    /// share it.
    pub fn manifest_key(&self) -> Option<Digest> {
        let Some(Kind::Frontends(job)) = &self.kind else {
            return None;
        };
        let folder = Path::new(&job.folder);
        let mut inside_base = folder.strip_prefix(&job.base).ok()?.to_owned();
        if !job.base.is_empty() {
            // Kernels are named by their source's path from the base, and not by the build folder.
            inside_base = crate::lexical_path(&inside_base.join(&job.source));
        }

        let job = Frontends {
            nonce: VERSIONS.frontends.into(),
            folder: inside_base.to_str()?.to_owned(),
            base: String::new(),
            ..job.clone()
        };
        Some(
            Self {
                kind: Some(Kind::Frontends(job)),
                ..self.clone()
            }
            .digest(),
        )
    }

    /// The action's cache key.
    pub fn digest(&self) -> Digest {
        Digest::of(&self.encode_to_vec())
    }
}

impl From<Result<ActionResult, Failure>> for Verdict {
    fn from(ended: Result<ActionResult, Failure>) -> Self {
        let verdict = match ended {
            Ok(result) => verdict::Verdict::Result(result),
            Err(failure) => verdict::Verdict::Failure(failure),
        };
        Self {
            verdict: Some(verdict),
        }
    }
}

impl From<Verdict> for Result<ActionResult, Failure> {
    fn from(verdict: Verdict) -> Self {
        match verdict.verdict {
            Some(verdict::Verdict::Result(result)) => Ok(result),
            Some(verdict::Verdict::Failure(failure)) => Err(failure),
            None => Err(Failure::invalid("an agent's report is empty")),
        }
    }
}
