//! An object of a link that kfarm made, and whose source lines it can therefore find.

use super::inputs::Input;
use super::job::LinkJob;
use crate::blame::{self, Message, SourceMap};
use crate::object_report::{self, KernelFiles};
use crate::session::Session;
use bstr::ByteSlice;
use kfarm_compiler::clang::flags;
use kfarm_frontend::Source;
use kfarm_image::Symbols;
use kfarm_ir::Place;
use kfarm_telemetry::OrLog;
use std::path::{Path, PathBuf};
use tokio::sync::OnceCell;
use tracing::debug;

const NO_LINES: &str = "an object's messages will lack their lines";

pub(super) struct LinkedObject {
    /// Each kernel, with its file as seen from the working folder.
    files: Vec<(String, String)>,
    /// The device code for LTO, in which a symbol's name is plain to see.
    bitcode: Vec<u8>,
    symbols: Symbols,
    pub constant_bytes: u64,
    source: Source,
    /// Where the source's relative paths start. This is empty for the working folder.
    folder: PathBuf,
    /// The device modules with line info, which cost a run of the frontends.
    modules: OnceCell<Vec<String>>,
}

impl LinkedObject {
    pub async fn all_of(job: &LinkJob<'_>) -> Vec<Self> {
        let mut objects = Vec::new();
        for input in &job.inputs {
            objects.extend(Self::new(job.session, &job.clang(), input).await);
        }
        objects
    }

    async fn new(session: &Session<'_>, clang: &Path, input: &Input) -> Option<Self> {
        let Some(report) = object_report::find(session.cache.as_ref(), &input.images).await else {
            debug!(
                "the cache does not know the source of {}",
                input.title(Path::new(""))
            );
            return None;
        };
        let source = source_of(session, clang, &report.frontends?)?;
        let mut folder = source.folder.clone();
        if std::env::current_dir().is_ok_and(|working| working == folder) {
            folder = PathBuf::new();
        }
        let mut object = Self {
            files: Vec::new(),
            bitcode: Vec::new(),
            symbols: Symbols::default(),
            constant_bytes: 0,
            source,
            folder,
            modules: OnceCell::new(),
        };
        for image in &input.images {
            if image.is_elf() {
                object.add_image(&image.bytes).or_log(NO_LINES)?;
            } else if object.bitcode.is_empty() {
                object.bitcode.clone_from(&image.bytes);
            }
        }
        for kernel in report.kernels {
            if let Some(usage) = kernel.usage
                && !kernel.file.is_empty()
            {
                let file = object.folder.join(kernel.file).display().to_string();
                object.symbols.defined.extend([usage.name.clone()]);
                object.files.push((usage.name, file));
            }
        }
        Some(object)
    }

    fn add_image(&mut self, image: &[u8]) -> Result<(), kfarm_image::Error> {
        let symbols = kfarm_image::symbols(image)?;
        self.symbols.defined.extend(symbols.defined);
        self.symbols.undefined.extend(symbols.undefined);
        self.constant_bytes += kfarm_image::resources(image)?.constant_bytes;
        Ok(())
    }

    /// The object that defines the first of the kernels.
    pub fn holding<'a>(all: &'a [Self], kernels: &[String]) -> Option<&'a Self> {
        let first = kernels.first()?;
        all.iter()
            .find(|object| object.symbols.defined.contains(first))
    }

    /// The first object whose bitcode has the symbol. LTO adds a number to a name that two objects
    /// have.
    pub fn mentioning<'a>(all: &'a [Self], symbol: &str) -> Option<&'a Self> {
        let stem = symbol
            .trim_end_matches(|sign: char| sign.is_ascii_digit())
            .trim_end_matches('.');
        all.iter().find(|object| object.bitcode.contains_str(stem))
    }

    pub fn may_use(&self, symbol: &String) -> bool {
        self.symbols.undefined.contains(symbol) || self.bitcode.contains_str(symbol)
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files
            .iter()
            .map(|(kernel, file)| (kernel.as_str(), file.as_str()))
    }

    pub async fn source_map(&self, session: &Session<'_>) -> SourceMap<'_> {
        self.source_map_for(session, "").await
    }

    /// As `source_map`, from the module for this GPU if there are several.
    pub async fn source_map_for(&self, session: &Session<'_>, processor: &str) -> SourceMap<'_> {
        let modules = self
            .modules
            .get_or_init(|| blame::with_lines(session, self.source.clone()))
            .await;
        let attribute = format!("\"target-cpu\"=\"{processor}\"");
        let module = modules
            .iter()
            .find(|module| module.contains(&attribute))
            .or(modules.last());
        SourceMap::new(module.map(String::as_str), KernelFiles::new())
    }

    /// Gives variables their lines in messages that were made with this object's source map, and
    /// anchors them.
    pub async fn complete_places(
        &self,
        session: &Session<'_>,
        mut messages: Vec<Message>,
    ) -> Vec<Message> {
        if let Some(program) = self.source_map(session).await.program {
            blame::place_variables(session, &self.source, &program, &mut messages).await;
        }
        messages
            .into_iter()
            .map(|message| self.anchor_message(message))
            .collect()
    }

    /// Makes the place one that can be printed beside those of other sources.
    fn anchor(&self, place: Place) -> Place {
        let (file, line) = match &place.file {
            Some(file) => (Path::new(file), place.line),
            None => (self.source.path.as_path(), 0),
        };
        Place {
            file: Some(self.folder.join(file).display().to_string()),
            line,
            ..place
        }
    }

    pub fn anchor_notes(&self, notes: Vec<(Place, String)>) -> Vec<(Place, String)> {
        notes
            .into_iter()
            .map(|(place, text)| (self.anchor(place), text))
            .collect()
    }

    pub fn anchor_message(&self, message: Message) -> Message {
        Message {
            place: self.anchor(message.place),
            notes: self.anchor_notes(message.notes),
            ..message
        }
    }
}

/// The source that an object's report names, if its frontends are safe to run.
fn source_of(
    session: &Session<'_>,
    clang: &Path,
    frontends: &kfarm_proto::Frontends,
) -> Option<Source> {
    // Others may write to the cache, so a flag that could load code or write a file must not be
    // run.
    if !frontends
        .passes
        .iter()
        .all(|pass| flags::are_harmless(&pass.flags))
    {
        debug!(
            "{NO_LINES}, since the flags of {} are not known to be harmless",
            frontends.source
        );
        return None;
    }
    let mut source = Source::of_job(clang, frontends).or_log(NO_LINES)?;
    // The object may have come from another checkout's compile.
    if let (Some(own), Some(base)) = (&session.base, &source.base)
        && let Ok(inside) = source.folder.strip_prefix(base)
    {
        source.folder = own.real.join(inside).components().collect();
        source.base = Some(own.real.clone());
    }
    Some(source)
}
