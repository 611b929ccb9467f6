//! Finds the compile of a plain C or C++ file, with no offload code, in the driver's jobs.

use crate::cc1::Cc1;
use crate::flags::Side;
use crate::listing::Invocation;
use crate::plan::{Unit, embedded_package};

/// A backend that reads IR ignores the language options that these set, and so might give other code.
const NEED_THE_FRONTEND: &str = "-ffast-math -ffp-contract=fast -ffinite-math-only -funsafe-math -fapprox-func \
    -fno-signed-zeros -menable- -mthread-model -exception-model -fsanitize -fprofile -fcoverage-mapping";

impl Unit {
    /// `None` unless the jobs compile one source to an object, with flags that kfarm knows.
    pub fn plain(jobs: &[Invocation]) -> Option<Self> {
        let [job] = jobs else { return None };
        let cc1 = Cc1::read(job, Side::Host).ok()?;
        let unusual = ["-disable-llvm-passes", "-mlink-builtin-bitcode", "-aux-triple", "-fcuda-is-device"];
        let is_ordinary = job.value_of("-triple")?.to_str()?.contains("-linux") && embedded_package(job).is_none();
        let mut unit =
            cc1.unit(job, &cc1, job).ok().filter(|_| is_ordinary && !unusual.iter().any(|flag| job.has(flag)))?;
        // The optimiser follows the order of uses, which IR keeps only on request.
        unit.frontend_flags.extend((!unit.emits_bitcode).then(|| "-emit-llvm-uselists".into()));
        Some(unit)
    }

    /// Whether a plain file's backend can run apart from its frontend.
    pub fn is_separable(&self) -> bool {
        let needs_frontend = |flag: &String| NEED_THE_FRONTEND.split_whitespace().any(|start| flag.starts_with(start));
        !self.compiles_in_place() && !self.backend_flags.iter().any(needs_frontend)
    }
}
