//! Finds the compile of a plain C or C++ file, with no offload code, in the driver's jobs.

use crate::cc1::Cc1;
use crate::flags::Side;
use crate::listing::Invocation;
use crate::plan::{Unit, locate};

/// A backend that reads IR ignores the language options that these set, and so might give other code.
const NEED_THE_FRONTEND: &str = "-ffast-math -ffp-contract=fast -ffinite-math-only -funsafe-math -fapprox-func \
    -fno-signed-zeros -menable- -mthread-model -exception-model -fsanitize -fprofile -fcoverage-mapping";

#[derive(Debug)]
pub struct Plain {
    pub unit: Unit,
    /// Whether the backend can run apart from the frontend.
    pub separable: bool,
}

impl Plain {
    /// `None` unless the jobs compile one source to an object, with flags that kfarm knows.
    pub fn new(jobs: &[Invocation]) -> Option<Self> {
        let [job] = jobs else { return None };
        let cc1 = Cc1::read(job, Side::Host).ok()?;
        let is_ordinary = job.has("-emit-obj") && job.value_of("-triple")?.to_str()?.contains("-linux");
        let unusual = ["-disable-llvm-passes", "-mlink-builtin-bitcode", "-aux-triple"];
        if !is_ordinary || unusual.iter().any(|flag| job.has(flag)) || crate::plan::embedded_package(job).is_some() {
            return None;
        }
        let backend_flags = cc1.backend_flags();
        let needs_frontend = |flag: &String| NEED_THE_FRONTEND.split_whitespace().any(|start| flag.starts_with(start));
        let separable = !backend_flags.iter().any(needs_frontend);
        let unit = Unit {
            clang: locate(job).ok()?,
            source: cc1.input.into(),
            language: cc1.language().ok()?,
            object: job.value_of("-o")?.into(),
            depfile: cc1.depfile(),
            // The optimiser follows the order of uses, which IR keeps only on request.
            frontend_flags: cc1.frontend_flags().into_iter().chain(["-emit-llvm-uselists".into()]).collect(),
            backend_flags,
            devices: Vec::new(),
        };
        Some(Self { unit, separable })
    }
}
