//! Which agents can run the parts of a compiler, and which file differs when none can.

use crate::queue::Pool;
use kfarm_proto::{Compiler, Offer, Tool};
use std::collections::BTreeSet;

/// A job may need any of a compiler's parts, so only compilers with equal ones share this pool.
pub(crate) fn pool_of(compiler: &Compiler) -> Pool {
    let parts = compiler.parts.iter().flat_map(|part| &part.digest);
    Pool::of(&format!(
        "parts {:?}",
        BTreeSet::from_iter(parts.map(|digest| &digest.hash))
    ))
}

fn has(compiler: &Compiler, wanted: &Tool) -> bool {
    compiler
        .parts
        .iter()
        .any(|part| part.digest == wanted.digest)
}

pub(crate) fn pool_at(offer: &Offer, wanted: &[Tool]) -> Option<Pool> {
    let mut compilers = offer.compilers.iter();
    compilers
        .find(|compiler| wanted.iter().all(|part| has(compiler, part)))
        .map(pool_of)
}

/// The names of the files that differ. An agent of another coordinator lists none.
fn differences(wanted: &Tool, offered: &Tool) -> Vec<String> {
    let names = BTreeSet::from_iter(wanted.files.keys().chain(offered.files.keys()));
    let differs = |name: &&String| wanted.files.get(*name) != offered.files.get(*name);
    names.into_iter().filter(differs).cloned().collect()
}

pub(crate) fn describe_mismatch(offers: &[Offer], wanted: &[Tool]) -> String {
    let mut compilers = Vec::from_iter(offers.iter().flat_map(|offer| &offer.compilers));
    for part in wanted {
        let role = &part.role;
        if !compilers.iter().any(|compiler| has(compiler, part)) {
            let offered = compilers
                .iter()
                .flat_map(|compiler| compiler.parts.iter().map(|own| (&compiler.version, own)));
            let alike = offered.filter(|(_, own)| own.role == *role);
            return match alike
                .min_by_key(|(_, own)| (own.files.is_empty(), differences(part, own).len()))
            {
                None => format!("no agent offers {role}"),
                Some((version, own)) if own.files.is_empty() => {
                    format!("no agent has this {role}: one has that of {version}")
                }
                Some((version, own)) => format!(
                    "no agent has this {role}: that of {version} differs in {}",
                    differences(part, own).join(", ")
                ),
            };
        }
        compilers.retain(|compiler| has(compiler, part));
    }
    "no agent is free to take jobs".to_owned()
}
