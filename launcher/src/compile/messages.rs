//! What a compile tells the user: its tools' warnings, its repairs and hazards, and its errors.

use crate::blame::{self, Blame, Printer, SourceMap, kernel_title};
use crate::device_backend::Backend;
use crate::device_code::{DeviceCode, add_stored_warnings};
use crate::error::CompileError;
use crate::executor::Executor;
use crate::object_report::KernelFiles;
use crate::session::Session;
use kfarm_compiler::Unit;
use kfarm_compiler::diagnostics::Merger;
use kfarm_frontend::Source;
use kfarm_proto::{Failure, Origin, Pass};

pub(super) struct FailedDevice {
    /// The device's position among the unit's.
    pub number: usize,
    pub backend: Backend,
    pub failure: Failure,
}

fn has_colour(unit: &Unit) -> bool {
    unit.has_flag("-fcolor-diagnostics")
}

fn printer(unit: &Unit) -> Printer<'_> {
    Printer {
        colour: has_colour(unit),
        ..Printer::new(&unit.source)
    }
}

pub(super) fn of_frontends(passes: &[Pass]) -> Merger {
    let mut merger = Merger::default();
    for pass in passes {
        merger.add(&pass.diagnostics);
    }
    merger
}

/// The warnings of the frontends and the backends, each shown once.
pub(super) fn of_tools(
    unit: &Unit,
    passes: &[Pass],
    devices: &[DeviceCode],
    of_host_backend: &str,
) -> Vec<u8> {
    let mut merger = of_frontends(passes);
    for code in devices {
        code.add_warnings(&mut merger, has_colour(unit));
    }
    add_stored_warnings(&mut merger, of_host_backend, has_colour(unit));
    merger.finish()
}

/// A warning for each hazard, and a note for each kernel that was repaired.
pub(super) async fn of_findings(
    session: &Session<'_>,
    unit: &Unit,
    devices: &[DeviceCode],
    files: &KernelFiles<'_>,
) -> String {
    if unit.has_flag("-w") {
        return String::new();
    }
    let mut modules = Vec::new();
    if devices.iter().any(|code| !code.hazards().is_empty()) {
        modules = blame::with_lines(session, Source::of_unit(unit)).await;
    }
    let mut messages = Vec::new();
    for (number, code) in devices.iter().enumerate() {
        let source_map = SourceMap::new(modules.get(number).map(String::as_str), files.clone());
        messages.extend(source_map.warnings(&code.hazards()));
        messages.extend(source_map.repair_notes(&code.repairs()));
    }
    printer(unit).print(messages)
}

/// The frontends' warnings, and then an error for each kernel that a backend failed on.
pub(super) async fn of_failures(
    executor: &Executor<'_>,
    unit: &Unit,
    passes: &[Pass],
    failed: &[FailedDevice],
    files: &KernelFiles<'_>,
) -> CompileError {
    let source = Source::of_unit(unit);
    let modules = blame::with_lines(executor.session, source.clone()).await;
    let mut messages = Vec::new();
    let mut pieces = Vec::new();
    for FailedDevice {
        number,
        backend,
        failure,
    } in failed
    {
        let source_map = &SourceMap::new(modules.get(*number).map(String::as_str), files.clone());
        let blame = Blame {
            executor,
            backend,
            source_map,
        };
        let mut errors = blame
            .errors(&failure.pieces, source_map.program.as_ref())
            .await;
        if let Some(program) = &source_map.program {
            blame::place_variables(executor.session, &source, program, &mut errors).await;
        }
        messages.extend(errors);
        pieces.extend_from_slice(&failure.pieces);
    }
    let mut errors = of_frontends(passes).finish();
    errors.extend(printer(unit).print(messages).bytes());
    let cause = pieces.first().map_or("", |piece| &piece.message);
    blame::verdict(errors, &pieces, cause)
}

/// What was compiled and what was reused, for `kfarm explain`.
pub(super) fn of_work(devices: &[DeviceCode], host: Origin) -> Vec<String> {
    let mut lines = Vec::new();
    let mut reused = 0;
    for piece in devices.iter().flat_map(|code| &code.pieces) {
        if piece.origin == Origin::Cache {
            reused += piece.kernels.len();
            continue;
        }
        for kernel in &piece.kernels {
            lines.push(match kfarm_ir::kernel_origin(kernel) {
                Some((_, line)) => format!("compiled {} at line {line}", kernel_title(kernel)),
                None => format!("compiled {}", kernel_title(kernel)),
            });
        }
    }
    let host = if host == Origin::Cache {
        "reused"
    } else {
        "compiled"
    };
    lines.push(format!("reused {reused} kernels, and {host} the host code"));
    lines
}
