//! An action's inputs, its keys and its verdict.

use crate::action::Kind;
use crate::{
    Action, ActionResult, Cost, Digest, Failure, Frontends, Parts, Toolchain, VERSIONS, Verdict,
    verdict,
};
use bstr::ByteSlice;
use prost::Message;
use std::borrow::Cow;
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
            Some(Kind::Parts(job)) => job
                .files
                .iter()
                .chain(job.inputs.values())
                .cloned()
                .collect(),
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

    /// What traces call the work. A compiler's parts go by the name of the first.
    pub fn title(&self) -> Cow<'_, str> {
        match &self.kind {
            Some(Kind::Parts(job)) if !job.parts.is_empty() => job.parts[0]
                .program
                .rsplit_str("/")
                .next()
                .unwrap_or_default()
                .to_str_lossy(),
            _ => self.stage().into(),
        }
    }

    /// The action's kind, as metrics name it.
    pub fn stage(&self) -> &'static str {
        match self.kind {
            Some(Kind::Codegen(_)) => "piece",
            Some(Kind::HostBackend(_)) => "host backend",
            Some(Kind::Parts(_)) => "parts",
            Some(Kind::Frontends(_)) | None => "frontends",
        }
    }

    /// The encoded `FileTree` of the files that were sent with the action.
    pub fn sent_files(&self) -> Option<&Digest> {
        match self.kind.as_ref()? {
            Kind::Frontends(job) => job.files.as_ref(),
            Kind::Parts(job) => job.files.as_ref(),
            Kind::Codegen(_) | Kind::HostBackend(_) => None,
        }
    }

    /// An action that reads a client's files is not cacheable. Its result goes into a manifest, with its facts.
    pub fn is_cacheable(&self) -> bool {
        !matches!(self.kind, Some(Kind::Frontends(_) | Kind::Parts(_)))
    }

    /// The key of the farm's manifest that may serve the action. Copies of a base folder share it.
    pub fn manifest_key(&self) -> Option<Digest> {
        let job = match self.kind.as_ref()? {
            Kind::Frontends(job) => job,
            Kind::Parts(job) => return Some(job.manifest_key()),
            Kind::Codegen(_) | Kind::HostBackend(_) => return None,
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

impl Parts {
    /// It leaves out all that a result's facts cover, and the client's folders where they only name the working folder
    /// for debug info.
    fn manifest_key(&self) -> Digest {
        let mut parts = self.parts.clone();
        for text in parts
            .iter_mut()
            .flat_map(|part| part.words.iter_mut().chain(part.variables.values_mut()))
        {
            for (number, place) in self.places.iter().enumerate() {
                for flag in ["-prefix-map=", "-compilation-dir="] {
                    *text = text
                        .replace(
                            [flag.as_bytes(), place].concat(),
                            format!("{flag}\0{number}"),
                        )
                        .into();
                }
            }
        }
        let job = Self {
            parts,
            step: self.step.clone(),
            inputs: self.inputs.clone(),
            heeds_comments: self.heeds_comments,
            ..Self::default()
        };
        Action::new(Toolchain::default(), Kind::Parts(job)).digest()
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
