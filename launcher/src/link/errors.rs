//! Explains nvlink's errors, which name a temporary file and no line, by the sources of the link's objects.

use super::inputs::Input;
use crate::blame::{self, SourceMap, Message, Printer, Severity};
use crate::kernels::record;
use crate::session::Session;
use kfarm_agent::frontends::Source;
use kfarm_image::Symbols;
use kfarm_ir::{Place, Program, demangle};
use kfarm_toolchain::complaint::{self, Overflow};
use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use tokio::sync::OnceCell;

/// Each source that is looked into costs a run of its frontends.
const MAX_SOURCES: usize = 16;

/// An object that kfarm made, and can find the lines of.
pub(super) struct LinkedObject {
    /// Each kernel, with its file as seen from the working folder.
    files: Vec<(String, String)>,
    /// Its device code for LTO, in which a symbol's name is plain to see.
    bitcode: Vec<u8>,
    symbols: Symbols,
    constant_bytes: u64,
    source: Source,
    /// Where its relative paths start, or nothing for the working folder.
    folder: PathBuf,
    module: OnceCell<String>,
}

struct Inquiry<'a> {
    session: &'a Session<'a>,
    objects: Vec<LinkedObject>,
    messages: Vec<Message>,
}

impl LinkedObject {
    pub async fn new(session: &Session<'_>, clang: &Path, input: &Input) -> Option<Self> {
        let report = record::find(session.cache.as_ref(), &input.images).await?;
        let frontends = report.frontends?;
        // Others may write to the cache, so a flag that could load code or write a file must not be run.
        let is_known = kfarm_toolchain::flags::are_harmless;
        frontends.passes.iter().all(|pass| is_known(&pass.flags)).then_some(())?;
        let mut source = Source::of_job(clang, &frontends).ok()?;
        // The object may have come from another checkout's compile.
        if let Some((own, inside)) =
            session.base.as_ref().zip(source.base.as_ref().and_then(|base| source.folder.strip_prefix(base).ok()))
        {
            (source.folder, source.base) = (own.real.join(inside).components().collect(), Some(own.real.clone()));
        }
        let (mut symbols, mut constant_bytes) = (Symbols::default(), 0);
        for image in input.images.iter().filter(|image| image.is_elf()) {
            let found = kfarm_image::symbols(&image.bytes).ok()?;
            symbols.defined.extend(found.defined);
            symbols.undefined.extend(found.undefined);
            constant_bytes += kfarm_image::resources(&image.bytes).ok()?.constant_bytes;
        }
        let folder = Some(source.folder.clone()).filter(|folder| std::env::current_dir().ok().as_ref() != Some(folder));
        let folder = folder.unwrap_or_default();
        let file = |at: kfarm_proto::KernelReport| Some((at.usage?.name, folder.join(at.file).display().to_string()));
        let files: Vec<(String, String)> =
            report.kernels.into_iter().filter(|at| !at.file.is_empty()).filter_map(file).collect();
        symbols.defined.extend(files.iter().map(|(kernel, _)| kernel.clone()));
        let bitcode =
            input.images.iter().find(|image| !image.is_elf()).map(|image| image.bytes.clone()).unwrap_or_default();
        Some(Self { files, bitcode, symbols, constant_bytes, source, folder, module: OnceCell::new() })
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|(kernel, file)| (&**kernel, &**file))
    }

    /// The object of the first of the kernels, and what is known of places in it.
    pub async fn holding<'s>(
        session: &Session<'_>,
        all: &'s [Self],
        kernels: &[String],
    ) -> (Option<&'s Self>, SourceMap<'s>) {
        match all.iter().find(|object| kernels.first().is_some_and(|first| object.symbols.defined.contains(first))) {
            Some(object) => (Some(object), object.source_map(session).await),
            None => (None, SourceMap::default()),
        }
    }

    /// Likewise for the first object whose bitcode has the symbol. LTO adds a number to a name that two objects have.
    pub async fn mentioning<'s>(
        session: &Session<'_>,
        all: &'s [Self],
        symbol: Option<&str>,
    ) -> (Option<&'s Self>, SourceMap<'s>) {
        let stem = symbol.map(|name| name.trim_end_matches(|sign: char| sign.is_ascii_digit()).trim_end_matches('.'));
        match all.iter().find(|object| stem.is_some_and(|stem| object.bitcode_has(stem))) {
            Some(object) => (Some(object), object.source_map(session).await),
            None => (None, SourceMap::default()),
        }
    }

    fn bitcode_has(&self, symbol: &str) -> bool {
        memchr::memmem::find(&self.bitcode, symbol.as_bytes()).is_some()
    }

    /// Completes the places of messages that were made with the suspect's atlas.
    pub async fn anchored(session: &Session<'_>, object: Option<&Self>, mut messages: Vec<Message>) -> Vec<Message> {
        let Some(object) = object else { return messages };
        if let Some(program) = object.source_map(session).await.program {
            blame::place_variables(session, &object.source, &program, &mut messages).await;
        }
        messages.into_iter().map(|message| object.anchor_message(message)).collect()
    }

    async fn source_map(&self, session: &Session<'_>) -> SourceMap<'_> {
        let locate = async || blame::with_lines(session, self.source.clone()).await.pop().unwrap_or_default();
        SourceMap { program: Program::parse(self.module.get_or_init(locate).await).ok(), ..SourceMap::default() }
    }

    /// Makes the place one that can be printed beside those of other sources.
    fn anchor(&self, place: Place) -> Place {
        let (file, line) = place.file.map_or((self.source.path.clone(), 0), |file| (file.into(), place.line));
        Place { file: Some(self.folder.join(file).display().to_string()), line, ..place }
    }

    fn anchor_notes(&self, notes: Vec<(Place, String)>) -> Vec<(Place, String)> {
        notes.into_iter().map(|(place, text)| (self.anchor(place), text)).collect()
    }

    fn anchor_message(&self, message: Message) -> Message {
        Message { place: self.anchor(message.place), notes: self.anchor_notes(message.notes), ..message }
    }
}

pub(crate) fn undefined_message(place: Place, symbol: &str, user: &str) -> Message {
    let advice = match symbol {
        "__muldc3" | "__mulsc3" | "__divdc3" | "__divsc3" => {
            "include <complex.h> or <complex>, which define it for the device"
        }
        _ if symbol.starts_with("__atomic_") => "use an atomic of at most 64 bits, or a critical section",
        _ => "link a definition that is inside `#pragma omp declare target`, or keep the call out of device code",
    };
    let user = if user.contains("__omp_offloading_") { "a kernel".to_owned() } else { format!("'{}'", demangle(user)) };
    let text = format!("{user} uses '{}', which has no definition on the GPU [undefined-symbol]", demangle(symbol));
    Message { severity: Severity::Error, place, text, notes: Vec::new(), advice: vec![advice.to_owned()] }
}

impl Inquiry<'_> {
    fn users<'s>(&'s self, symbol: &'s String) -> impl Iterator<Item = &'s LinkedObject> {
        self.objects
            .iter()
            .filter(move |object| object.symbols.undefined.contains(symbol) || object.bitcode_has(symbol))
            .take(MAX_SOURCES)
    }

    /// The calls that lead to these exported functions from the kernels of other sources.
    async fn callers(&self, exports: Vec<String>) -> Vec<(Place, String)> {
        let (mut seen, mut pending): (BTreeSet<String>, VecDeque<String>) =
            (exports.iter().cloned().collect(), exports.into());
        let mut notes = Vec::new();
        while let Some(function) = pending.pop_front() {
            for object in self.users(&function) {
                let source_map = object.source_map(self.session).await;
                let Some(program) = &source_map.program else { continue };
                for site in program.uses(&function) {
                    let call = (program.place(&site), format!("'{}' is called here", demangle(&function)));
                    notes.extend(
                        object
                            .anchor_notes([vec![call], source_map.trail(&program.kernels_reaching(&site), &site)].concat()),
                    );
                    pending.extend(
                        program.exports_reaching(&site).into_iter().filter(|export| seen.insert(export.clone())),
                    );
                }
            }
        }
        notes
    }

    async fn undefined(&self, symbol: &String) -> Vec<Message> {
        let mut messages = Vec::new();
        for object in self.users(symbol) {
            let source_map = object.source_map(self.session).await;
            let Some(program) = &source_map.program else { continue };
            for site in program.uses(symbol) {
                let notes = source_map.trail(&program.kernels_reaching(&site), &site);
                let message = Message { notes, ..undefined_message(program.place(&site), symbol, &site.what) };
                for mut message in LinkedObject::anchored(self.session, Some(object), vec![message]).await {
                    message.notes.extend(self.callers(program.exports_reaching(&site)).await);
                    messages.push(message);
                }
            }
        }
        messages
    }

    /// nvlink counts every function whose address is taken towards each kernel that calls through a pointer, and so
    /// names innocent kernels. They are left out where another kernel's own variables are most of the sum.
    async fn overflows(&self, overflows: &[Overflow]) -> Vec<Message> {
        let (mut guilty, mut others) = (Vec::new(), Vec::new());
        for overflow in overflows {
            let Some(kernel) = &overflow.kernel else {
                let mut largest: Vec<&LinkedObject> =
                    self.objects.iter().filter(|at| at.constant_bytes * 20 > overflow.limit).collect();
                largest.sort_by_key(|object| std::cmp::Reverse(object.constant_bytes));
                for object in largest.into_iter().take(MAX_SOURCES) {
                    guilty.push(object.anchor_message(object.source_map(self.session).await.constant_overflow(overflow)));
                }
                continue;
            };
            let Some(object) = self.objects.iter().find(|object| object.symbols.defined.contains(kernel)) else {
                continue;
            };
            let source_map = object.source_map(self.session).await;
            let list = if source_map.shared_bytes(kernel) * 2 >= overflow.bytes { &mut guilty } else { &mut others };
            list.push(object.anchor_message(source_map.shared_overflow(kernel, overflow)));
        }
        if guilty.is_empty() { others } else { guilty }
    }
}

/// What to print after the linker's own output.
pub(super) async fn explain(session: &Session<'_>, clang: &Path, inputs: &[Input], output: &str) -> String {
    let (undefined, overflows) = (complaint::undefined(output), complaint::overflows(output));
    let mut inquiry = Inquiry { session, objects: Vec::new(), messages: Vec::new() };
    for input in inputs.iter().filter(|_| !undefined.is_empty() || !overflows.is_empty()) {
        inquiry.objects.extend(LinkedObject::new(session, clang, input).await);
    }
    for symbol in &undefined {
        let messages = inquiry.undefined(symbol).await;
        inquiry.messages.extend(messages);
    }
    let messages = [inquiry.overflows(&overflows).await, inquiry.messages].concat();
    Printer { file: Path::new(""), is_the_module: false, folder: Path::new(""), colour: false }.print(messages)
}
