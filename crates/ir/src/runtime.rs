//! What names mean to clang's OpenMP code generator and its device runtime.

use crate::module::{Module, SymbolId};
use crate::symbol::{Shape, Symbol};
use kfarm_target::{OffloadModel, Target};
use rustc_hash::FxHashSet;

pub(crate) const KERNEL_PREFIX: &str = OffloadModel::OPENMP.kernel_prefix;

/// How the variables start that configure OpenMP's device runtime.
pub(crate) const SETTING_PREFIX: &str = "__omp_rtl_";

/// The variables that the host finds by adding a suffix to a kernel's name.
pub(crate) const KERNEL_SUFFIXES: [&str; 4] = [
    "_kernel_environment",
    "_dynamic_environment",
    "_exec_mode",
    "_nested_parallelism",
];

/// The host finds a `declare target link` variable through a pointer with this suffix.
pub(crate) const LINK_POINTER_SUFFIX: &str = "_decl_tgt_ref_ptr";

/// Calls that the optimiser adds after the runtime was linked in. They read only hardware registers
/// or wait at a hardware barrier, so the copy that the stock link supplies is as good as the
/// piece's own.
pub const STATELESS: &[&str] = &[
    "__kmpc_get_warp_size",
    "__kmpc_barrier_simple_generic",
    "__kmpc_barrier_simple_spmd",
    "__kmpc_get_hardware_num_threads_in_block",
    "__kmpc_get_hardware_thread_id_in_block",
];

/// The declaration of one of `STATELESS`.
pub(crate) fn stateless_declaration(name: &str) -> String {
    if name.starts_with("__kmpc_barrier") {
        format!("declare void @{name}(ptr, i32)")
    } else {
        format!("declare i32 @{name}()")
    }
}

/// How a kernel's threads start. The numbers are LLVM's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ExecutionMode {
    /// The first thread starts alone, and the others wait for parallel regions.
    Generic = 1,
    /// All threads run the kernel from its start.
    Spmd = 2,
}

/// The mode of a kernel, if this is its environment. The mode is the third field.
pub(crate) fn execution_mode(symbol: &Symbol) -> Option<ExecutionMode> {
    if !symbol.name.ends_with(KERNEL_SUFFIXES[0]) {
        return None;
    }
    let (_, fields) = symbol.text.split_once("{ i8 ")?;
    match fields.split(", ").nth(2)? {
        "i8 1" => Some(ExecutionMode::Generic),
        // The optimiser gives 3 to a generic-mode kernel that it has made an SPMD one.
        "i8 2" | "i8 3" => Some(ExecutionMode::Spmd),
        _ => None,
    }
}

/// Library functions that the device runtime defines.
const LIBRARY: &[&str] = &["memcmp", "memset", "__assert_fail"];

/// Whether a GPU's driver supplies the function when it loads an image.
pub fn is_driver_function(name: &str) -> bool {
    Target::descriptions().any(|target| target.driver_functions.contains(&name))
}

/// For a function of a vendor's maths library, its name without the vendor's prefix.
pub(crate) fn math_function(name: &str) -> Option<&str> {
    Target::descriptions()
        .find_map(|target| name.strip_prefix(target.math_library.as_ref()?.function_prefix))
}

/// The names of the metadata with which any target marks kernels.
pub(crate) fn kernel_annotations() -> impl Iterator<Item = &'static str> {
    Target::descriptions().filter_map(|target| target.kernel_annotations)
}

/// Whether a function has the calling convention of any target's kernels.
pub(crate) fn has_kernel_convention(symbol: &Symbol) -> bool {
    let header = symbol.text.lines().next().unwrap_or_default();
    Target::descriptions()
        .filter_map(|target| target.kernel_convention)
        .any(|convention| header.split(' ').any(|word| word == convention))
}

pub(crate) fn is_runtime(name: &str) -> bool {
    [
        "__kmpc_",
        "omp_",
        "ompx_",
        "__llvm_omp_",
        "llvm_omp_",
        "_ZN4ompx",
    ]
    .iter()
    .any(|prefix| name.starts_with(prefix))
}

pub(crate) fn is_reduction(name: &str) -> bool {
    is_runtime(name) && name.contains("reduce")
}

/// Whether the toolchain supplies the symbol, so that a call to it never comes back into the user's
/// code.
pub(crate) fn is_provided(name: &str) -> bool {
    is_runtime(name)
        || math_function(name).is_some()
        || LIBRARY.contains(&name)
        || is_driver_function(name)
}

pub(crate) fn is_kernel(symbol: &Symbol) -> bool {
    symbol.shape == Shape::Function
        && symbol.defined
        && !symbol.linkage.is_local()
        && (symbol.is_launched || symbol.name.starts_with(KERNEL_PREFIX))
}

/// The symbols that the module marks as kernels, in either of LLVM's ways.
pub(crate) fn marked_kernels(module: &Module) -> FxHashSet<SymbolId> {
    let annotations = kernel_annotations().flat_map(|name| module.nodes_of(name));
    let annotated = annotations
        .filter(|node| node.contains("!\"kernel\""))
        .flat_map(|node| module.references(node));
    let by_convention =
        (0..module.symbols.len()).filter(|&id| has_kernel_convention(&module.symbols[id]));
    annotated.chain(by_convention).collect()
}

/// The variables that are named after a kernel, as `k_kernel_environment` is after `k`.
pub(crate) fn variables_of_kernel(
    module: &Module,
    kernel: SymbolId,
) -> impl Iterator<Item = SymbolId> {
    let name = module.symbols[kernel].name;
    KERNEL_SUFFIXES.iter().filter_map(move |suffix| {
        module
            .by_name
            .get(format!("{name}{suffix}").as_str())
            .copied()
    })
}

/// The constants that configure any target's own libraries.
pub(crate) fn target_settings() -> impl Iterator<Item = &'static str> {
    Target::descriptions()
        .flat_map(|target| target.settings)
        .copied()
}

/// A constant that configures the runtime linked into the same module.
pub(crate) fn is_setting(symbol: &Symbol) -> bool {
    symbol.defined
        && (symbol.name.starts_with(SETTING_PREFIX)
            || target_settings().any(|name| name == symbol.name))
}

/// A row of the table of kernels and variables that the host registers.
pub(crate) fn is_entry(symbol: &Symbol) -> bool {
    symbol
        .section
        .is_some_and(|section| OffloadModel::OPENMP.entry_sections.contains(&section))
}

pub(crate) fn is_entry_name(symbol: &Symbol) -> bool {
    symbol.name.contains("offloading.entry_name")
}

/// Whether a piece may leave the symbol to the link. That would take a function with state from a
/// second copy of the runtime, which the piece's kernels never set up.
pub(crate) fn may_stay_undefined(name: &str) -> bool {
    !is_provided(name) || STATELESS.contains(&name) || is_driver_function(name)
}
