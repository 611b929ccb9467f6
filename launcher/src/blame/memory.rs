//! Explains an overflow of shared or constant memory by the variables that fill it.

use super::{SourceMap, Message, Severity, kernel_title};
use kfarm_ir::{Place, Site, Space, demangle};
use kfarm_toolchain::complaint::Overflow;

const MAX_VARIABLES: usize = 10;

impl SourceMap<'_> {
    /// The largest first, each with the kernels that reach it.
    fn variables(&self, space: Space) -> Vec<(Site<'_>, u64, Vec<String>)> {
        let Some(program) = &self.program else { return Vec::new() };
        let mut variables = program.variables(space);
        variables.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        variables.into_iter().map(|(site, bytes)| (site.clone(), bytes, program.kernels_reaching(&site))).collect()
    }

    /// Line info does not cover variables, so each is shown where it is first used.
    fn variable_note(&self, site: &Site, bytes: u64) -> (Place, String) {
        let place = self.program.as_ref().map(|program| {
            let used =
                || program.uses(&site.what).iter().map(|at| program.place(at)).find(|place| place.file.is_some());
            Some(program.place(site))
                .filter(|own| own.file.is_some())
                .or_else(used)
                .unwrap_or_else(|| program.place(site))
        });
        (place.unwrap_or_default(), format!("'{}' takes {bytes} bytes", demangle(&site.what)))
    }

    /// How much of the overflow the kernel's own variables account for.
    pub fn shared_bytes(&self, kernel: &String) -> u64 {
        self.variables(Space::Shared)
            .iter()
            .filter(|(_, _, kernels)| kernels.contains(kernel))
            .map(|(_, bytes, _)| bytes)
            .sum()
    }

    pub fn shared_overflow(&self, kernel: &String, overflow: &Overflow) -> Message {
        let variables = self.variables(Space::Shared).into_iter().filter(|(_, _, kernels)| kernels.contains(kernel));
        let Overflow { bytes, limit, .. } = overflow;
        Message {
            severity: Severity::Error,
            place: self.kernel_place(kernel),
            text: format!(
                "{} needs {bytes} bytes of shared memory, and the limit is {limit} [shared-memory]",
                kernel_title(kernel)
            ),
            notes: variables.take(MAX_VARIABLES).map(|(site, bytes, _)| self.variable_note(&site, bytes)).collect(),
            advice: vec!["use smaller tiles, or keep the largest arrays in global memory".to_owned()],
        }
    }

    /// This source's share of the blame, at its largest variable.
    pub fn constant_overflow(&self, overflow: &Overflow) -> Message {
        let mut notes = Vec::new();
        for (site, bytes, kernels) in self.variables(Space::Constant).iter().take(MAX_VARIABLES) {
            notes.push(self.variable_note(site, *bytes));
            notes.extend(kernels.iter().map(|kernel| {
                (self.kernel_place(kernel), format!("{} uses '{}'", kernel_title(kernel), demangle(&site.what)))
            }));
        }
        let Overflow { bytes, limit, .. } = overflow;
        Message {
            severity: Severity::Error,
            place: notes.first().map(|(place, _)| place.clone()).unwrap_or_default(),
            text: format!(
                "all kernels together need {bytes} bytes of constant memory, and the limit is {limit} [constant-memory]"
            ),
            notes,
            advice: vec!["keep the largest tables in global memory".to_owned()],
        }
    }

    pub fn overflows(&self, overflows: &[Overflow]) -> Vec<Message> {
        let describe = |overflow: &Overflow| match &overflow.kernel {
            Some(kernel) => self.shared_overflow(kernel, overflow),
            None => self.constant_overflow(overflow),
        };
        overflows.iter().map(describe).collect()
    }
}
