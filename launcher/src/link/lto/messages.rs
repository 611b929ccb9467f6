//! The errors and warnings of device LTO, placed in the sources of the link's objects.

use super::module::LinkedModule;
use crate::blame::{self, Blame, Message, Printer, SourceMap};
use crate::console::show;
use crate::device_backend::Backend;
use crate::device_code::DeviceCode;
use crate::error::CompileError;
use crate::executor::Executor;
use crate::link::job::LinkJob;
use crate::link::linked_object::LinkedObject;
use crate::object_report::KernelFiles;
use crate::session::Session;
use kfarm_compiler::complaint;
use kfarm_compiler::diagnostics::Merger;
use kfarm_proto::Failure;

fn print(messages: Vec<Message>) -> String {
    Printer::new("device LTO".as_ref()).print(messages)
}

pub(super) async fn of_failure(
    executor: &Executor<'_>,
    backend: &Backend,
    module: &LinkedModule,
    failure: &Failure,
    objects: &[LinkedObject],
) -> CompileError {
    let session = executor.session;
    let linked = Blame {
        executor,
        backend,
        source_map: &SourceMap::new(Some(&module.text), KernelFiles::new()),
    };
    // A piece may hold the kernels of several objects, so each guilty one is placed by itself.
    let pieces: Vec<Failure> = failure.pieces.iter().flat_map(by_overflow).collect();
    let mut messages = Vec::new();
    for guilty in linked
        .narrow(&pieces, linked.source_map.program.as_ref())
        .await
    {
        let alone = std::slice::from_ref(&guilty);
        let Some(object) = culprit(&linked, &guilty, objects).await else {
            messages.extend(linked.errors(alone, None).await);
            continue;
        };
        let source_map = &object
            .source_map_for(session, module.target.processor())
            .await;
        // The backend names a place only in code that has line info.
        let lacks_place =
            guilty.place.is_empty() && guilty.causes.is_empty() && !guilty.kernels.is_empty();
        let with_lines = source_map.program.as_ref().filter(|_| lacks_place);
        let errors = Blame {
            source_map,
            ..linked
        }
        .errors(alone, with_lines)
        .await;
        messages.extend(object.complete_places(session, errors).await);
    }
    blame::verdict(print(messages).into(), &failure.pieces, &failure.message)
}

/// One failure for each kernel that needs too much shared memory, or else the piece's own.
fn by_overflow(piece: &Failure) -> Vec<Failure> {
    let mut failures = Vec::new();
    for line in piece.diagnostics.lines() {
        for kernel in complaint::overflows(line)
            .into_iter()
            .filter_map(|overflow| overflow.kernel)
        {
            failures.push(Failure {
                kernels: vec![kernel],
                diagnostics: line.to_owned(),
                ..piece.clone()
            });
        }
    }
    if failures.is_empty() {
        failures.push(piece.clone());
    }
    failures
}

/// The object whose code has failed, if kfarm made it.
async fn culprit<'a>(
    linked: &Blame<'_>,
    failure: &Failure,
    objects: &'a [LinkedObject],
) -> Option<&'a LinkedObject> {
    if !failure.kernels.is_empty() {
        return LinkedObject::holding(objects, &failure.kernels);
    }
    // No kernel leads to the source of a piece of variables. The linked module shows which variable
    // is at fault.
    let program = linked.source_map.program.as_ref()?;
    let errors = linked.errors(std::slice::from_ref(failure), None).await;
    let variable = errors
        .iter()
        .find_map(|message| program.symbol_at(&message.place))?;
    LinkedObject::mentioning(objects, &variable)
}

pub(super) async fn show_warnings(
    job: &LinkJob<'_>,
    code: &DeviceCode,
    files: &KernelFiles<'_>,
    objects: &[LinkedObject],
) {
    let mut merger = Merger::default();
    code.add_warnings(&mut merger, false);
    show(merger.finish());
    if job.command.stock.has("-w") {
        return;
    }
    let mut messages = SourceMap::new(None, files.clone()).repair_notes(&code.repairs());
    for hazard in code.hazards() {
        let object = LinkedObject::holding(objects, &hazard.kernels);
        let warnings = source_map_of(job.session, object).await.warnings(&[hazard]);
        messages.extend(placed_in(job.session, object, warnings).await);
    }
    show(print(messages));
}

async fn source_map_of<'a>(
    session: &Session<'_>,
    object: Option<&'a LinkedObject>,
) -> SourceMap<'a> {
    match object {
        Some(object) => object.source_map(session).await,
        None => SourceMap::default(),
    }
}

async fn placed_in(
    session: &Session<'_>,
    object: Option<&LinkedObject>,
    messages: Vec<Message>,
) -> Vec<Message> {
    match object {
        Some(object) => object.complete_places(session, messages).await,
        None => messages,
    }
}
