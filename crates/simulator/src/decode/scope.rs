//! The names that a function can see, and the registers and the frame that its declarations take.

use super::values::{Names, constant};
use crate::Result;
use crate::instruction::{Relation, Source, Special, Type};

use crate::ptx::{Operand, Variable};
use std::collections::HashMap;
use std::ops::Range;

/// The register that takes results which are written to `_`.
const SINK: usize = 0;

#[derive(Clone)]
pub enum Meaning {
    /// A register of 128 bits takes two.
    Registers(Range<usize>),
    Frame(Range<usize>),
    Address(u64),
    Label(usize),
}

#[derive(Default)]
struct Level<'a> {
    names: HashMap<&'a str, Meaning>,
    /// For `%r<5>`: by `%r`, the registers of `%r0`, and the count.
    families: HashMap<&'a str, (Range<usize>, usize)>,
}

pub struct Scope<'a> {
    module: &'a Names<'a>,
    /// The innermost is the last.
    levels: Vec<Level<'a>>,
    pub register_count: usize,
    pub frame_size: usize,
    pub frame_alignment: usize,
}

impl<'a> Scope<'a> {
    pub fn new(module: &'a Names<'a>) -> Self {
        Self {
            module,
            levels: vec![Level::default()],
            register_count: SINK + 1,
            frame_size: 0,
            frame_alignment: 1,
        }
    }

    pub fn open(&mut self) {
        self.levels.push(Level::default());
    }

    pub fn close(&mut self) {
        self.levels.pop();
    }

    fn innermost(&mut self) -> &mut Level<'a> {
        self.levels
            .last_mut()
            .expect("the function's own level is never closed")
    }

    pub fn declare(&mut self, name: &'a str, meaning: Meaning) {
        self.innermost().names.insert(name, meaning);
    }

    pub fn add_registers(&mut self, name: &'a str, count: Option<usize>, is_128_bits: bool) {
        let first = self.register_count..self.register_count + if is_128_bits { 2 } else { 1 };
        self.register_count += first.len() * count.unwrap_or(1);
        match count {
            Some(count) => {
                self.innermost().families.insert(name, (first, count));
            }
            None => self.declare(name, Meaning::Registers(first)),
        }
    }

    pub fn add_to_frame(&mut self, variable: &Variable<'a>) -> Range<usize> {
        let start = self.frame_size.next_multiple_of(variable.alignment);
        self.frame_size = start + variable.size;
        self.frame_alignment = self.frame_alignment.max(variable.alignment);
        self.declare(variable.name, Meaning::Frame(start..self.frame_size));
        start..self.frame_size
    }

    fn find(&self, name: &str) -> Option<Meaning> {
        let family = name.trim_end_matches(|sign: char| sign.is_ascii_digit());
        for level in self.levels.iter().rev() {
            if let Some(meaning) = level.names.get(name) {
                return Some(meaning.clone());
            }
            if let Some((first, count)) = level.families.get(family)
                && let Ok(number) = name[family.len()..].parse::<usize>()
                && number < *count
            {
                let start = first.start + number * first.len();
                return Some(Meaning::Registers(start..start + first.len()));
            }
        }
        self.module.address(name).map(Meaning::Address)
    }

    fn registers(&self, name: &str) -> Result<Range<usize>> {
        match self.find(name) {
            Some(Meaning::Registers(registers)) => Ok(registers),
            _ => Err(format!("{name} is no register").into()),
        }
    }

    pub fn label(&self, name: &str) -> Result<usize> {
        match self.find(name) {
            Some(Meaning::Label(index)) => Ok(index),
            _ => Err(format!("{name} is no label").into()),
        }
    }

    /// Where an argument or a result of a call lies in the frame.
    pub fn parameter(&self, operand: &Operand) -> Result<Range<usize>> {
        if let Operand::Name(name) = operand
            && let Some(Meaning::Frame(place)) = self.find(name)
        {
            return Ok(place);
        }
        Err(format!("{operand:?} is no .param variable").into())
    }

    pub fn source(&self, operand: &Operand, wanted: Option<Type>) -> Result<Source> {
        match operand {
            Operand::Number(number) => Ok(Source::Constant(constant(*number, wanted))),
            Operand::Negated(name) => Ok(Source::Negated(self.registers(name)?.start)),
            Operand::Name(name) => match self.find(name) {
                Some(Meaning::Registers(registers)) => Ok(Source::Register(registers.start)),
                Some(Meaning::Frame(place)) => Ok(Source::Frame(place.start)),
                Some(Meaning::Address(address)) => Ok(Source::Constant(address)),
                _ => special(name)
                    .ok_or_else(|| format!("{} is not defined", self.module.in_cubin(name)).into()),
            },
            _ => Err(format!("{operand:?} is no single value").into()),
        }
    }

    pub fn push_sources(
        &self,
        operand: &Operand,
        wanted: Option<Type>,
        sources: &mut Vec<Source>,
    ) -> Result<()> {
        match operand {
            Operand::Address(base, offset) => {
                sources.extend([self.source(base, None)?, Source::Constant(*offset as u64)])
            }
            Operand::Vector(elements) => {
                for element in elements {
                    self.push_sources(element, wanted, sources)?;
                }
            }
            Operand::Name(name) if wanted == Some(Type::Unsigned(128)) => {
                sources.extend(self.registers(name)?.map(Source::Register));
            }
            _ => sources.push(self.source(operand, wanted)?),
        }
        Ok(())
    }

    pub fn push_results(&self, operand: &Operand, results: &mut Vec<usize>) -> Result<()> {
        match operand {
            Operand::Name("_") => results.push(SINK),
            Operand::Name(name) => results.extend(self.registers(name)?),
            Operand::Vector(elements) => {
                for element in elements {
                    self.push_results(element, results)?;
                }
            }
            _ => return Err(format!("{operand:?} cannot take a result").into()),
        }
        Ok(())
    }
}

fn special(name: &str) -> Option<Source> {
    if let Some(relation) = name.strip_prefix("%lanemask_") {
        return Some(Source::Special(Special::LaneMask(Relation::named(
            relation,
        )?)));
    }
    let (register, axis) = name.split_once('.').unwrap_or((name, "x"));
    let axis = "xyz".find(axis)?;
    Some(Source::Special(match register {
        "WARP_SZ" => return Some(Source::Constant(32)),
        "%smid" => return Some(Source::Constant(0)),
        "%tid" => Special::ThreadIndex(axis),
        "%ntid" => Special::BlockSize(axis),
        "%ctaid" => Special::BlockIndex(axis),
        "%nctaid" => Special::GridSize(axis),
        "%laneid" => Special::Lane,
        "%warpid" => Special::Warp,
        "%dynamic_smem_size" => Special::DynamicSharedSize,
        "%clock" | "%clock64" | "%globaltimer" => Special::Clock,
        _ => return None,
    }))
}
