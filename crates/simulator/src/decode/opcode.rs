//! Reads an opcode such as `fma.rz.ftz.f32`. A modifier that is not understood makes the
//! instruction unknown.

use crate::Result;
use crate::instruction::{
    AtomicOperation, BarrierKind, FloatMode, FloatOperation, IntegerOperation, Operation, Relation,
    Type, WarpOperation,
};
use crate::memory::Space;
use rustc_apfloat::Round;

/// They order accesses. Threads take turns on one memory, which is stronger than any of them.
const ORDERINGS: [&str; 6] = ["volatile", "relaxed", "acquire", "release", "acq_rel", "sc"];
const SCOPES: [&str; 5] = ["cta", "cluster", "gpu", "gl", "sys"];
const CACHE_HINTS: [&str; 9] = ["weak", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"];

pub struct Decoded {
    pub operation: Operation,
    /// Whether the first operand is written.
    pub has_result: bool,
    /// How constants among the sources are read.
    pub source_type: Option<Type>,
}

/// Those that have not been understood yet.
struct Modifiers<'a>(Vec<&'a str>);

impl Modifiers<'_> {
    fn take_with<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let position = self
            .0
            .iter()
            .position(|modifier| read(modifier).is_some())?;
        read(self.0.remove(position))
    }

    fn take(&mut self, name: &str) -> bool {
        self.take_one_of(&[(name, ())]).is_some()
    }

    fn take_one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.take_with(|modifier| {
            choices
                .iter()
                .find(|(name, _)| *name == modifier)
                .map(|(_, value)| *value)
        })
    }

    /// Whether there was any.
    fn take_all(&mut self, names: &[&str]) -> bool {
        let before = self.0.len();
        self.0.retain(|modifier| !names.contains(modifier));
        self.0.len() < before
    }

    fn space(&mut self) -> Space {
        self.take_with(Space::named).unwrap_or(Space::Generic)
    }

    fn float_mode(&mut self) -> FloatMode {
        let rounding = self.take_with(rounding).unwrap_or(Round::NearestTiesToEven);
        FloatMode {
            rounding,
            flushes: self.take("ftz"),
            saturates: self.take("sat"),
        }
    }

    fn logic(&mut self) -> Option<IntegerOperation> {
        self.take_one_of(&[
            ("and", IntegerOperation::And),
            ("or", IntegerOperation::Or),
            ("xor", IntegerOperation::Xor),
        ])
    }

    fn reduction(&mut self) -> Option<IntegerOperation> {
        use IntegerOperation::{Add, Maximum, Minimum};
        self.logic()
            .or_else(|| self.take_one_of(&[("add", Add), ("min", Minimum), ("max", Maximum)]))
    }
}

fn rounding(modifier: &str) -> Option<Round> {
    match modifier {
        "rn" => Some(Round::NearestTiesToEven),
        "rz" => Some(Round::TowardZero),
        "rm" => Some(Round::TowardNegative),
        "rp" => Some(Round::TowardPositive),
        _ => None,
    }
}

pub fn decode(opcode: &str) -> Result<Decoded> {
    let mut modifiers = Modifiers(opcode.split('.').collect());
    let name = modifiers.0.remove(0);
    let first_type = modifiers.take_with(Type::named);
    let source_type = if name == "cvt" {
        modifiers.take_with(Type::named)
    } else {
        first_type
    };
    let operation = match (name, first_type) {
        ("bar" | "barrier" | "shfl" | "vote" | "match" | "redux" | "activemask", _) => {
            collective(name, first_type, &mut modifiers)
        }
        (_, None) => untyped(name, &mut modifiers),
        ("cvt", Some(to)) => source_type.and_then(|from| conversion(to, from, &mut modifiers)),
        ("ld" | "ldu" | "st" | "atom" | "red", Some(of)) => access(name, of, &mut modifiers),
        (_, Some(of)) => typed(name, of, &mut modifiers),
    };
    let operation = operation.ok_or("the simulator does not have it")?;
    if let Some(modifier) = modifiers.0.first() {
        return Err(format!("the simulator does not have its modifier .{modifier}").into());
    }
    let only_reads = matches!(
        operation,
        Operation::Store { .. }
            | Operation::StackRestore
            | Operation::Sleep
            | Operation::Barrier(BarrierKind::Plain)
            | Operation::Warp(WarpOperation::Synchronise)
    );
    Ok(Decoded {
        operation,
        has_result: !only_reads && name != "red",
        source_type,
    })
}

fn untyped(name: &str, modifiers: &mut Modifiers) -> Option<Operation> {
    match name {
        "ret" => {
            modifiers.take("uni");
            Some(Operation::Return)
        }
        "exit" => Some(Operation::Exit),
        "trap" | "brkpt" => Some(Operation::Fail(format!("it reached a `{name}`"))),
        "isspacep" => Some(Operation::IsInSpace(modifiers.space())),
        "fence" | "membar" => {
            modifiers.take_all(&ORDERINGS);
            modifiers.take_all(&SCOPES);
            Some(Operation::Fence)
        }
        _ => None,
    }
}

fn typed(name: &str, of: Type, modifiers: &mut Modifiers) -> Option<Operation> {
    match (name, of) {
        ("mov", _) => Some(Operation::Move),
        ("cvta", Type::Unsigned(64)) => {
            modifiers.take("to");
            modifiers.space();
            Some(Operation::Move)
        }
        ("selp", _) => Some(Operation::Select),
        ("setp", Type::Pair(_)) => None,
        ("setp", _) => {
            let relation = modifiers.take_with(Relation::named)?;
            Some(Operation::Compare {
                relation,
                of,
                flushes: modifiers.take("ftz"),
                combine: modifiers.logic(),
            })
        }
        ("stacksave", _) => Some(Operation::StackSave),
        ("stackrestore", _) => Some(Operation::StackRestore),
        ("alloca", _) => Some(Operation::Alloca),
        ("nanosleep", _) => Some(Operation::Sleep),
        (_, Type::Float(_) | Type::Pair(_)) => Some(Operation::Float(
            float(name, modifiers)?,
            of,
            modifiers.float_mode(),
        )),
        _ => {
            let reads_carry = ["addc", "subc", "madc"].contains(&name);
            let writes_carry = modifiers.take("cc");
            let operation = integer(if reads_carry { &name[..3] } else { name }, modifiers)?;
            if reads_carry || writes_carry {
                return Some(Operation::Extended {
                    operation,
                    of,
                    reads_carry,
                    writes_carry,
                });
            }
            Some(Operation::Integer(operation, of))
        }
    }
}

fn integer(name: &str, modifiers: &mut Modifiers) -> Option<IntegerOperation> {
    use IntegerOperation::*;
    Some(match name {
        "add" if modifiers.take("sat") => AddSaturated,
        "sub" if modifiers.take("sat") => SubtractSaturated,
        "add" => Add,
        "sub" => Subtract,
        "mul" | "mad" => modifiers.take_one_of(&[
            ("lo", MultiplyLow),
            ("wide", MultiplyLow),
            ("hi", MultiplyHigh),
        ])?,
        "mul24" | "mad24" => {
            modifiers.take_one_of(&[("lo", Multiply24Low), ("hi", Multiply24High)])?
        }
        "sad" => AbsoluteDifference,
        "div" => Divide,
        "rem" => Remainder,
        "abs" => Absolute,
        "neg" => Negate,
        "min" => Minimum,
        "max" => Maximum,
        "and" => And,
        "or" => Or,
        "xor" => Xor,
        "not" => Not,
        "shl" => ShiftLeft,
        "shr" => ShiftRight,
        "shf" => FunnelShift {
            left: modifiers.take_one_of(&[("l", true), ("r", false)])?,
            clamps: modifiers.take_one_of(&[("clamp", true), ("wrap", false)])?,
        },
        "popc" => CountOnes,
        "clz" => LeadingZeros,
        "bfind" => FindTopBit {
            as_shift: modifiers.take("shiftamt"),
        },
        "brev" => ReverseBits,
        "bfe" => ExtractBits,
        "bfi" => InsertBits,
        "prmt" => PermuteBytes,
        _ => return None,
    })
}

fn float(name: &str, modifiers: &mut Modifiers) -> Option<FloatOperation> {
    use FloatOperation::*;
    // The nearest value is within the error that the manual allows an approximation.
    modifiers.take_all(&["approx", "full"]);
    Some(match name {
        "add" => Add,
        "sub" => Subtract,
        "mul" => Multiply,
        "fma" | "mad" => MultiplyAdd,
        "div" => Divide,
        "rcp" => Reciprocal,
        "sqrt" => SquareRoot,
        "rsqrt" => ReciprocalRoot,
        "sin" => Sine,
        "cos" => Cosine,
        "tanh" => Tanh,
        "lg2" => Log2,
        "ex2" => Exp2,
        "abs" => Absolute,
        "neg" => Negate,
        "copysign" => CopySign,
        "min" => Minimum {
            keeps_nan: modifiers.take("NaN"),
        },
        "max" => Maximum {
            keeps_nan: modifiers.take("NaN"),
        },
        _ => return None,
    })
}

fn conversion(to: Type, from: Type, modifiers: &mut Modifiers) -> Option<Operation> {
    let integral = modifiers.take_with(|modifier| rounding(modifier.strip_suffix('i')?));
    let mut mode = modifiers.float_mode();
    mode.rounding = integral.unwrap_or(mode.rounding);
    if matches!(to, Type::Pair(_)) || matches!(from, Type::Pair(_)) {
        return None;
    }
    Some(Operation::Convert {
        to,
        from,
        mode,
        to_integral: integral.is_some(),
    })
}

fn access(name: &str, of: Type, modifiers: &mut Modifiers) -> Option<Operation> {
    let space = modifiers.space();
    let polls = modifiers.take_all(&ORDERINGS);
    modifiers.take_all(&SCOPES);
    if name == "atom" || name == "red" {
        return Some(Operation::Atomic {
            space,
            of,
            operation: atomic(of, modifiers)?,
        });
    }
    modifiers.take_all(&CACHE_HINTS);
    // The operands show how long a vector is, and a value of 128 bits is a vector of two.
    modifiers.take_all(&["v2", "v4"]);
    let of = if of.bits() == 128 {
        Type::Unsigned(64)
    } else {
        of
    };
    Some(if name == "st" {
        Operation::Store { space, of }
    } else {
        Operation::Load { space, of, polls }
    })
}

fn atomic(of: Type, modifiers: &mut Modifiers) -> Option<AtomicOperation> {
    use AtomicOperation::*;
    match of {
        Type::Unsigned(128) => None,
        Type::Float(_) | Type::Pair(_) => {
            modifiers.take("noftz");
            modifiers.take_one_of(&[("add", FloatAdd)])
        }
        _ => modifiers
            .take_one_of(&[
                ("inc", Increment),
                ("dec", Decrement),
                ("exch", Exchange),
                ("cas", CompareAndSwap),
            ])
            .or_else(|| modifiers.reduction().map(Integer)),
    }
}

/// What the threads of a block or of a warp do together.
fn collective(name: &str, of: Option<Type>, modifiers: &mut Modifiers) -> Option<Operation> {
    use WarpOperation::*;
    let synchronises = modifiers.take("sync");
    modifiers.take_all(&["aligned", "cta"]);
    let operation = match name {
        "activemask" => ActiveMask,
        "bar" | "barrier" if modifiers.take("red") => {
            let kinds = [
                ("popc", BarrierKind::Count),
                ("and", BarrierKind::All),
                ("or", BarrierKind::Any),
            ];
            return modifiers.take_one_of(&kinds).map(Operation::Barrier);
        }
        _ if !synchronises => return None,
        "bar" if modifiers.take("warp") => Synchronise,
        "bar" | "barrier" => return Some(Operation::Barrier(BarrierKind::Plain)),
        "shfl" => {
            let modes = [
                ("up", ShuffleUp),
                ("down", ShuffleDown),
                ("bfly", ShuffleButterfly),
                ("idx", ShuffleIndex),
            ];
            modifiers.take_one_of(&modes)?
        }
        "vote" => modifiers.take_one_of(&[
            ("all", VoteAll),
            ("any", VoteAny),
            ("uni", VoteUniform),
            ("ballot", Ballot),
        ])?,
        "match" => modifiers.take_one_of(&[("any", MatchAny(of?))])?,
        _ => Reduce(modifiers.reduction()?, of?),
    };
    Some(Operation::Warp(operation))
}
