//! One thread's state: its registers, its stack, and the calls that it is in.

use super::launch::{Launch, WARP_SIZE};
use crate::decode::Function;
use crate::instruction::{BarrierKind, Instruction, Signature, Source, Special, WarpOperation};
use crate::library::LIBRARY;
use crate::memory::{Memory, POISON, STACK, from_bytes, to_bytes};
use crate::program::Callee;
use crate::{Error, Result};
use std::sync::LazyLock;
use std::time::Instant;

/// The most local memory that a GPU gives one thread.
const MAX_STACK_SIZE: usize = 512 << 10;

/// What a call takes of the stack beyond its variables, so that endless recursion overflows it.
const RETURN_ADDRESS_SIZE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    AtBarrier {
        kind: BarrierKind,
        number: u32,
        thread_count: Option<u32>,
    },
    InWarpOperation {
        operation: WarpOperation,
        mask: u32,
    },
    Exited,
}

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub function: &'a Function,
    /// The index of the next instruction.
    pub next: usize,
    first_register: usize,
    /// Where its variables start on the stack.
    base: usize,
}

/// A frame that waits for a call to return.
struct Caller<'a> {
    frame: Frame<'a>,
    call: &'a Signature,
    stack_size: usize,
}

pub struct Thread<'a> {
    pub state: State,
    pub frame: Frame<'a>,
    pub stack: Vec<u8>,
    pub carry: bool,
    launch: &'a Launch<'a>,
    /// Its place in the block, as one number and along each axis.
    number: usize,
    index: [u32; 3],
    block_index: [u32; 3],
    registers: Vec<u64>,
    callers: Vec<Caller<'a>>,
}

impl<'a> Thread<'a> {
    pub fn new(launch: &'a Launch<'a>, number: usize, index: [u32; 3]) -> Self {
        Self {
            state: State::Exited,
            frame: Frame {
                function: &launch.program.functions[launch.kernel],
                next: 0,
                first_register: 0,
                base: 0,
            },
            stack: Vec::new(),
            carry: false,
            launch,
            number,
            index,
            block_index: [0; 3],
            registers: Vec::new(),
            callers: Vec::new(),
        }
    }

    /// Puts the thread at the start of the kernel, as part of this block.
    pub fn start(&mut self, block_index: [u32; 3]) -> Result<()> {
        let kernel = &self.launch.program.functions[self.launch.kernel];
        self.state = State::Ready;
        self.block_index = block_index;
        self.stack.clear();
        self.registers.clear();
        self.callers.clear();
        self.enter(kernel)?;
        let size = kernel
            .signature
            .parameters
            .last()
            .map_or(0, |last| last.end);
        let arguments = self
            .launch
            .arguments
            .get(..size)
            .ok_or("the launch has too few arguments")?;
        self.stack[..size].copy_from_slice(arguments);
        Ok(())
    }

    /// Returns the offset of the new bytes.
    pub fn grow_stack(&mut self, size: usize, alignment: usize) -> Result<usize> {
        let start = self.stack.len().next_multiple_of(alignment);
        if start.saturating_add(size) > MAX_STACK_SIZE {
            return Err(format!("the stack overflows its {MAX_STACK_SIZE} bytes").into());
        }
        self.stack.resize(start + size, POISON);
        Ok(start)
    }

    fn enter(&mut self, function: &'a Function) -> Result<()> {
        let base = self.grow_stack(
            function.frame_size + RETURN_ADDRESS_SIZE,
            function.frame_alignment,
        )?;
        let first_register = self.registers.len();
        self.registers.resize(
            first_register + function.register_count,
            u64::from_ne_bytes([POISON; 8]),
        );
        self.frame = Frame {
            function,
            next: 0,
            first_register,
            base,
        };
        Ok(())
    }

    pub fn call(&mut self, address: u64, call: &'a Signature, memory: &mut Memory) -> Result<()> {
        let function = match self.launch.program.callee(address)? {
            Callee::Function(index) => &self.launch.program.functions[index],
            Callee::Library(index) => return self.call_library(index, call, memory),
        };
        let own = &function.signature;
        if call.parameters.len() < own.parameters.len() {
            return Err(format!("{} is called with too few arguments", function.name).into());
        }
        let caller = self.frame;
        self.callers.push(Caller {
            frame: caller,
            call,
            stack_size: self.stack.len(),
        });
        self.enter(function)?;
        for (from, to) in call.parameters.iter().zip(&own.parameters) {
            let start = caller.base + from.start;
            self.stack.copy_within(
                start..start + from.len().min(to.len()),
                self.frame.base + to.start,
            );
        }
        Ok(())
    }

    fn call_library(&mut self, index: usize, call: &Signature, memory: &mut Memory) -> Result<()> {
        let mut arguments = [0; 4];
        for (argument, place) in arguments.iter_mut().zip(&call.parameters) {
            *argument = from_bytes(&self.stack[self.frame.base..][place.clone()]);
        }
        let (_, function) = LIBRARY[index];
        let result = function(arguments, memory, &mut self.stack)?;
        if let Some(place) = call.results.first() {
            to_bytes(result, &mut self.stack[self.frame.base..][place.clone()]);
        }
        Ok(())
    }

    pub fn return_to_caller(&mut self) {
        let Some(caller) = self.callers.pop() else {
            self.state = State::Exited;
            return;
        };
        for (from, to) in self
            .frame
            .function
            .signature
            .results
            .iter()
            .zip(&caller.call.results)
        {
            let start = self.frame.base + from.start;
            self.stack.copy_within(
                start..start + from.len().min(to.len()),
                caller.frame.base + to.start,
            );
        }
        self.stack.truncate(caller.stack_size);
        self.registers.truncate(self.frame.first_register);
        self.frame = caller.frame;
    }

    #[inline(always)]
    pub fn read(&self, source: Source) -> u64 {
        match source {
            Source::Register(register) => self.registers[self.frame.first_register + register],
            Source::Negated(register) => !self.registers[self.frame.first_register + register],
            Source::Constant(value) => value,
            Source::Frame(offset) => STACK + (self.frame.base + offset) as u64,
            Source::Special(special) => self.special(special),
        }
    }

    /// The first four sources of an instruction. Those that it lacks are 0.
    #[inline(always)]
    pub fn read_all(&self, instruction: &Instruction) -> [u64; 4] {
        let mut values = [0; 4];
        for (value, &source) in values.iter_mut().zip(&instruction.sources) {
            *value = self.read(source);
        }
        values
    }

    pub fn write(&mut self, register: usize, value: u64) {
        self.registers[self.frame.first_register + register] = value;
    }

    fn special(&self, special: Special) -> u64 {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        let lane = self.number % WARP_SIZE;
        match special {
            Special::ThreadIndex(axis) => self.index[axis].into(),
            Special::BlockSize(axis) => self.launch.block_size[axis].into(),
            Special::BlockIndex(axis) => self.block_index[axis].into(),
            Special::GridSize(axis) => self.launch.grid_size[axis].into(),
            Special::Lane => lane as u64,
            Special::Warp => (self.number / WARP_SIZE) as u64,
            Special::LaneMask(relation) => (0..WARP_SIZE)
                .filter(|other| relation.holds(other.partial_cmp(&lane)))
                .map(|other| 1 << other)
                .sum(),
            Special::DynamicSharedSize => self.launch.dynamic_shared_size.into(),
            Special::Clock => START.elapsed().as_nanos() as u64,
        }
    }

    /// The instruction in which the thread waits for others.
    fn waiting_in(&self) -> &'a Instruction {
        &self.frame.function.code[self.frame.next - 1]
    }

    /// Of the instruction in which the thread waits.
    pub fn sources(&self) -> [u64; 4] {
        self.read_all(self.waiting_in())
    }

    /// Of the instruction in which the thread waits.
    pub fn last_source(&self) -> u64 {
        self.waiting_in()
            .sources
            .last()
            .map_or(0, |&source| self.read(source))
    }

    /// Ends the wait. The instruction takes as many of the values as it has results.
    pub fn resume(&mut self, values: [u64; 2]) {
        for (&register, value) in self.waiting_in().results.iter().zip(values) {
            self.write(register, value);
        }
        self.state = State::Ready;
    }

    /// The current frame, and then those of its callers.
    fn frames(&self) -> impl Iterator<Item = &Frame<'a>> {
        [&self.frame]
            .into_iter()
            .chain(self.callers.iter().rev().map(|caller| &caller.frame))
    }

    /// Whether both threads are at the same instruction, through the same calls.
    pub fn is_beside(&self, other: &Thread) -> bool {
        let place = |frame: &Frame| (std::ptr::from_ref(frame.function), frame.next);
        self.frames().map(place).eq(other.frames().map(place))
    }

    /// Adds to a message which thread it is about, and where that is.
    pub fn locate(&self, message: &dyn std::fmt::Display) -> Error {
        let functions: Vec<&str> = self
            .frames()
            .take(8)
            .map(|frame| frame.function.name.as_str())
            .collect();
        let thread = self.number;
        let block = self.block_index[0];
        format!(
            "{message} (thread {thread} of block {block}, in {})",
            functions.join(", called by ")
        )
        .into()
    }
}
