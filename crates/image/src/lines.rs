//! Changes the line numbers in a file's DWARF, in place.

use crate::Error;
use crate::elf::{ENDIAN, Elf};
use gimli::leb128::read as leb128;
use gimli::{
    AttributeValue, DebugAbbrev, DebugInfo, DebugLine, DebugLineOffset, EndianSlice, LittleEndian,
    Reader,
};
use object::read::elf::SectionHeader;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// The bytes to write, by their offset in the file.
type Edits = Vec<(usize, Vec<u8>)>;

/// Passes each line through `new_line`, which gives `None` for one that it does not expect. Fails
/// unless every new line fits into the bytes of the old one.
pub fn change_lines(image: &mut [u8], new_line: impl Fn(u32) -> Option<u32>) -> Result<(), Error> {
    let elf = Elf::parse(image)?;
    let mut edits = Edits::new();
    for section in elf.sections.iter() {
        // From sm_100 on, a cubin has each section again, with `.nv.merc` before its name.
        let name = elf.sections.section_name(ENDIAN, section)?;
        if matches!(name, b".debug_line" | b".nv.merc.debug_line") {
            edit_tables(
                &elf,
                section.data(ENDIAN, elf.bytes)?,
                &new_line,
                &mut edits,
            )?;
        } else if let Some(start @ (b"" | b".nv.merc")) = name.strip_suffix(b".debug_info") {
            let (_, abbreviations) = elf
                .sections
                .section_by_name(ENDIAN, &[start, b".debug_abbrev"].concat())
                .ok_or(Error::BadLines)?;
            let [entries, abbreviations] =
                [section, abbreviations].map(|part| part.data(ENDIAN, elf.bytes));
            edit_entries(&elf, entries?, abbreviations?, &new_line, &mut edits)?;
        }
    }
    for (offset, bytes) in edits {
        image[offset..][..bytes.len()].copy_from_slice(&bytes);
    }
    Ok(())
}

/// The lines of declarations and of inlined calls.
fn edit_entries(
    elf: &Elf,
    section: &[u8],
    abbreviations: &[u8],
    new_line: impl Fn(u32) -> Option<u32>,
    edits: &mut Edits,
) -> Result<(), Error> {
    let mut units = DebugInfo::new(section, LittleEndian).units();
    while let Some(unit) = units.next()? {
        let abbreviations = unit.abbreviations(&DebugAbbrev::new(abbreviations, LittleEndian))?;
        let start =
            elf.offset_of(section) + unit.offset().as_debug_info_offset().map_or(0, |at| at.0);
        let mut entries = unit.entries_raw(&abbreviations, None)?;
        while !entries.is_empty() {
            let Some(entry) = entries.read_abbreviation()? else {
                continue;
            };
            for &specification in entry.attributes() {
                let offset = start + entries.next_offset().0;
                let attribute = entries.read_attribute(specification)?;
                if !matches!(
                    attribute.name(),
                    gimli::DW_AT_decl_line | gimli::DW_AT_call_line
                ) {
                    continue;
                }
                let old = attribute.udata_value().ok_or(Error::BadLines)? as u32;
                let new = new_line(old).ok_or(Error::BadLines)?;
                match attribute.raw_value() {
                    _ if new == old => {}
                    AttributeValue::Data4(_) => edits.push((offset, new.to_le_bytes().into())),
                    _ => return Err(Error::BadLines),
                }
            }
        }
    }
    Ok(())
}

fn edit_tables(
    elf: &Elf,
    section: &[u8],
    new_line: impl Fn(u32) -> Option<u32>,
    edits: &mut Edits,
) -> Result<(), Error> {
    let tables = DebugLine::new(section, LittleEndian);
    let mut offset = 0;
    while offset < section.len() {
        let table = tables.program(DebugLineOffset(offset), 8, None, None)?;
        let header = table.header();
        edit_table(elf, header, &new_line, edits)?;
        offset += header.unit_length() + usize::from(header.format().initial_length_size());
    }
    Ok(())
}

/// Runs a table's program twice at once, as it is and as it will be. Only the steps of
/// `DW_LNS_advance_line` can change, and each row checks that this was enough.
fn edit_table(
    elf: &Elf,
    header: &gimli::LineProgramHeader<Bytes>,
    new_line: impl Fn(u32) -> Option<u32>,
    edits: &mut Edits,
) -> Result<(), Error> {
    let wanted = |old: i64| new_line(old as u32).map(i64::from).ok_or(Error::BadLines);
    let mut program = header.raw_program_buf();
    let (mut old, mut new) = (1, 1);
    while !program.is_empty() {
        let opcode = program.read_u8()?;
        let mut ends_row = false;
        match gimli::DwLns(opcode) {
            _ if opcode >= header.opcode_base() => {
                let rank = (opcode - header.opcode_base()).checked_rem(header.line_range());
                let step = i64::from(header.line_base()) + i64::from(rank.ok_or(Error::BadLines)?);
                (old, new, ends_row) = (old + step, new + step, true);
            }
            gimli::DwLns(0) => {
                let length = leb128::unsigned(&mut program)? as usize;
                if program.split(length)?.read_u8()? == gimli::DW_LNE_end_sequence.0 {
                    (old, new) = (1, 1);
                }
            }
            gimli::DW_LNS_copy => ends_row = true,
            gimli::DW_LNS_advance_line => {
                let before = program.slice();
                old += leb128::signed(&mut program)?;
                let step = padded_leb128(wanted(old)? - new, before.len() - program.len())?;
                edits.push((elf.offset_of(before), step));
                new = wanted(old)?;
            }
            gimli::DW_LNS_fixed_advance_pc => program.skip(2)?,
            _ => {
                for _ in 0..header.standard_opcode_lengths()[usize::from(opcode) - 1] {
                    program.skip_leb128()?;
                }
            }
        }
        if ends_row && new != wanted(old)? {
            return Err(Error::BadLines);
        }
    }
    Ok(())
}

/// A signed LEB128 number of exactly `length` bytes.
fn padded_leb128(mut value: i64, length: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    for _ in 1..length {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    if !(-64..64).contains(&value) {
        return Err(Error::BadLines);
    }
    bytes.push(value as u8 & 0x7f);
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_padded_step_reads_as_itself_or_is_refused(step in -(1_i64 << 21)..1 << 21, shift in 0..20, length in 1..6_usize) {
            let step = step >> shift;
            match padded_leb128(step, length) {
                Ok(bytes) => {
                    prop_assert_eq!(bytes.len(), length);
                    prop_assert_eq!(leb128::signed(&mut Bytes::new(&bytes, LittleEndian)), Ok(step));
                }
                Err(_) => prop_assert!(step.abs() >= 1 << (7 * length - 1)),
            }
        }
    }
}
