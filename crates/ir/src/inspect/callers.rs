//! Which kernels and exports lead to a site, and by which calls.

use super::places::Place;
use super::program::Program;
use super::site::Site;
use crate::code;
use crate::module::SymbolId;

/// One link in the way from a kernel to a site.
#[derive(Debug, PartialEq, Eq)]
pub struct Step {
    /// The function that is called, or the symbol whose address is used.
    pub target: String,
    pub is_call: bool,
    pub place: Place,
}

impl Program<'_> {
    /// The function that holds a site, or `None` if the site is a whole symbol.
    pub fn function_of(&self, site: &Site) -> Option<String> {
        site.instruction.map(|_| self.name(site.symbol))
    }

    pub fn kernels_reaching(&self, site: &Site) -> Vec<String> {
        self.kernels_of([site.symbol])
    }

    /// The functions through which other modules can get to the site.
    pub fn exports_reaching(&self, site: &Site) -> Vec<String> {
        let mut exports: Vec<SymbolId> =
            Self::walk(&self.users, [site.symbol]).into_keys().collect();
        exports.retain(|id| {
            !self.module.symbols[*id].linkage.is_local() && !self.kernels.contains(id)
        });
        exports.sort_unstable();
        exports.into_iter().map(|id| self.name(id)).collect()
    }

    /// The shortest way from the kernel to the site's symbol, the last step first.
    pub fn chain(&self, kernel: &str, site: &Site) -> Vec<Step> {
        let came_from = Self::walk(&self.edges, self.find(kernel));
        let mut steps = Vec::new();
        let mut target = site.symbol;
        while let Some(&user) = came_from.get(&target).filter(|&&user| user != target) {
            let name = self.module.symbols[target].name;
            let instruction =
                code::instructions(&self.module.symbols[user]).find(|at| at.mentions(name));
            let is_call = instruction
                .and_then(|at| at.call())
                .is_some_and(|(callee, _)| callee == name);
            steps.push(Step {
                target: self.name(target),
                is_call,
                place: self.place_in(user, instruction),
            });
            target = user;
        }
        steps
    }
}
