//! Expands a division or remainder of integers wider than 64 bits into shifts and subtractions.

use super::edits::Edits;
use crate::code::{self, Instruction};
use crate::inspect::Program;
use crate::types;

pub(crate) struct Division<'a> {
    pub bits: u64,
    /// The type of the operands: an integer, or a vector of them.
    of: &'a str,
    left: &'a str,
    right: &'a str,
}

impl<'a> Division<'a> {
    pub fn parse(instruction: &Instruction<'a>) -> Option<Self> {
        let mut clauses = instruction
            .clauses()
            .filter(|_| matches!(instruction.opcode, "sdiv" | "udiv" | "srem" | "urem"));
        let (of, left) = code::typed(clauses.next()?.trim_start_matches("exact "));
        let bits = types::integer_bits(types::elements(of).map_or(of, |(_, element)| element))?;
        (bits > 64).then_some(Self {
            bits,
            of,
            left,
            right: clauses.next()?,
        })
    }
}

pub(super) fn repair(program: &Program, edits: &mut Edits) {
    for (id, symbol) in program.symbols() {
        for instruction in code::instructions(symbol) {
            let Some((
                Division {
                    bits,
                    of,
                    left,
                    right,
                },
                result,
            )) = Division::parse(&instruction).zip(instruction.result)
            else {
                continue;
            };
            let function = format!("@kfarm_{}_i{bits}", instruction.opcode);
            edits.add(definition(&function, instruction.opcode, bits));
            let (name, place) = (edits.fresh(), instruction.location_clause());
            let call = |left: &str, right: &str| {
                format!("call i{bits} {function}(i{bits} {left}, i{bits} {right}){place}")
            };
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
                        format!(
                            "{name}.one{lane} = {}",
                            call(&format!("{name}.left{lane}"), &format!("{name}.right{lane}"))
                        ),
                        format!("{next} = insertelement {of} {so_far}, i{bits} {name}.one{lane}, i64 {lane}"),
                    ]);
                    so_far = next;
                }
            } else {
                lines.push(format!("{result} = {}", call(left, right)));
            }
            edits.replace_lines(&instruction, &lines);
            edits.note(id, format!("expanded a division of i{bits}"));
        }
    }
}

/// Long division, one bit for each trip. The dividend's bits leave at the top as the quotient's come in below. The
/// remainder never exceeds the bits that have left, so its shift cannot overflow.
fn definition(function: &str, opcode: &str, bits: u64) -> String {
    let (t, top) = (format!("i{bits}"), bits - 1);
    let sign = |value: &str| {
        if opcode.starts_with('s') {
            format!("ashr {t} {value}, {top}")
        } else {
            format!("and {t} {value}, 0")
        }
    };
    let (answer, other_sign) = if opcode.ends_with("div") {
        ("%quotient", "%b.sign")
    } else {
        ("%remainder", "0")
    };
    let (a_sign, b_sign) = (sign("%a"), sign("%b"));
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
