//! Writes an offload table as LLVM bitcode, the only form in which a device frontend reads it. Having clang do that
//! would hold the frontend up by the start of a process.
//!
//! The numbers of blocks and records are those of LLVM's "Bitcode File Format". No record is abbreviated.

use crate::lex;

const MODULE_BLOCK: u64 = 8;
const CONSTANTS_BLOCK: u64 = 11;
const METADATA_BLOCK: u64 = 15;
const TYPE_BLOCK: u64 = 17;

const TYPE_COUNT: u64 = 1;
const INTEGER_TYPE: u64 = 7;
const SET_TYPE: u64 = 1;
const INTEGER: u64 = 4;
const STRING: u64 = 1;
const VALUE: u64 = 2;
const NODE: u64 = 3;
const NAME: u64 = 4;
const NAMED_NODE: u64 = 10;

/// Each entry of a stream starts with one of these, in two bits.
const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const RECORD: u64 = 3;

#[derive(Default)]
struct Stream {
    bytes: Vec<u8>,
    bits: usize,
}

impl Stream {
    fn fixed(&mut self, value: u64, width: usize) {
        for bit in 0..width {
            self.bytes.resize(self.bits / 8 + 1, 0);
            self.bytes[self.bits / 8] |= ((value >> bit & 1) as u8) << (self.bits % 8);
            self.bits += 1;
        }
    }

    /// The top bit of each chunk says whether another follows.
    fn chunks(&mut self, mut value: u64, width: usize) {
        let more = 1 << (width - 1);
        while value >= more {
            self.fixed(value | more, width);
            value >>= width - 1;
        }
        self.fixed(value, width);
    }

    fn align(&mut self) {
        self.fixed(0, self.bits.next_multiple_of(32) - self.bits);
    }

    fn record(&mut self, code: u64, operands: &[impl Into<u64> + Copy]) {
        self.fixed(RECORD, 2);
        self.chunks(code, 6);
        self.chunks(operands.len() as u64, 6);
        operands
            .iter()
            .for_each(|&operand| self.chunks(operand.into(), 6));
    }

    fn block(&mut self, id: u64, mut inside: Self) {
        inside.fixed(END_BLOCK, 2);
        inside.align();
        self.fixed(ENTER_BLOCK, 2);
        self.chunks(id, 8);
        self.chunks(2, 4);
        self.align();
        self.fixed(inside.bits as u64 / 32, 32);
        self.bytes.extend(inside.bytes);
        self.bits += inside.bits;
    }
}

/// `table` is empty, or from `offload_table`. Returns `None` if a row has anything but strings and 32-bit numbers.
pub fn table_bitcode(table: &str) -> Option<Vec<u8>> {
    let [mut types, mut constants, mut metadata, mut module, mut file] = <[Stream; 5]>::default();
    types.record(TYPE_COUNT, &[1_u8]);
    types.record(INTEGER_TYPE, &[32_u8]);
    constants.record(SET_TYPE, &[0_u8]);
    // Each string, number and row takes the next id. A row names its fields by their ids plus one.
    let (mut numbers, mut ids, mut rows) = (0_u64, 0_u64, Vec::new());
    for row in table
        .lines()
        .filter_map(|line| line.split_once(" = !{i32 "))
    {
        let first_field = ids + 1;
        for field in lex::split_outside(row.1.strip_suffix('}')?, b',') {
            if let Some(text) = field.strip_prefix("!\"") {
                metadata.record(STRING, &lex::unescape(text.strip_suffix('"')?));
            } else {
                let number: i32 = field.trim_start_matches("i32 ").parse().ok()?;
                constants.record(
                    INTEGER,
                    &[u64::from(number.unsigned_abs()) << 1 | u64::from(number < 0)],
                );
                metadata.record(VALUE, &[0, numbers]);
                numbers += 1;
            }
            ids += 1;
        }
        metadata.record(NODE, &Vec::from_iter(first_field..=ids));
        rows.push(ids);
        ids += 1;
    }
    metadata.record(NAME, b"omp_offload.info");
    metadata.record(NAMED_NODE, &rows);
    module.block(TYPE_BLOCK, types);
    module.block(CONSTANTS_BLOCK, constants);
    module.block(METADATA_BLOCK, metadata);
    file.fixed(u32::from_le_bytes(*b"BC\xC0\xDE").into(), 32);
    file.block(MODULE_BLOCK, module);
    Some(file.bytes)
}
