//! Spells fences and ordered loads and stores as the PTX that LLVM 22 gives for them.

use super::edits::{Edits, barrier};
use crate::code::{self, Instruction};
use crate::inspect::Program;
use crate::inspect::atomics::Atomic;
use crate::types;
use kfarm_target::nvptx::Features;

const LOCAL: u32 = 5;

pub(super) fn repair_fences(program: &Program, target: Features, edits: &mut Edits) {
    for (id, symbol) in program.symbols() {
        for instruction in code::instructions(symbol).filter(|at| at.opcode == "fence") {
            let Some(fence) = Atomic::parse(&instruction) else {
                continue;
            };
            let code = match ptx_scope(target, &fence) {
                None => String::new(),
                Some(_) if !target.has_memory_model() => "membar.sys;".to_owned(),
                Some(scope) if fence.ordering == "seq_cst" => format!("fence.sc.{scope};"),
                Some(scope) => format!("fence.acq_rel.{scope};"),
            };
            edits.replace(
                instruction.text,
                barrier("void", &code, "", "", &instruction),
            );
            edits.note(id, "used PTX fences");
        }
    }
}

pub(super) fn repair_accesses(program: &Program, target: Features, edits: &mut Edits) {
    let module = &program.module;
    for (id, symbol) in program.symbols() {
        let all: Vec<Instruction> = code::instructions(symbol).collect();
        for instruction in &all {
            let Some(access) = Atomic::parse(instruction).filter(Atomic::is_access) else {
                continue;
            };
            if !access.is_ordered() && !access.is_wide(module) {
                continue;
            }
            let space = if is_on_stack(&all, access.pointer) {
                LOCAL
            } else {
                code::address_space(access.pointer_type)
            };
            let lines = match (
                space,
                ptx_scope(target, &access),
                module.bits_of(access.value_type),
            ) {
                // No other thread can write these, or see what this one does.
                (LOCAL | 4 | 101, _, _) | (_, None, _) => {
                    Some(for_one_thread(instruction, &access))
                }
                _ if access.is_misaligned(module) || !target.has_memory_model() => None,
                (_, _, Some(128)) if target.ptx < 84 => None,
                (_, Some(scope), Some(bits)) => {
                    in_ptx(instruction, &access, scope, bits, &edits.fresh())
                }
                (_, _, None) => None,
            };
            if let Some(lines) = lines {
                edits.replace_lines(instruction, &lines);
                edits.note(id, "used the ordered loads and stores of PTX");
            }
        }
    }
}

/// Follows the pointer back through offsets and casts.
fn is_on_stack<'a>(all: &[Instruction<'a>], mut pointer: &'a str) -> bool {
    // Dead code may define a value by itself.
    for _ in all {
        let Some(origin) = all.iter().find(|at| at.result == Some(pointer)) else {
            return false;
        };
        let base = match origin.opcode {
            "alloca" => return true,
            "getelementptr" => origin.clauses().nth(1),
            "addrspacecast" => origin.operands.split(" to ").next(),
            _ => None,
        };
        pointer = code::typed(base.unwrap_or_default()).1;
    }
    false
}

fn for_one_thread(instruction: &Instruction, access: &Atomic) -> Vec<String> {
    let Atomic {
        value_type,
        value,
        pointer_type,
        pointer,
        ..
    } = access;
    let rest = format!(
        "{pointer_type} {pointer}, align {}{}",
        instruction.alignment().unwrap_or(1),
        instruction.location_clause()
    );
    let plain = match instruction.result {
        Some(result) => format!("{result} = load volatile {value_type}, {rest}"),
        None => format!("store volatile {value_type} {value}, {rest}"),
    };
    let order = barrier("void", "", "", "", instruction);
    vec![order.clone(), plain, order]
}

/// The lines that do an ordered access in PTX, or `None` for a width or an address space that PTX
/// has no such instruction for.
fn in_ptx(
    instruction: &Instruction,
    access: &Atomic,
    scope: &str,
    bits: u64,
    name: &str,
) -> Option<Vec<String>> {
    let Atomic {
        value_type,
        value,
        pointer_type,
        pointer,
        ..
    } = access;
    let space = match code::address_space(pointer_type) {
        0 => "",
        1 => ".global",
        3 => ".shared",
        7 => ".shared::cluster",
        _ => return None,
    };
    // The narrowest register has 16 bits, and only new versions of LLVM have one of 128.
    let (register, class) = match bits {
        8 | 16 => ("i16", "h"),
        32 => ("i32", "r"),
        64 | 128 => ("i64", "l"),
        _ => return None,
    };
    let fence = if access.ordering == "seq_cst" {
        format!("fence.sc.{scope}; ")
    } else {
        String::new()
    };
    let operation = match (access.opcode, access.is_ordered()) {
        ("load", true) => "ld.acquire",
        ("load", false) => "ld.relaxed",
        (_, true) => "st.release",
        (_, false) => "st.relaxed",
    };
    let operation = format!("{fence}{operation}.{scope}{space}.b{bits}");
    let is_pointer = types::is_pointer(value_type);
    let address = format!("i64 {name}.address");
    let mut lines = vec![format!(
        "{name}.address = ptrtoint {pointer_type} {pointer} to i64"
    )];
    if let Some(result) = instruction.result {
        if bits == 128 {
            let code = format!(
                "{{ .reg .b128 %both; {operation} %both, [$2]; mov.b128 {{$0, $1}}, %both; }}"
            );
            lines.extend([
                format!(
                    "{name}.pair = {}",
                    barrier("{ i64, i64 }", &code, "=l,=l,l,", &address, instruction)
                ),
                format!("{name}.low = extractvalue {{ i64, i64 }} {name}.pair, 0"),
                format!("{name}.high = extractvalue {{ i64, i64 }} {name}.pair, 1"),
                format!("{name}.half = insertelement <2 x i64> undef, i64 {name}.low, i32 0"),
                format!(
                    "{name}.whole = insertelement <2 x i64> {name}.half, i64 {name}.high, i32 1"
                ),
                format!("{name}.bits = bitcast <2 x i64> {name}.whole to i128"),
            ]);
        } else {
            let load = barrier(
                register,
                &format!("{operation} $0, [$1];"),
                &format!("={class},l,"),
                &address,
                instruction,
            );
            let narrow = if bits == 8 { "trunc" } else { "bitcast" };
            lines.extend([
                format!("{name}.raw = {load}"),
                format!("{name}.bits = {narrow} {register} {name}.raw to i{bits}"),
            ]);
        }
        let cast = if is_pointer { "inttoptr" } else { "bitcast" };
        lines.push(format!(
            "{result} = {cast} i{bits} {name}.bits to {value_type}"
        ));
        return Some(lines);
    }
    let cast = if is_pointer { "ptrtoint" } else { "bitcast" };
    lines.push(format!(
        "{name}.bits = {cast} {value_type} {value} to i{bits}"
    ));
    if bits == 128 {
        let code =
            format!("{{ .reg .b128 %both; mov.b128 %both, {{$1, $2}}; {operation} [$0], %both; }}");
        lines.extend([
            format!("{name}.low = trunc i128 {name}.bits to i64"),
            format!("{name}.top = lshr i128 {name}.bits, 64"),
            format!("{name}.high = trunc i128 {name}.top to i64"),
            barrier(
                "void",
                &code,
                "l,l,l,",
                &format!("{address}, i64 {name}.low, i64 {name}.high"),
                instruction,
            ),
        ]);
    } else {
        let widen = if bits == 8 { "zext" } else { "bitcast" };
        let arguments = format!("{address}, {register} {name}.raw");
        lines.extend([
            format!("{name}.raw = {widen} i{bits} {name}.bits to {register}"),
            barrier(
                "void",
                &format!("{operation} [$0], $1;"),
                &format!("l,{class},"),
                &arguments,
                instruction,
            ),
        ]);
    }
    Some(lines)
}

/// The narrowest scope of PTX that covers the atomic's. `None` for one thread alone.
fn ptx_scope(target: Features, atomic: &Atomic) -> Option<&'static str> {
    Some(match atomic.scope {
        "singlethread" => return None,
        "block" => "cta",
        "cluster" if target.sm >= 90 && target.ptx >= 78 => "cluster",
        "cluster" | "device" => "gpu",
        _ => "sys",
    })
}
