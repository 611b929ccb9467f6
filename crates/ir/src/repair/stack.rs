//! Rids a function of `stacksave`, `stackrestore` and allocas outside its fixed frame.

use super::edits::{Edits, barrier};
use crate::code::Instruction;
use crate::inspect::Program;
use crate::inspect::frame::{self, Alloca, Frame, RESTORE, SAVE};
use kfarm_target::nvptx::Features;

/// The alignment of the PTX stack. LLVM rounds each size up to it.
const STACK_ALIGNMENT: u64 = 8;

pub(super) fn repair(program: &Program, target: Features, edits: &mut Edits) {
    let has_stack_instructions = target.sm >= 52 && target.ptx >= 73;
    for (id, symbol) in program.symbols() {
        let frame = Frame::of(symbol);
        let allocas = frame.allocas();
        let pairs: Vec<&Instruction> = frame
            .instructions()
            .filter(|at| at.calls(SAVE) || at.calls(RESTORE))
            .collect();
        if pairs.is_empty() && allocas.iter().all(Alloca::has_fixed_size) {
            continue;
        }
        let (fixed, dynamic): (Vec<_>, Vec<_>) =
            allocas.iter().partition(|alloca| frame.can_hoist(alloca));
        let pairs_matter =
            !dynamic.is_empty() || !pairs.iter().all(|at| is_only_a_mark(&frame, at));
        if pairs_matter && !has_stack_instructions
            || !allocas.iter().all(|alloca| is_generic(alloca))
        {
            continue;
        }
        for alloca in fixed.iter() {
            hoist(&frame, alloca, edits);
        }
        for alloca in dynamic.iter() {
            allocate(alloca, edits);
        }
        drop_lifetime_markers(&frame, &allocas, edits);
        for at in pairs.iter() {
            edits.replace(
                at.text,
                if pairs_matter {
                    in_ptx(at)
                } else {
                    dropped(at)
                },
            );
        }
        edits.note(
            id,
            match (pairs_matter, fixed.is_empty()) {
                (true, _) => "used the PTX stack instructions",
                (false, false) => {
                    "moved a stack allocation of fixed size into the frame, and dropped its save and restore"
                }
                (false, true) => "dropped a save and restore of the stack that free nothing",
            },
        );
    }
}

fn is_generic(alloca: &Alloca) -> bool {
    !alloca
        .instruction
        .clauses()
        .any(|clause| clause.starts_with("addrspace("))
}

/// A lifetime marker may name nothing but an alloca. Without the marker, the memory only lives
/// longer.
fn drop_lifetime_markers(frame: &Frame, replaced: &[Alloca], edits: &mut Edits) {
    for marker in frame.instructions().filter(|at| at.calls("llvm.lifetime.")) {
        let mut names = replaced
            .iter()
            .filter_map(|alloca| alloca.instruction.result);
        if names.any(|name| marker.uses(name)) {
            edits.replace(marker.text, "");
        }
    }
}

/// Whether nothing but a restore sees the saved pointer, and a restore gets nothing but a saved
/// pointer.
fn is_only_a_mark(frame: &Frame, call: &Instruction) -> bool {
    match (frame::mark(call), call.result) {
        (Some(mark), _) => frame
            .instructions()
            .any(|at| at.result == Some(mark) && at.calls(SAVE)),
        (None, Some(saved)) => frame
            .instructions()
            .all(|at| !at.uses(saved) || at.calls(RESTORE)),
        (None, None) => true,
    }
}

fn same_address(instruction: &Instruction, pointer: &str) -> String {
    instruction
        .result
        .map(|name| format!("{name} = getelementptr i8, ptr {pointer}, i64 0"))
        .unwrap_or_default()
}

fn dropped(call: &Instruction) -> String {
    same_address(call, "null")
}

fn in_ptx(call: &Instruction) -> String {
    match (frame::mark(call), call.result) {
        (Some(mark), _) => {
            let code = "{ .reg .u64 %top; cvta.to.local.u64 %top, $0; stackrestore.u64 %top; }";
            barrier("void", code, "l,", &format!("ptr {mark}"), call)
        }
        (None, Some(saved)) => {
            format!(
                "{saved} = {}",
                barrier(
                    "ptr",
                    "stacksave.u64 $0; cvta.local.u64 $0, $0;",
                    "=l,",
                    "",
                    call
                )
            )
        }
        (None, None) => String::new(),
    }
}

fn hoist(frame: &Frame, alloca: &Alloca, edits: &mut Edits) {
    let slot = edits.fresh();
    let clauses: Vec<&str> = alloca.instruction.clauses().collect();

    if let Some(first) = frame.instructions().next() {
        edits.replace(
            &first.text[..0],
            format!("{slot} = alloca {}\n  ", clauses.join(", ")),
        );
    }
    edits.replace(
        alloca.instruction.text,
        same_address(&alloca.instruction, &slot),
    );
}

fn allocate(alloca: &Alloca, edits: &mut Edits) {
    let Alloca {
        instruction,
        element,
        count: (count_type, count),
        ..
    } = alloca;
    let name = edits.fresh();
    let cast = match crate::types::integer_bits(count_type).unwrap_or(64) {
        ..64 => "zext",
        64 => "bitcast",
        _ => "trunc",
    };
    let alignment = instruction.alignment().unwrap_or(16).max(STACK_ALIGNMENT);
    let code = format!("alloca.u64 $0, $1, {alignment}; cvta.local.u64 $0, $0;");
    let call = barrier(
        "ptr",
        &code,
        "=l,l,",
        &format!("i64 {name}.size"),
        instruction,
    );
    edits.replace_lines(
        instruction,
        &[
            format!("{name}.count = {cast} {count_type} {count} to i64"),
            format!("{name}.end = getelementptr {element}, ptr null, i64 {name}.count"),
            format!("{name}.bytes = ptrtoint ptr {name}.end to i64"),
            format!(
                "{name}.over = add i64 {name}.bytes, {}",
                STACK_ALIGNMENT - 1
            ),
            format!("{name}.size = and i64 {name}.over, -{STACK_ALIGNMENT}"),
            format!("{} = {call}", instruction.result.unwrap_or(&name)),
        ],
    );
}
