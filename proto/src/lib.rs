//! The `kfarm.v1` contract between launchers, coordinators and agents. The `.proto` files are its specification.
//!
//! This crate knows how messages are named and hashed. It knows nothing of what is done with them.
#![forbid(unsafe_code)]

mod digest;
mod failure;
mod span;

#[allow(clippy::large_enum_variant)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/kfarm.v1.rs"));
}

pub use generated::*;

/// The contract itself, for the reflection service.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// Raise this when the same action would give a different output, as when the agent's command lines change.
pub const ACTION_FORMAT: u32 = 1;

/// Raise this when an offload source's frontends would give other modules, so that a farm's manifest forgets the old ones.
const DEVICE_PASS_RULES: u64 = 2;

impl Action {
    pub fn new(toolchain: Toolchain, kind: action::Kind) -> Self {
        Self { format: ACTION_FORMAT, toolchain: Some(toolchain), kind: Some(kind) }
    }

    /// The blobs that an agent needs to run it.
    pub fn inputs(&self) -> Vec<Digest> {
        match &self.kind {
            Some(action::Kind::Codegen(codegen)) => {
                codegen.piece.iter().cloned().chain(codegen.options.iter().flat_map(DeviceOptions::libraries)).collect()
            }
            Some(action::Kind::HostBackend(backend)) => backend.module.iter().cloned().collect(),
            Some(action::Kind::Frontends(_)) | None => Vec::new(),
        }
    }

    /// Its kind, as traces and metrics name it.
    pub fn stage(&self) -> &'static str {
        match self.kind {
            Some(action::Kind::Codegen(_)) => "piece",
            Some(action::Kind::HostBackend(_)) => "host backend",
            Some(action::Kind::Frontends(_)) | None => "frontends",
        }
    }

    /// Frontends read files that their action does not cover.
    pub fn is_cacheable(&self) -> bool {
        !matches!(self.kind, Some(action::Kind::Frontends(_)))
    }

    /// For frontends, the name of the entries that may serve them in a farm's manifest.
    pub fn manifest_key(&self) -> Option<Digest> {
        let Some(action::Kind::Frontends(job)) = &self.kind else { return None };
        let inside = std::path::Path::new(&job.folder).strip_prefix(&job.base).ok()?.to_str()?.to_owned();
        let nonce = if job.passes.len() > 1 { DEVICE_PASS_RULES } else { 0 };
        let job = Frontends { nonce, folder: inside, base: String::new(), ..job.clone() };
        Some(Self { kind: Some(action::Kind::Frontends(job)), ..self.clone() }.digest())
    }

    /// The action's cache key.
    pub fn digest(&self) -> Digest {
        Digest::of(&prost::Message::encode_to_vec(self))
    }
}

impl DeviceOptions {
    pub fn libraries(&self) -> impl Iterator<Item = Digest> + use<> {
        self.libdevice.clone().into_iter().chain(self.runtime.clone())
    }
}

impl From<Result<ActionResult, Failure>> for Verdict {
    fn from(verdict: Result<ActionResult, Failure>) -> Self {
        Self { verdict: Some(verdict.map_or_else(verdict::Verdict::Failure, verdict::Verdict::Result)) }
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
