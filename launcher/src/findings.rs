//! What a unit's device backends have to tell the user: their errors, or their warnings and repairs.

use crate::assemble::{restorer, result_of};
use crate::blame::{self, SourceMap, Blame, Printer};
use crate::error::{Fallback, CompileError};
use crate::unit::UnitCompile;
use kfarm_ir::Program;
use kfarm_proto::{ActionResult, Failure, Finding, ModuleRequest, ModuleResult};
use std::collections::HashMap;
use std::path::Path;

/// The findings of one kind in all of a module's pieces, with real names.
pub(crate) fn collect(module: &ModuleResult, kind: fn(&ActionResult) -> &[Finding]) -> Vec<Finding> {
    let mut all = Vec::new();
    for piece in &module.pieces {
        let found = result_of(piece.outcome.as_ref()).map_or(&[][..], kind);
        all.extend(found.iter().map(|finding| finding.clone().renamed(restorer(piece))));
    }
    all
}

impl UnitCompile<'_> {
    fn printer(&self) -> Printer<'_> {
        Printer { file: &self.unit.source, is_the_module: false, folder: Path::new(""), colour: self.has_colour() }
    }

    /// `failures` has an element for each device. `files` gives the file of each kernel.
    pub(crate) async fn blame(
        &self,
        failures: &[(&ModuleRequest, Option<&Failure>)],
        files: &HashMap<&str, &str>,
        mut printed: Vec<u8>,
    ) -> CompileError {
        let modules = blame::with_lines(self.session, self.source()).await;
        let mut messages = Vec::new();
        for (number, (request, failure)) in failures.iter().enumerate() {
            let (Some(failure), Some(toolchain), Some(options)) = (failure, &request.toolchain, &request.options)
            else {
                continue;
            };
            let program = modules.get(number).and_then(|module| Program::parse(module).ok());
            let source_map = &SourceMap { program, files: files.clone() };
            let blame = Blame { executor: self.executor, toolchain, options, source_map };
            let mut errors = blame.errors(&failure.pieces, source_map.program.as_ref()).await;
            if let Some(program) = &source_map.program {
                blame::place_variables(self.session, &self.source(), program, &mut errors).await;
            }
            messages.extend(errors);
        }
        printed.extend(self.printer().print(messages).bytes());
        let mut pieces =
            failures.iter().filter_map(|(_, failure)| *failure).flat_map(|failure| &failure.pieces).peekable();
        let first = pieces.peek().map(|first| first.message.clone()).unwrap_or_default();
        match pieces.any(blame::is_explained) {
            true => CompileError::Rejected(printed),
            false => CompileError::Unexplained { errors: printed, fallback: Fallback::new("compiler-failed", first) },
        }
    }

    pub(crate) async fn remarks(&self, modules: &[ModuleResult], files: &HashMap<&str, &str>) -> String {
        if self.unit.frontend_flags.iter().any(|flag| flag == "-w") {
            return String::new();
        }
        let hazards: Vec<_> = modules.iter().map(|module| collect(module, |result| &result.hazards)).collect();
        let located = match hazards.iter().all(Vec::is_empty) {
            true => Vec::new(),
            false => blame::with_lines(self.session, self.source()).await,
        };
        let mut messages = Vec::new();
        for (number, (module, hazards)) in modules.iter().zip(&hazards).enumerate() {
            let program = located.get(number).and_then(|module| Program::parse(module).ok());
            let source_map = SourceMap { program, files: files.clone() };
            messages.extend(source_map.warnings(hazards));
            messages.extend(source_map.repair_notes(&collect(module, |result| &result.repairs)));
        }
        self.printer().print(messages)
    }
}
