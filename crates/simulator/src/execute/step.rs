//! Runs a thread's instructions, one at a time.

use super::thread::{State, Thread};
use super::{convert, float, integer};
use crate::Result;
use crate::instruction::{
    AtomicOperation, BarrierKind, FloatMode, FloatOperation, Format, Instruction, Operation, Type,
};
use crate::memory::{Memory, STACK, Space, from_bytes, to_bytes};

const INSTRUCTIONS_PER_TURN: usize = 10_000;

/// What an instruction means for the thread's turn.
enum Effect {
    None,
    /// It changed memory that other threads can see.
    Published,
    /// The turn ends, since the thread waits for others or may be doing so.
    Pause,
    PublishedAndPause,
}

impl<'a> Thread<'a> {
    /// Returns whether the turn brought the block nearer to its end, which mere waiting does not.
    pub fn take_turn(&mut self, memory: &mut Memory) -> Result<bool> {
        let mut has_published = false;
        for _ in 0..INSTRUCTIONS_PER_TURN {
            let instruction = &self.frame.function.code[self.frame.next];
            self.frame.next += 1;
            if instruction
                .guard
                .is_some_and(|guard| self.read(guard) & 1 == 0)
            {
                continue;
            }
            match self.step(instruction, memory)? {
                Effect::None => {}
                Effect::Published => has_published = true,
                Effect::Pause => return Ok(has_published || self.state != State::Ready),
                Effect::PublishedAndPause => break,
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn step(&mut self, instruction: &'a Instruction, memory: &mut Memory) -> Result<Effect> {
        let Instruction {
            results, sources, ..
        } = instruction;
        let values = self.read_all(instruction);
        let [a, b, c, _] = values;
        let result = match instruction.operation {
            Operation::Move => {
                if let [_, high] = results[..] {
                    self.write(high, b);
                }
                a
            }
            Operation::Pack(bits) => {
                let parts = values[..sources.len()].iter().rev();
                parts.fold(0, |whole, &part| {
                    whole << bits | Type::Unsigned(bits).integer(part) as u64
                })
            }
            Operation::Unpack(bits) => {
                for (&register, position) in results.iter().zip(0..) {
                    self.write(register, a >> (position * bits));
                }
                a
            }
            Operation::Select => values[usize::from(c & 1 == 0)],
            Operation::Integer(operation, of) => integer::compute(operation, of, values),
            Operation::Extended {
                operation,
                of,
                reads_carry,
                writes_carry,
            } => {
                let (result, carry) =
                    integer::extended(operation, of, values, reads_carry && self.carry);
                self.carry = if writes_carry { carry } else { self.carry };
                result
            }
            Operation::Float(operation, of, mode) => float::compute(operation, of, mode, [a, b, c]),
            Operation::Convert {
                to,
                from,
                mode,
                to_integral,
            } => convert::convert(a, to, from, mode, to_integral),
            Operation::Compare {
                relation,
                of,
                flushes,
                combine,
            } => {
                let holds = relation.holds(match of {
                    Type::Float(format) => float::value(a, format, flushes)
                        .partial_cmp(&float::value(b, format, flushes)),
                    _ => of.integer(a).partial_cmp(&of.integer(b)),
                });
                for (&register, outcome) in
                    results.iter().zip([u64::from(holds), u64::from(!holds)])
                {
                    let combined = combine.map(|logic| {
                        integer::compute(logic, Type::Unsigned(1), [outcome, c, 0, 0])
                    });
                    self.write(register, combined.unwrap_or(outcome));
                }
                return Ok(Effect::None);
            }
            Operation::IsInSpace(space) => u64::from(memory.space_of(a) == space),
            Operation::StackSave => STACK + self.stack.len() as u64,
            Operation::Alloca => STACK + self.grow_stack(a as usize, (b as usize).max(8))? as u64,
            Operation::Load { space, of, polls } => {
                self.load(instruction, space, of, a.wrapping_add(b), memory)?;
                return Ok(if polls { Effect::Pause } else { Effect::None });
            }
            Operation::Store { space, of } => {
                return self.store(instruction, space, of, a.wrapping_add(b), memory);
            }
            Operation::Atomic {
                space,
                of,
                operation,
            } => {
                return self.atomic(instruction, space, of, operation, memory);
            }
            _ => return self.control(instruction, values, memory),
        };
        self.write(results[0], result);
        Ok(Effect::None)
    }

    /// The instructions that compute no value of their own.
    #[inline(always)]
    fn control(
        &mut self,
        instruction: &'a Instruction,
        [a, b, ..]: [u64; 4],
        memory: &mut Memory,
    ) -> Result<Effect> {
        match &instruction.operation {
            Operation::Branch(target) => self.frame.next = *target,
            Operation::BranchByIndex(targets) => {
                self.frame.next = *targets
                    .get(a as u32 as usize)
                    .ok_or("a branch's index is out of range")?;
            }
            Operation::Call(signature) => self.call(a, signature, memory)?,
            Operation::Return => self.return_to_caller(),
            Operation::Exit => self.state = State::Exited,
            Operation::StackRestore => self.stack.truncate(a.wrapping_sub(STACK) as usize),
            &Operation::Barrier(kind) => {
                let has_count =
                    instruction.sources.len() > if kind == BarrierKind::Plain { 1 } else { 2 };
                let thread_count = if has_count { Some(b as u32) } else { None };
                self.state = State::AtBarrier {
                    kind,
                    number: a as u32,
                    thread_count,
                };
            }
            &Operation::Warp(operation) => {
                self.state = State::InWarpOperation {
                    operation,
                    mask: self.last_source() as u32,
                };
            }
            Operation::Sleep => return Ok(Effect::Pause),
            Operation::Fail(message) => return Err(message.as_str().into()),
            _ => {}
        }
        Ok(if self.state == State::Ready {
            Effect::None
        } else {
            Effect::Pause
        })
    }

    fn load(
        &mut self,
        load: &Instruction,
        space: Space,
        of: Type,
        address: u64,
        memory: &mut Memory,
    ) -> Result<()> {
        let size = of.bytes() * load.results.len();
        check_alignment(address, size)?;
        let mut values = [0; 4];
        let bytes = memory.bytes(&mut self.stack, space, address, size)?;
        for (value, element) in values.iter_mut().zip(bytes.chunks(of.bytes())) {
            *value = of.integer(from_bytes(element)) as u64;
        }
        for (&register, value) in load.results.iter().zip(values) {
            self.write(register, value);
        }
        Ok(())
    }

    fn store(
        &mut self,
        store: &Instruction,
        space: Space,
        of: Type,
        address: u64,
        memory: &mut Memory,
    ) -> Result<Effect> {
        let elements = &store.sources[2..];
        let mut values = [0; 4];
        for (value, &source) in values.iter_mut().zip(elements) {
            *value = self.read(source);
        }
        let is_private = memory.space_of(address) == Space::Local;
        let bytes = writable(
            memory,
            &mut self.stack,
            space,
            address,
            of.bytes() * elements.len(),
        )?;
        for (element, value) in bytes.chunks_mut(of.bytes()).zip(values) {
            to_bytes(value, element);
        }
        Ok(if is_private {
            Effect::None
        } else {
            Effect::Published
        })
    }

    fn atomic(
        &mut self,
        atomic: &Instruction,
        space: Space,
        of: Type,
        operation: AtomicOperation,
        memory: &mut Memory,
    ) -> Result<Effect> {
        let [base, offset, operand, replacement] = self.read_all(atomic);
        let address = base.wrapping_add(offset);
        let found_in = memory.space_of(address);
        if found_in == Space::Local {
            return Err("an atomic instruction has an address in Local memory".into());
        }
        let bytes = writable(memory, &mut self.stack, space, address, of.bytes())?;
        let old = from_bytes(bytes);
        let operand = Type::Unsigned(of.bits()).integer(operand) as u64;
        let new = match operation {
            AtomicOperation::Integer(operation) => {
                integer::compute(operation, of, [old, operand, 0, 0])
            }
            AtomicOperation::FloatAdd => {
                let flushes = of == Type::Float(Format::Single) && found_in == Space::Global;
                let mode = FloatMode {
                    rounding: rustc_apfloat::Round::NearestTiesToEven,
                    flushes,
                    saturates: false,
                };
                float::compute(FloatOperation::Add, of, mode, [old, operand, 0])
            }
            AtomicOperation::Increment if old >= operand => 0,
            AtomicOperation::Increment => old + 1,
            AtomicOperation::Decrement if old == 0 || old > operand => operand,
            AtomicOperation::Decrement => old - 1,
            AtomicOperation::Exchange => operand,
            AtomicOperation::CompareAndSwap if old == operand => replacement,
            AtomicOperation::CompareAndSwap => old,
        };
        to_bytes(new, bytes);
        let has_changed = from_bytes(bytes) != old;
        if let Some(&register) = atomic.results.first() {
            self.write(register, old);
        }
        Ok(if has_changed {
            Effect::PublishedAndPause
        } else {
            Effect::Pause
        })
    }
}

fn check_alignment(address: u64, size: usize) -> Result<()> {
    if address & (size as u64 - 1) != 0 {
        return Err(format!("an access of {size} bytes at {address:#x} is misaligned").into());
    }
    Ok(())
}

fn writable<'m>(
    memory: &'m mut Memory,
    stack: &'m mut [u8],
    space: Space,
    address: u64,
    size: usize,
) -> Result<&'m mut [u8]> {
    check_alignment(address, size)?;
    if memory.space_of(address) == Space::Constant {
        return Err("it writes to Constant memory".into());
    }
    memory.bytes(stack, space, address, size)
}
