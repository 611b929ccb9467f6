//! The constructs that the NVPTX backend fails on or gets wrong: how each shows, and what to tell
//! the user.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BackendLimitation {
    Stack,
    Fence,
    WideAtomic,
    OrderedAccess,
    WideFloat,
    Math,
    Division,
    WideConversion,
    Alias,
    LocalName,
    ExternalName,
    LineTables,
    Constructor,
    CircularGlobals,
    /// The backend compiles an ordered atomic update as a relaxed one, without an error.
    DroppedOrdering,
    /// The backend gives all trips of a loop one alloca's memory, without an error.
    ReusedAlloca,
}

use BackendLimitation::*;

const FAILURES: &[BackendLimitation] = &[
    Stack,
    Fence,
    WideAtomic,
    OrderedAccess,
    WideFloat,
    Math,
    Division,
    WideConversion,
    Alias,
    LocalName,
    ExternalName,
    Constructor,
    CircularGlobals,
];

/// Parts of the tools' messages, and what can cause each, the likeliest first. The first row that
/// fits counts.
const SYMPTOMS: &[(&[&str], &[BackendLimitation])] = &[
    (
        &[
            "stacksave",
            "stackrestore",
            "dynamic_stackalloc",
            "dynamic alloca",
            "Alignment must be a power",
        ],
        &[Stack],
    ),
    (&["AtomicFence", " fence"], &[Fence]),
    (
        &[
            "AtomicLoad",
            "AtomicStore",
            "__atomic_",
            "__sync_",
            "unsupported atomic",
            "unsupported cmpxchg",
            "AtomicCode",
        ],
        &[WideAtomic, OrderedAccess],
    ),
    (&["does not support \"atomic\""], &[OrderedAccess]),
    (
        &["__divti3", "__udivti3", "__modti3", "__umodti3"],
        &[Division],
    ),
    (&["\"__fix", "\"__float"], &[WideFloat, WideConversion]),
    (
        &["Undefined external symbol", "library call", "libcall"],
        &[WideFloat, Math, WideConversion],
    ),
    (&["Module has aliases", "aliasee", ".alias"], &[Alias]),
    (&["Parsing error near '."], &[ExternalName, LocalName]),
    (
        &["Optimized debugging not supported", "Conflicting options"],
        &[LineTables],
    ),
    (&["nontrivial global"], &[Constructor]),
    (&["Circular dependency"], &[CircularGlobals]),
    (
        &["= f", "= lr", "= ll", "Unresolved extern function"],
        &[Math, WideFloat],
    ),
];

impl BackendLimitation {
    pub const HAZARDS: [Self; 2] = [DroppedOrdering, ReusedAlloca];

    /// What may have caused a failure with this first line. A crash without a message could be
    /// anything.
    pub fn suspects(message: &str) -> &'static [Self] {
        let row = SYMPTOMS
            .iter()
            .find(|(signs, _)| signs.iter().any(|sign| message.contains(sign)));
        match row {
            Some((_, limitations)) => limitations,
            None if message.is_empty() => FAILURES,
            None => &[],
        }
    }

    /// A short name that does not change between releases.
    pub fn code(self) -> &'static str {
        match self {
            Stack => "dynamic-stack",
            Fence => "fence",
            WideAtomic => "wide-atomic",
            OrderedAccess => "ordered-access",
            WideFloat => "wide-float",
            Math => "math-intrinsic",
            Division => "wide-division",
            WideConversion => "wide-conversion",
            Alias => "alias",
            LocalName => "local-name",
            ExternalName => "external-name",
            LineTables => "line-tables",
            Constructor => "constructor",
            CircularGlobals => "circular-globals",
            DroppedOrdering => "dropped-ordering",
            ReusedAlloca => "reused-alloca",
        }
    }

    pub fn of_code(code: &str) -> Option<Self> {
        FAILURES
            .iter()
            .chain(&[LineTables])
            .chain(&Self::HAZARDS)
            .copied()
            .find(|known| known.code() == code)
    }

    pub fn has_repair(self) -> bool {
        matches!(
            self,
            Stack | Fence | OrderedAccess | Math | Division | Alias | LocalName | LineTables
        )
    }

    /// The cause to tell the user. `what` describes the site.
    pub fn cause(self, what: &str) -> String {
        match self {
            Stack | Fence | OrderedAccess | Math | Division | WideConversion | Alias
            | LineTables => {
                format!("the GPU backend cannot compile {what}")
            }
            WideAtomic => format!("this GPU and compiler have no instruction for {what}"),
            WideFloat => format!("the GPU has no instruction and no library for {what}"),
            LocalName | ExternalName => format!("PTX does not allow the name of {what}"),
            Constructor => format!("the GPU backend cannot run {what}"),
            CircularGlobals => format!("PTX cannot define {what}"),
            DroppedOrdering => {
                format!("the GPU backend drops the ordering of {what}, so it acts as relaxed")
            }
            ReusedAlloca => {
                format!("the GPU backend gives every trip of the loop the same memory for {what}")
            }
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Stack => {
                "use an array of fixed size, or build for sm_52 or later with CUDA 11.3 or later"
            }
            Fence => "use `#pragma omp flush`",
            WideAtomic => "use an aligned type of at most 64 bits, or a critical section",
            OrderedAccess => {
                "build for sm_70 or later, or use a relaxed access with `#pragma omp flush`"
            }
            WideFloat => "compute in double on the device",
            Math => {
                "call the function of <math.h> or <cmath> on float or double, and link libdevice"
            }
            Division | WideConversion => "use integers of at most 64 bits, or a newer LLVM",
            Alias => {
                "use the aliased symbol itself, or make the alias static and its target not weak"
            }
            LocalName | ExternalName => "use only letters, digits, `_` and `$` in the name",
            LineTables => "use -gline-directives-only",
            Constructor => "give the variable a constant value, or set it in a kernel",
            CircularGlobals => {
                "set one of the pointers in a kernel, or define the variables in separate files"
            }
            DroppedOrdering => "use relaxed ordering, with `#pragma omp flush` before and after it",
            ReusedAlloca => "allocate the memory for all trips before the loop",
        }
    }
}
