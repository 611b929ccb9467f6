//! Explains the device linker's errors, which name a temporary file and no line, by the sources of
//! the link's objects.

use super::job::LinkJob;
use super::linked_object::LinkedObject;
use crate::blame::{self, Message, Printer};
use crate::session::Session;
use kfarm_compiler::complaint;
use kfarm_ir::{Place, demangle};
use kfarm_target::Overflow;
use std::collections::{BTreeSet, VecDeque};
use std::path::Path;

/// Each source that is looked into costs a run of its frontends.
const MAX_SOURCES: usize = 16;

struct Inquiry<'a> {
    session: &'a Session<'a>,
    objects: Vec<LinkedObject>,
}

/// What to print after the linker's own output. `undefined` are symbols that are known to lack a
/// definition, whatever that output says.
pub(super) async fn explain(
    job: &LinkJob<'_>,
    output: &str,
    mut undefined: BTreeSet<String>,
) -> String {
    undefined.extend(complaint::undefined(output));
    let overflows = complaint::overflows(output);
    if undefined.is_empty() && overflows.is_empty() {
        return String::new();
    }
    let inquiry = Inquiry {
        session: job.session,
        objects: LinkedObject::all_of(job).await,
    };
    let mut messages = inquiry.overflows(&overflows).await;
    for symbol in &undefined {
        messages.extend(inquiry.undefined(symbol).await);
    }
    Printer::new(Path::new("")).print(messages)
}

impl Inquiry<'_> {
    fn users<'s>(&'s self, symbol: &'s String) -> impl Iterator<Item = &'s LinkedObject> {
        self.objects
            .iter()
            .filter(move |object| object.may_use(symbol))
            .take(MAX_SOURCES)
    }

    /// The calls that lead to these exported functions from the kernels of other sources.
    async fn callers(&self, exports: Vec<String>) -> Vec<(Place, String)> {
        let mut seen: BTreeSet<String> = exports.iter().cloned().collect();
        let mut pending = VecDeque::from(exports);
        let mut notes = Vec::new();
        while let Some(function) = pending.pop_front() {
            for object in self.users(&function) {
                let source_map = object.source_map(self.session).await;
                let Some(program) = &source_map.program else {
                    continue;
                };
                for site in program.uses(&function) {
                    let mut trail = vec![(
                        program.place(&site),
                        format!("'{}' is called here", demangle(&function)),
                    )];
                    trail.extend(source_map.trail(&program.kernels_reaching(&site), &site));
                    notes.extend(object.anchor_notes(trail));
                    for export in program.exports_reaching(&site) {
                        if seen.insert(export.clone()) {
                            pending.push_back(export);
                        }
                    }
                }
            }
        }
        notes
    }

    async fn undefined(&self, symbol: &String) -> Vec<Message> {
        let mut messages = Vec::new();
        for object in self.users(symbol) {
            let source_map = object.source_map(self.session).await;
            let Some(program) = &source_map.program else {
                continue;
            };
            for site in program.uses(symbol) {
                let mut message = blame::undefined_symbol(program.place(&site), symbol, &site.what);
                message.notes = source_map.trail(&program.kernels_reaching(&site), &site);
                for mut message in object.complete_places(self.session, vec![message]).await {
                    message
                        .notes
                        .extend(self.callers(program.exports_reaching(&site)).await);
                    messages.push(message);
                }
            }
        }
        messages
    }

    /// nvlink counts every function whose address is taken towards each kernel that calls through a
    /// pointer, and so names innocent kernels. They are left out where another kernel's own
    /// variables are most of the sum.
    async fn overflows(&self, overflows: &[Overflow]) -> Vec<Message> {
        let mut guilty = Vec::new();
        let mut others = Vec::new();
        for overflow in overflows {
            let Some(kernel) = &overflow.kernel else {
                guilty.extend(self.constant_overflow(overflow).await);
                continue;
            };
            let Some(object) = LinkedObject::holding(&self.objects, std::slice::from_ref(kernel))
            else {
                continue;
            };
            let source_map = object.source_map(self.session).await;
            let message = object.anchor_message(source_map.overflow(overflow));
            if source_map.shared_bytes(kernel) * 2 >= overflow.bytes {
                guilty.push(message);
            } else {
                others.push(message);
            }
        }
        if guilty.is_empty() { others } else { guilty }
    }

    /// One message for each object that takes more than a twentieth of the constant memory.
    async fn constant_overflow(&self, overflow: &Overflow) -> Vec<Message> {
        let mut largest: Vec<&LinkedObject> = self
            .objects
            .iter()
            .filter(|object| object.constant_bytes * 20 > overflow.limit)
            .collect();
        largest.sort_by_key(|object| std::cmp::Reverse(object.constant_bytes));
        let mut messages = Vec::new();
        for object in largest.into_iter().take(MAX_SOURCES) {
            let source_map = object.source_map(self.session).await;
            messages.push(object.anchor_message(source_map.overflow(overflow)));
        }
        messages
    }
}
