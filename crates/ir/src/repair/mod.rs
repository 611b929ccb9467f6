//! Rewrites a construct that the NVPTX backend fails on into one that it compiles.
//!
//! A repair that gives other code must raise `Versions::repairs`, which is part of each key.
//!
//! Repairs read IR as LLVM prints it. They keep every numbered value and block in place, and name
//! what they add.

use crate::inspect::Program;
use crate::limitation::BackendLimitation;
use edits::Edits;
use kfarm_proto::Finding;
use kfarm_target::nvptx::Features;

mod atomics;
mod division;
mod edits;
mod math;
mod stack;
mod symbols;

#[derive(Debug)]
pub struct Repaired {
    pub text: String,
    /// The detail of each finding says what was done.
    pub findings: Vec<Finding>,
}

impl Program<'_> {
    /// The repaired module, or `None` if it has no such construct that can be repaired safely for
    /// the target.
    pub fn repair(&self, limitation: BackendLimitation, target: Features) -> Option<Repaired> {
        let mut edits = Edits::new(self.text);
        match limitation {
            BackendLimitation::Stack => stack::repair(self, target, &mut edits),
            BackendLimitation::Fence => atomics::repair_fences(self, target, &mut edits),
            BackendLimitation::OrderedAccess => atomics::repair_accesses(self, target, &mut edits),
            BackendLimitation::Math => math::repair(self, &mut edits),
            BackendLimitation::Division => division::repair(self, &mut edits),
            BackendLimitation::Alias => symbols::replace_aliases(self, &mut edits),
            BackendLimitation::LocalName => symbols::rename_locals(self, &mut edits),
            BackendLimitation::LineTables => symbols::keep_only_directives(self, &mut edits),
            _ => {}
        }
        let findings = self.summarise(limitation, std::mem::take(&mut edits.done).into_iter());
        if findings.is_empty() {
            return None;
        }
        Some(Repaired {
            text: edits.apply(),
            findings,
        })
    }
}
