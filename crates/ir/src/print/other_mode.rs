//! A stand-in for the kernels of the other execution mode, which a piece does not hold.
//!
//! If all kernels of a module have one mode, the optimiser folds the runtime's tests of the mode,
//! and then inlines, unrolls and hoists more. A piece of a mixed module would so get other code than
//! stock clang's, which can need more registers, and rounds differently under `-ffast-math`. An empty
//! kernel of the other mode prevents that. It is `available_externally`, so LLVM drops it before it
//! generates code.

use crate::module::Module;
use crate::runtime::{self, ExecutionMode};
use crate::symbol::Symbol;

pub(super) const KERNEL: &str = "__other_mode_kfarm";

/// Whether the module has both generic-mode and SPMD kernels.
pub(super) fn is_mixed(module: &Module) -> bool {
    let has = |mode| {
        module
            .symbols
            .iter()
            .any(|symbol| runtime::execution_mode(symbol) == Some(mode))
    };
    has(ExecutionMode::Generic) && has(ExecutionMode::Spmd)
}

/// The stand-in's IR for a piece with these symbols, unless it has kernels of both modes or none.
pub(super) fn stand_in(module: &Module, members: &[&Symbol]) -> Option<String> {
    let mut environments = members
        .iter()
        .filter_map(|symbol| Some((symbol, runtime::execution_mode(symbol)?)));
    let (model, mode) = environments.next()?;
    if environments.any(|(_, other)| other != mode) {
        return None;
    }

    // The other fields, and the types, differ between releases of LLVM, so they are copied.
    let (_, value) = model.text.split_once(" constant ")?;
    let (types, fields) = value.split_once("{ i8 ")?;
    let (fields, _) = fields.split_once('}')?;
    let limits = fields.splitn(4, ", ").nth(3)?;
    let (state_machine, other) = match mode {
        ExecutionMode::Generic => (0, ExecutionMode::Spmd as u8),
        ExecutionMode::Spmd => (1, ExecutionMode::Generic as u8),
    };
    // From LLVM 21 on, the optimiser knows a kernel by its calling convention.
    let convention = match module.description().kernel_convention {
        Some(name)
            if members
                .iter()
                .any(|symbol| runtime::has_kernel_convention(symbol)) =>
        {
            format!("{name} ")
        }
        _ => String::new(),
    };
    // The optimiser has removed this call from a kernel that never ends.
    if members
        .iter()
        .all(|symbol| symbol.name != "__kmpc_target_deinit")
    {
        return None;
    }
    Some(format!(
        "@{KERNEL}_dynamic = available_externally global i16 0
@{KERNEL}_environment = available_externally constant {types}{{ i8 {state_machine}, i8 1, i8 {other}, {limits}}}, ptr null, ptr @{KERNEL}_dynamic }}
define available_externally {convention}void @{KERNEL}(ptr %launch) \"kernel\" convergent {{
  %role = call i32 @__kmpc_target_init(ptr @{KERNEL}_environment, ptr %launch)
  %is_main = icmp eq i32 %role, -1
  br i1 %is_main, label %main, label %worker
main:
  call void @__kmpc_target_deinit()
  ret void
worker:
  ret void
}}"
    ))
}
