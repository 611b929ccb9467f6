//! The tree that the parser builds.

use crate::memory::Space;

#[derive(Debug, Default)]
pub struct Module<'a> {
    pub variables: Vec<Variable<'a>>,
    /// Only those with a body.
    pub functions: Vec<Function<'a>>,
    /// Each alias, with the function that it stands for.
    pub aliases: Vec<(&'a str, &'a str)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    Local,
    Visible,
    Weak,
    Extern,
}

#[derive(Debug)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub linkage: Linkage,
    pub space: Space,
    pub alignment: usize,
    /// As `u32`.
    pub element_type: &'a str,
    pub element_size: usize,
    pub size: usize,
    /// The first elements. The rest are zero.
    pub initial: Vec<Initial<'a>>,
}

#[derive(Debug, PartialEq)]
pub enum Initial<'a> {
    Number(Number),
    /// With a mask, only those bits of the address, shifted down. Packed structures hold pointers
    /// that way.
    Address {
        name: &'a str,
        offset: i64,
        mask: Option<u64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(u64),
    /// The exact bits, from `0f3F800000`.
    Single(u32),
    /// From `0d3FF0000000000000` or `1.0`.
    Double(f64),
}

#[derive(Debug)]
pub struct Function<'a> {
    pub name: &'a str,
    pub linkage: Linkage,
    pub is_kernel: bool,
    pub results: Vec<Variable<'a>>,
    pub parameters: Vec<Variable<'a>>,
    /// From `.maxntid` or `.reqntid`.
    pub max_threads: Option<u32>,
    pub body: Vec<Statement<'a>>,
}

#[derive(Debug)]
pub enum Statement<'a> {
    /// `.reg .b32 %r<5>` has a count, and declares `%r0` to `%r4`.
    Registers {
        name: &'a str,
        count: Option<usize>,
        is_128_bits: bool,
    },
    Variable(Variable<'a>),
    Label(&'a str),
    /// A named list of labels, from which `brx.idx` chooses.
    Targets(&'a str, Vec<&'a str>),
    Instruction(Instruction<'a>),
    /// Braces, which limit the scope of names.
    Block(Vec<Statement<'a>>),
}

#[derive(Debug)]
pub struct Instruction<'a> {
    /// The predicate of `@%p` or `@!%p`.
    pub guard: Option<Operand<'a>>,
    /// With its modifiers, as `ld.global.u32`.
    pub opcode: &'a str,
    pub operands: Vec<Operand<'a>>,
}

#[derive(Debug, PartialEq)]
pub enum Operand<'a> {
    Name(&'a str),
    /// `!%p`
    Negated(&'a str),
    Number(Number),
    /// `[base+offset]`
    Address(Box<Operand<'a>>, i64),
    /// `{a, b}`, or the two results of `a|b`.
    Vector(Vec<Operand<'a>>),
    /// `(a, b)`, in a call.
    List(Vec<Operand<'a>>),
}
