//! Explains an overflow of shared or constant memory by the variables that fill it.

use super::message::{Message, Severity, kernel_title};
use super::source_map::SourceMap;
use kfarm_ir::{Place, Program, Site, Space, demangle};
use kfarm_target::Overflow;

const MAX_VARIABLES: usize = 10;

struct Variable {
    name: String,
    place: Place,
    bytes: u64,
    /// The kernels that reach the variable.
    kernels: Vec<String>,
}

impl Variable {
    fn note(&self) -> (Place, String) {
        (
            self.place.clone(),
            format!("'{}' takes {} bytes", self.name, self.bytes),
        )
    }
}

/// Line info does not cover variables, so one without a place is shown where it is first used.
fn place_of(program: &Program<'_>, variable: &Site) -> Place {
    let own = program.place(variable);
    if own.file.is_some() {
        return own;
    }
    let uses = program.uses(&variable.what);
    uses.iter()
        .map(|site| program.place(site))
        .find(|place| place.file.is_some())
        .unwrap_or(own)
}

impl SourceMap<'_> {
    /// The variables in one kind of memory, the largest first.
    fn variables(&self, space: Space) -> Vec<Variable> {
        let Some(program) = &self.program else {
            return Vec::new();
        };
        let mut variables = Vec::new();
        for (site, bytes) in program.variables(space) {
            variables.push(Variable {
                name: demangle(&site.what),
                place: place_of(program, &site),
                bytes,
                kernels: program.kernels_reaching(&site),
            });
        }
        variables.sort_by_key(|variable| std::cmp::Reverse(variable.bytes));
        variables
    }

    fn shared_variables(&self, kernel: &String) -> Vec<Variable> {
        let mut variables = self.variables(Space::Shared);
        variables.retain(|variable| variable.kernels.contains(kernel));
        variables
    }

    /// How much shared memory the kernel's own variables take.
    pub(crate) fn shared_bytes(&self, kernel: &String) -> u64 {
        self.shared_variables(kernel)
            .iter()
            .map(|variable| variable.bytes)
            .sum()
    }

    pub(crate) fn overflow(&self, overflow: &Overflow) -> Message {
        match &overflow.kernel {
            Some(kernel) => self.shared_overflow(kernel, overflow),
            None => self.constant_overflow(overflow),
        }
    }

    fn shared_overflow(&self, kernel: &String, overflow: &Overflow) -> Message {
        let Overflow { bytes, limit, .. } = overflow;
        let title = kernel_title(kernel);
        Message {
            severity: Severity::Error,
            place: self.kernel_place(kernel),
            text: format!(
                "{title} needs {bytes} bytes of shared memory, \
                 and the limit is {limit} [shared-memory]"
            ),
            notes: self
                .shared_variables(kernel)
                .iter()
                .take(MAX_VARIABLES)
                .map(Variable::note)
                .collect(),
            advice: vec![
                "use smaller tiles, or keep the largest arrays in global memory".to_owned(),
            ],
        }
    }

    /// This source's share of the blame, placed at its largest variable.
    fn constant_overflow(&self, overflow: &Overflow) -> Message {
        let mut notes = Vec::new();
        for variable in self.variables(Space::Constant).iter().take(MAX_VARIABLES) {
            notes.push(variable.note());
            for kernel in &variable.kernels {
                notes.push((
                    self.kernel_place(kernel),
                    format!("{} uses '{}'", kernel_title(kernel), variable.name),
                ));
            }
        }
        let Overflow { bytes, limit, .. } = overflow;
        Message {
            severity: Severity::Error,
            place: notes
                .first()
                .map(|(place, _)| place.clone())
                .unwrap_or_default(),
            text: format!(
                "all kernels together need {bytes} bytes of constant memory, \
                 and the limit is {limit} [constant-memory]"
            ),
            notes,
            advice: vec!["keep the largest tables in global memory".to_owned()],
        }
    }
}
