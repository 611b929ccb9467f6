//! An action's inputs, its keys and its verdict.

use crate::action::Kind;
use crate::{
    Action, ActionResult, Cost, Digest, Failure, Frontends, Toolchain, VERSIONS, Verdict, verdict,
};
use prost::Message;
use std::path::Path;

impl Cost {
    /// No less is set aside for any tool, and a lower cost is not worth remembering.
    pub const SMALL: Self = Self {
        millis: 1000,
        memory: 256 << 20,
    };

    pub fn time(self) -> std::time::Duration {
        std::time::Duration::from_millis(self.millis)
    }
}

impl Action {
    pub fn new(toolchain: Toolchain, kind: Kind) -> Self {
        Self {
            version: VERSIONS.action,
            toolchain: Some(toolchain),
            kind: Some(kind),
        }
    }

    /// The blobs that an agent needs to run the action, apart from those that a `FileTree` names.
    pub fn inputs(&self) -> Vec<Digest> {
        match &self.kind {
            Some(Kind::Codegen(codegen)) => {
                let libraries = codegen
                    .options
                    .iter()
                    .flat_map(|options| options.libraries.values());
                codegen.piece.iter().chain(libraries).cloned().collect()
            }
            Some(Kind::HostBackend(backend)) => backend.module.iter().cloned().collect(),
            Some(Kind::Frontends(frontends)) => frontends.files.iter().cloned().collect(),
            None => Vec::new(),
        }
    }

    /// For work that has never run: what the tools take for such inputs, with room to spare.
    pub fn likely_memory(&self) -> u64 {
        const BYTES_PER_BYTE_OF_INPUT: u64 = 30;
        const TO_READ_A_SOURCE: u64 = 768 << 20;
        if !self.is_cacheable() {
            return TO_READ_A_SOURCE;
        }
        let sizes = self
            .inputs()
            .into_iter()
            .map(|input| input.size.saturating_mul(BYTES_PER_BYTE_OF_INPUT));
        sizes.fold(Cost::SMALL.memory, u64::saturating_add)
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
