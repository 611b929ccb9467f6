//! Why a module is not provably safe to split.

use crate::lex::{self, Kind};
use crate::module::{Module, excerpt};
use crate::runtime;
use crate::symbol::{Linkage, Shape, Symbol};

#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq)]
pub enum WholeReason {
    #[error("the module has a construct that the splitter does not know: {0}")]
    UnknownConstruct(String),
    #[error("assembly in the module may name its symbols: {0}")]
    Assembly(String),
    #[error("the module defines {0}, which the device runtime may bind to")]
    DefinesRuntime(String),
    #[error("code in the module refers to the kernel {0}")]
    KernelReferenced(String),
    #[error("a piece left {0} undefined, and that function may need the runtime's state")]
    UndefinedRuntime(String),
    #[error(
        "other files can call {functions}, which uses {state}, and shares that state with every kernel of the module"
    )]
    ExposedState { functions: String, state: String },
}

impl WholeReason {
    /// A short, stable name for statistics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::UnknownConstruct(_) => "unknown-construct",
            Self::Assembly(_) => "assembly",
            Self::DefinesRuntime(_) => "defines-runtime",
            Self::KernelReferenced(_) => "kernel-referenced",
            Self::UndefinedRuntime(_) => "undefined-runtime",
            Self::ExposedState { .. } => "exposed-state",
        }
    }
}

const NAMED_METADATA: &[&str] = &[
    "llvm.commandline",
    "llvm.dbg.cu",
    "llvm.dependent-libraries",
    "llvm.errno.tbaa",
    "llvm.ident",
    "llvm.linker.options",
    "llvm.module.flags",
    "llvm.offloading.symbols",
    "nvvmir.version",
    "omp_offload.info",
    "opencl.ocl.version",
];

/// Named metadata with a node for each of some symbols.
pub(crate) fn symbol_lists() -> impl Iterator<Item = &'static str> {
    runtime::kernel_annotations().chain(["llvm.offloading.symbols"])
}

pub(crate) const COMPILER_USED: &str = "llvm.compiler.used";
pub(crate) const USED_LISTS: [&str; 2] = ["llvm.used", COMPILER_USED];
pub(crate) const STRUCTOR_LISTS: [&str; 2] = ["llvm.global_ctors", "llvm.global_dtors"];

fn unknown(text: &str) -> WholeReason {
    WholeReason::UnknownConstruct(excerpt(text))
}

/// Checks a module's top level. Function bodies are checked as they are scanned.
pub(crate) fn check(module: &Module) -> Result<(), WholeReason> {
    if let Some(line) = module.unknown.iter().chain(&module.numbered_types).next() {
        if line.starts_with("module asm") {
            return Err(WholeReason::Assembly(excerpt(line)));
        }
        return Err(unknown(line));
    }
    check_metadata(module)?;

    // A texture or a managed variable would lose its mark in a piece that only declares it.
    let mut marked = runtime::kernel_annotations().flat_map(|name| module.nodes_of(name));
    if let Some(node) = marked.find(|node| {
        module.is_closed
            && module
                .references(node)
                .any(|id| !module.symbols[id].is_code())
    }) {
        return Err(unknown(node));
    }
    let blockaddress = memchr::memmem::Finder::new("blockaddress(");
    for symbol in module.definitions() {
        let leads_comdat = symbol.linkage.is_local() && symbol.comdat == Some(symbol.name);
        if !is_understood(module, symbol)
            || leads_comdat
            || blockaddress.find(symbol.text.as_bytes()).is_some()
        {
            return Err(unknown(symbol.text));
        }
        if !module.is_closed && !symbol.linkage.is_local() && runtime::is_provided(symbol.name) {
            return Err(WholeReason::DefinesRuntime(symbol.name.to_owned()));
        }
    }
    Ok(())
}

/// Metadata may name a symbol only where the printer knows what to do in a piece that lacks the
/// symbol.
pub(crate) fn check_metadata(module: &Module) -> Result<(), WholeReason> {
    for (name, _) in &module.named_metadata {
        if !NAMED_METADATA.contains(name) && !symbol_lists().any(|known| known == *name) {
            return Err(unknown(&format!("!{name}")));
        }
    }
    let annotations: rustc_hash::FxHashSet<&str> = symbol_lists()
        .flat_map(|name| module.nodes_of(name))
        .filter(|node| node.starts_with("!{ptr "))
        .collect();
    let strange = module.metadata.values().copied().filter(|node| {
        names_a_symbol(node)
            && !node.starts_with("!DITemplateValueParameter(")
            && !annotations.contains(node)
    });
    match strange.min() {
        Some(node) => Err(unknown(node)),
        None => Ok(()),
    }
}

fn names_a_symbol(node: &str) -> bool {
    node.contains('@') && lex::names_of(node, Kind::Global).next().is_some()
}

fn is_understood(module: &Module, symbol: &Symbol) -> bool {
    match symbol.shape {
        Shape::IFunc => false,
        Shape::Alias => {
            let Some(target) = module.references(symbol.rest()).next() else {
                return false;
            };
            let target = &module.symbols[target];
            target.shape == Shape::Function
                && !target.linkage.is_interposable()
                && !symbol.linkage.is_interposable()
        }
        Shape::Variable if symbol.linkage == Linkage::Appending => {
            USED_LISTS.contains(&symbol.name) || STRUCTOR_LISTS.contains(&symbol.name)
        }
        // Code may find a variable through the bounds of its section, without naming it.
        Shape::Variable => {
            symbol.section.is_none() || runtime::is_entry(symbol) || runtime::is_entry_name(symbol)
        }
        Shape::Function => symbol.comdat.is_none() || !runtime::is_kernel(symbol),
    }
}
