//! The device's memory. Every access is checked against the bounds and the state space of its
//! allocation.
//!
//! An address is a tag, an allocation's number and an offset of 32 bits. No such address is valid
//! on the host. An address is the same in its own state space and in the generic one, so `cvta`
//! changes nothing.

use crate::Result;
use std::collections::BTreeMap;

const TAG: u64 = 1 << 62;

/// Where each thread finds its own stack. As on a GPU, a thread cannot reach that of another.
pub const STACK: u64 = TAG;

/// What memory and registers hold before they are written, so that a read of them does not pass for
/// a zero.
pub const POISON: u8 = 0xA5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Generic,
    Global,
    Constant,
    Shared,
    /// Local variables and parameters, which both live on the stack.
    Local,
}

impl Space {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "global" => Some(Self::Global),
            "const" => Some(Self::Constant),
            "shared" | "shared::cta" => Some(Self::Shared),
            "local" | "param" | "param::func" | "param::entry" => Some(Self::Local),
            _ => None,
        }
    }

    /// Whether an instruction for this space can reach memory of the other. A GPU keeps constants
    /// in global memory.
    fn reaches(self, other: Self) -> bool {
        self == other || self == Self::Generic || (self, other) == (Self::Global, Self::Constant)
    }
}

struct Allocation {
    space: Space,
    /// Empty once it is freed. Numbers are not used again, so a use after that is caught.
    bytes: Vec<u8>,
    /// For shared memory, the block whose values it holds.
    block: u64,
}

pub struct Memory {
    allocations: Vec<Allocation>,
    /// Pinned and managed memory, which both sides reach by the host's address.
    host_allocations: BTreeMap<u64, Vec<u8>>,
    /// Counts the blocks that have started.
    block: u64,
}

fn number_of(address: u64) -> usize {
    (address.wrapping_sub(TAG) >> 32) as usize
}

impl Memory {
    pub fn new() -> Self {
        let stack = Allocation {
            space: Space::Local,
            bytes: Vec::new(),
            block: 0,
        };
        Self {
            allocations: vec![stack],
            host_allocations: BTreeMap::new(),
            block: 0,
        }
    }

    pub fn allocate(&mut self, space: Space, size: usize, fill: u8) -> Result<u64> {
        let mut bytes = Vec::new();
        if u32::try_from(size).is_err() || bytes.try_reserve_exact(size).is_err() {
            return Err(format!("{size} bytes are too many for one allocation").into());
        }
        bytes.resize(size, fill);
        self.allocations.push(Allocation {
            space,
            bytes,
            block: 0,
        });
        Ok(TAG + ((self.allocations.len() as u64 - 1) << 32))
    }

    pub fn allocate_on_host(&mut self, size: usize) -> u64 {
        const ALIGNMENT: usize = 256;
        let mut bytes = vec![POISON; size + ALIGNMENT];
        let start = bytes.as_mut_ptr().expose_provenance();
        let padding = start.next_multiple_of(ALIGNMENT) - start;
        bytes.truncate(padding + size);
        self.host_allocations.insert(start as u64, bytes);
        (start + padding) as u64
    }

    pub fn free(&mut self, address: u64) -> Result<()> {
        if let Some(allocation) = self.allocations.get_mut(number_of(address)) {
            if allocation.space == Space::Global
                && address as u32 == 0
                && !allocation.bytes.is_empty()
            {
                allocation.bytes = Vec::new();
                return Ok(());
            }
        } else if let Some((&start, bytes)) = self.host_allocations.range(..=address).next_back()
            && address < start + bytes.len() as u64
        {
            self.host_allocations.remove(&start);
            return Ok(());
        }
        Err(format!("{address:#x} is freed, but is not allocated").into())
    }

    /// For dynamic shared memory, whose size each launch chooses.
    pub fn resize(&mut self, address: u64, size: usize) {
        self.allocations[number_of(address)]
            .bytes
            .resize(size, POISON);
    }

    /// Blocks run one after another, and none sees what the last left in shared memory.
    pub fn start_block(&mut self) {
        self.block += 1;
    }

    pub fn space_of(&self, address: u64) -> Space {
        self.allocations
            .get(number_of(address))
            .map_or(Space::Global, |allocation| allocation.space)
    }

    /// `stack` is that of the thread that asks, and `space` is the one that its instruction names.
    pub fn bytes<'a>(
        &'a mut self,
        stack: &'a mut [u8],
        space: Space,
        address: u64,
        size: usize,
    ) -> Result<&'a mut [u8]> {
        let (found_in, bytes, offset) = match self.allocations.get_mut(number_of(address)) {
            Some(Allocation {
                space: Space::Local,
                ..
            }) => (Space::Local, stack, address as u32 as usize),
            Some(allocation) => {
                if allocation.space == Space::Shared && allocation.block != self.block {
                    allocation.bytes.fill(POISON);
                    allocation.block = self.block;
                }
                (
                    allocation.space,
                    &mut allocation.bytes[..],
                    address as u32 as usize,
                )
            }
            None => match self.host_allocations.range_mut(..=address).next_back() {
                Some((start, bytes)) => (Space::Global, &mut bytes[..], (address - start) as usize),
                None => return Err(format!("{address:#x} is no address of device memory").into()),
            },
        };
        if !space.reaches(found_in) {
            return Err(format!(
                "an instruction for {space:?} memory has an address in {found_in:?} memory"
            )
            .into());
        }
        let length = bytes.len();
        bytes.get_mut(offset..offset.saturating_add(size)).ok_or_else(|| {
            let offset = offset as i32;
            format!(
                "an access of {size} bytes at offset {offset} is out of bounds of {length} bytes of {found_in:?} memory"
            )
            .into()
        })
    }
}

pub fn from_bytes(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |value, &byte| value << 8 | u64::from(byte))
}

pub fn to_bytes(value: u64, bytes: &mut [u8]) {
    for (byte, new) in bytes.iter_mut().zip(value.to_le_bytes()) {
        *byte = new;
    }
}
