//! Finds the compile of a plain C or C++ file, one with no offload code, in the driver's jobs.

use super::cc1::{Cc1, embedded_package};
use super::flags::{Side, first_module_wide};
use crate::flags::{Meaning, Reader};
use crate::unit::Unit;
use kfarm_process::Invocation;
use kfarm_target::Target;
use kfarm_telemetry::OrLog;
use tracing::debug;

/// Returns `None` unless the jobs compile one source to an object, with flags that kfarm knows.
pub(super) fn unit(jobs: &[Invocation]) -> Option<Unit> {
    let [job] = jobs else {
        debug!(
            "not a plain compile, since the driver plans {} jobs",
            jobs.len()
        );
        return None;
    };
    let cc1 = Cc1::read(job, Side::Host).or_log("not a plain compile")?;
    if cc1.target() != Some(Target::Cpu)
        || embedded_package(job).is_some()
        || cc1.flags.iter().any(|flag| flag.is(Meaning::Pipeline))
    {
        debug!("not a plain compile, since it is not for Linux or is part of an offload pipeline");
        return None;
    }

    let mut unit = cc1
        .unit(&cc1)
        .or_log("not a plain compile")
        .filter(|unit| unit.language.bundle_model().is_none())?;
    if !unit.emits_bitcode {
        // The optimiser follows the order of uses, which IR keeps only on request.
        unit.frontend_flags.push("-emit-llvm-uselists".into());
    }
    Some(unit)
}

/// Whether a plain file's backend can run apart from its frontend.
pub fn is_separable(unit: &Unit) -> bool {
    let needs_frontend = Reader::Cc1
        .read(&unit.backend_flags)
        .iter()
        .any(|flag| flag.is(Meaning::NeedsFrontend));
    !unit.compiles_in_place() && !needs_frontend && first_module_wide(&unit.backend_flags).is_none()
}
