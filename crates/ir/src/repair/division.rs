//! Expands a division or remainder of integers wider than 64 bits into shifts and subtractions.

use super::edits::Edits;
use crate::code;
use crate::inspect::Program;
use crate::inspect::division::Division;
use crate::types;

pub(super) fn repair(program: &Program, edits: &mut Edits) {
    for (id, symbol) in program.symbols() {
        for instruction in code::instructions(symbol) {
            let (Some(division), Some(result)) =
                (Division::parse(&instruction), instruction.result)
            else {
                continue;
            };
            let Division {
                bits,
                of,
                left,
                right,
            } = division;
            let function = format!("@kfarm_{}_i{bits}", instruction.opcode);
            edits.add(definition(&function, instruction.opcode, bits));
            let name = edits.fresh();
            let place = instruction.location_clause();
            let call = format!("call i{bits} {function}");
            let mut lines = Vec::new();
            if let Some((lanes, _)) = types::elements(of) {
                let mut so_far = "undef".to_owned();
                for lane in 0..lanes {
                    let next = if lane + 1 == lanes {
                        result.to_owned()
                    } else {
                        format!("{name}.all{lane}")
                    };
                    lines.extend([
                        format!("{name}.left{lane} = extractelement {of} {left}, i64 {lane}"),
                        format!("{name}.right{lane} = extractelement {of} {right}, i64 {lane}"),
                        format!("{name}.one{lane} = {call}(i{bits} {name}.left{lane}, i{bits} {name}.right{lane}){place}"), format!("{next} = insertelement {of} {so_far}, i{bits} {name}.one{lane}, i64 {lane}"),
                    ]);
                    so_far = next;
                }
            } else {
                lines.push(format!(
                    "{result} = {call}(i{bits} {left}, i{bits} {right}){place}"
                ));
            }
            edits.replace_lines(&instruction, &lines);
            edits.note(id, format!("expanded a division of i{bits}"));
        }
    }
}

/// Long division, one bit for each trip. The dividend's bits leave at the top as the quotient's
/// come in below. The remainder never exceeds the bits that have left, so its shift cannot
/// overflow.
fn definition(function: &str, opcode: &str, bits: u64) -> String {
    let t = format!("i{bits}");
    let top = bits - 1;
    let (answer, other_sign) = if opcode.ends_with("div") {
        ("%quotient", "%b.sign")
    } else {
        ("%remainder", "0")
    };
    let (a_sign, b_sign) = if opcode.starts_with('s') {
        (format!("ashr {t} %a, {top}"), format!("ashr {t} %b, {top}"))
    } else {
        (format!("and {t} %a, 0"), format!("and {t} %b, 0"))
    };
    format!(
        "define internal {t} {function}({t} %a, {t} %b) nounwind {{
entry:
  %a.sign = {a_sign}
  %b.sign = {b_sign}
  %a.flipped = xor {t} %a, %a.sign
  %b.flipped = xor {t} %b, %b.sign
  %dividend = sub {t} %a.flipped, %a.sign
  %divisor = sub {t} %b.flipped, %b.sign
  br label %trip
trip:
  %count = phi i32 [ 0, %entry ], [ %next, %trip ]
  %upper = phi {t} [ 0, %entry ], [ %remainder, %trip ]
  %lower = phi {t} [ %dividend, %entry ], [ %quotient, %trip ]
  %carry = lshr {t} %lower, {top}
  %upper.shifted = shl {t} %upper, 1
  %partial = or {t} %upper.shifted, %carry
  %fits = icmp uge {t} %partial, %divisor
  %reduced = sub {t} %partial, %divisor
  %remainder = select i1 %fits, {t} %reduced, {t} %partial
  %bit = zext i1 %fits to {t}
  %lower.shifted = shl {t} %lower, 1
  %quotient = or {t} %lower.shifted, %bit
  %next = add i32 %count, 1
  %more = icmp ult i32 %next, {bits}
  br i1 %more, label %trip, label %done
done:
  %sign = xor {t} %a.sign, {other_sign}
  %flipped = xor {t} {answer}, %sign
  %answer = sub {t} %flipped, %sign
  ret {t} %answer
}}
"
    )
}
