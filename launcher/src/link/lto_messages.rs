//! The errors and warnings of device LTO, placed in the sources of the link's objects.

use super::job::LinkJob;
use super::linked_object::LinkedObject;
use crate::blame::{self, Blame, Message, Printer, SourceMap};
use crate::console::show;
use crate::device_backend::Backend;
use crate::device_code::DeviceCode;
use crate::error::CompileError;
use crate::executor::Executor;
use crate::object_report::KernelFiles;
use crate::session::Session;
use kfarm_compiler::diagnostics::Merger;
use kfarm_proto::Failure;

fn print(messages: Vec<Message>) -> String {
    Printer::new("device LTO".as_ref()).print(messages)
}

/// `module` is the linked module whose pieces failed.
pub(super) async fn of_failure(
    executor: &Executor<'_>,
    backend: &Backend,
    module: &str,
    failure: &Failure,
    objects: &[LinkedObject],
) -> CompileError {
    let session = executor.session;
    let linked = SourceMap::new(Some(module), KernelFiles::new());
    let mut messages = Vec::new();
    for piece in &failure.pieces {
        let alone = std::slice::from_ref(piece);
        let mut object = LinkedObject::holding(objects, &piece.kernels);
        // No kernel leads to the source of a piece of variables. The linked module shows which
        // variable is at fault.
        if piece.kernels.is_empty()
            && let Some(program) = &linked.program
        {
            let blame = Blame {
                executor,
                backend,
                source_map: &linked,
            };
            let errors = blame.errors(alone, Some(program)).await;
            let variable = errors
                .iter()
                .find_map(|message| program.symbol_at(&message.place));
            object = variable.and_then(|name| LinkedObject::mentioning(objects, &name));
        }
        let source_map = &source_map_of(session, object).await;
        let blame = Blame {
            executor,
            backend,
            source_map,
        };
        let errors = blame.errors(alone, linked.program.as_ref()).await;
        messages.extend(placed_in(session, object, errors).await);
    }
    blame::verdict(print(messages).into(), &failure.pieces, &failure.message)
}

pub(super) async fn show_warnings(
    session: &Session<'_>,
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
        let warnings = source_map_of(session, object).await.warnings(&[hazard]);
        messages.extend(placed_in(session, object, warnings).await);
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
