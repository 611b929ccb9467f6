//! An instruction after decoding: what it does, to which registers, with every name resolved.

use crate::memory::Space;

pub struct Instruction {
    /// It runs only if this is true.
    pub guard: Option<Source>,
    pub operation: Operation,
    /// Registers of the frame. A vector has one for each element, and a value of 128 bits has two.
    pub results: Vec<usize>,
    /// An address is two of them: its base and its offset.
    pub sources: Vec<Source>,
}

/// Only as many low bits of a value count as the type of the instruction that reads it has.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    Register(usize),
    /// The opposite of a predicate.
    Negated(usize),
    Constant(u64),
    /// The address of a local variable or a parameter, by its offset in the frame.
    Frame(usize),
    Special(Special),
}

/// The special registers. A number is an axis: 0 for x, 1 for y and 2 for z.
#[derive(Clone, Copy, Debug)]
pub enum Special {
    ThreadIndex(usize),
    BlockSize(usize),
    BlockIndex(usize),
    GridSize(usize),
    Lane,
    Warp,
    /// The lanes whose number compares so with this thread's.
    LaneMask(Relation),
    DynamicSharedSize,
    Clock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Half,
    BFloat,
    Single,
    Double,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// With its number of bits. Untyped bits and predicates are such too.
    Unsigned(u32),
    Signed(u32),
    Float(Format),
    /// Two 16-bit values in one register.
    Pair(Format),
}

impl Type {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "pred" => Self::Unsigned(1),
            "b8" | "u8" => Self::Unsigned(8),
            "b16" | "u16" => Self::Unsigned(16),
            "b32" | "u32" => Self::Unsigned(32),
            "b64" | "u64" => Self::Unsigned(64),
            "b128" => Self::Unsigned(128),
            "s8" => Self::Signed(8),
            "s16" => Self::Signed(16),
            "s32" => Self::Signed(32),
            "s64" => Self::Signed(64),
            "f16" => Self::Float(Format::Half),
            "bf16" => Self::Float(Format::BFloat),
            "f32" => Self::Float(Format::Single),
            "f64" => Self::Float(Format::Double),
            "f16x2" => Self::Pair(Format::Half),
            "bf16x2" => Self::Pair(Format::BFloat),
            _ => return None,
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Unsigned(bits) | Self::Signed(bits) => bits,
            Self::Float(Format::Half | Format::BFloat) => 16,
            Self::Float(Format::Single) | Self::Pair(_) => 32,
            Self::Float(Format::Double) => 64,
        }
    }

    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// The number that a register holds, when it is read as an integer of this type.
    pub fn integer(self, register: u64) -> i128 {
        let unused = 64 - self.bits();
        match self {
            Self::Signed(_) => i128::from((register << unused) as i64 >> unused),
            _ => i128::from(register << unused >> unused),
        }
    }

    /// The nearest number that an integer of this type can hold.
    pub fn saturate(self, value: i128) -> i128 {
        match self {
            Self::Signed(bits) => value.clamp(-1 << (bits - 1), (1 << (bits - 1)) - 1),
            _ => value.clamp(0, (1 << self.bits()) - 1),
        }
    }
}

pub enum Operation {
    Move,
    /// Joins the sources, each of this many bits, the lowest first.
    Pack(u32),
    /// Parts the source into results of this many bits.
    Unpack(u32),
    Select,
    Integer(IntegerOperation, Type),
    /// Arithmetic that reads or writes the carry flag.
    Extended {
        operation: IntegerOperation,
        of: Type,
        reads_carry: bool,
        writes_carry: bool,
    },
    Float(FloatOperation, Type, FloatMode),
    Convert {
        to: Type,
        from: Type,
        mode: FloatMode,
        to_integral: bool,
    },
    /// `setp`. With `combine`, the outcome is combined with a third source.
    Compare {
        relation: Relation,
        of: Type,
        flushes: bool,
        combine: Option<IntegerOperation>,
    },
    /// `polls` if it is volatile or ordered, and so may be how a thread waits for another.
    Load {
        space: Space,
        of: Type,
        polls: bool,
    },
    Store {
        space: Space,
        of: Type,
    },
    Atomic {
        space: Space,
        of: Type,
        operation: AtomicOperation,
    },
    IsInSpace(Space),
    StackSave,
    StackRestore,
    Alloca,
    /// To the instruction with this index.
    Branch(usize),
    /// To the one of these instructions that the source chooses.
    BranchByIndex(Vec<usize>),
    /// Of the function whose address is the source.
    Call(Box<Signature>),
    Return,
    Exit,
    Barrier(BarrierKind),
    Warp(WarpOperation),
    /// Threads take turns on one memory, so a fence has nothing to order.
    Fence,
    Sleep,
    /// Fails the launch with this message, as a trap or an unknown instruction does.
    Fail(String),
}

/// Where the results and the parameters of a call lie in the frame of the caller, or in that of the
/// function.
#[derive(Default)]
pub struct Signature {
    pub results: Vec<std::ops::Range<usize>>,
    pub parameters: Vec<std::ops::Range<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntegerOperation {
    Add,
    Subtract,
    AddSaturated,
    SubtractSaturated,
    /// The product, plus a third source if there is one. It also serves for `.wide`.
    MultiplyLow,
    MultiplyHigh,
    Multiply24Low,
    Multiply24High,
    AbsoluteDifference,
    Divide,
    Remainder,
    Absolute,
    Negate,
    Minimum,
    Maximum,
    And,
    Or,
    Xor,
    Not,
    ShiftLeft,
    ShiftRight,
    FunnelShift {
        left: bool,
        clamps: bool,
    },
    CountOnes,
    LeadingZeros,
    FindTopBit {
        as_shift: bool,
    },
    ReverseBits,
    ExtractBits,
    InsertBits,
    PermuteBytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatOperation {
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    Divide,
    Reciprocal,
    SquareRoot,
    ReciprocalRoot,
    Sine,
    Cosine,
    Tanh,
    Log2,
    Exp2,
    Absolute,
    Negate,
    CopySign,
    Minimum { keeps_nan: bool },
    Maximum { keeps_nan: bool },
}

#[derive(Clone, Copy, Debug)]
pub struct FloatMode {
    pub rounding: rustc_apfloat::Round,
    /// `.ftz`: subnormal sources and results become zero.
    pub flushes: bool,
    pub saturates: bool,
}

/// For each way in which two values can compare, whether the relation then holds.
#[derive(Clone, Copy, Debug)]
pub struct Relation {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
    pub unordered: bool,
}

impl Relation {
    pub fn named(name: &str) -> Option<Self> {
        let (less, equal, greater) = match name.trim_end_matches('u') {
            "eq" => (false, true, false),
            "ne" => (true, false, true),
            "lt" | "lo" => (true, false, false),
            "le" | "ls" => (true, true, false),
            "gt" | "hi" => (false, false, true),
            "ge" | "hs" => (false, true, true),
            "num" => (true, true, true),
            "nan" => (false, false, false),
            _ => return None,
        };
        Some(Self {
            less,
            equal,
            greater,
            unordered: name.ends_with('u') || name == "nan",
        })
    }

    pub fn holds(self, ordering: Option<std::cmp::Ordering>) -> bool {
        match ordering {
            Some(std::cmp::Ordering::Less) => self.less,
            Some(std::cmp::Ordering::Equal) => self.equal,
            Some(std::cmp::Ordering::Greater) => self.greater,
            None => self.unordered,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum AtomicOperation {
    Integer(IntegerOperation),
    FloatAdd,
    Increment,
    Decrement,
    Exchange,
    CompareAndSwap,
}

/// The sources of a barrier are its number, perhaps a count of threads, and for the last three a
/// predicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BarrierKind {
    Plain,
    Count,
    All,
    Any,
}

/// The last source of each but `ActiveMask` is the mask of the lanes that take part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WarpOperation {
    ActiveMask,
    Synchronise,
    ShuffleUp,
    ShuffleDown,
    ShuffleButterfly,
    ShuffleIndex,
    VoteAll,
    VoteAny,
    VoteUniform,
    Ballot,
    MatchAny(Type),
    Reduce(IntegerOperation, Type),
}
