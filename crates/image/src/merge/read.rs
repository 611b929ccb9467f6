//! Adds objects to the merged one. Sections of one name are joined.
//!
//! Two objects may have the same group. A second one of data is left out. A second one of code stays
//! as its object's private copy, since tables of frames and debug info describe it.

use super::merged::{Group, Merged, Place, Relocation, Section, Symbol};
use crate::Error;
use crate::elf::{self, ENDIAN, Elf, Header};
use gimli::{EndianSlice, LittleEndian, leb128};
use object::elf::*;
use object::read::elf::{Rela, SectionHeader, Sym, SymbolTable};
use object::{SectionIndex, SymbolIndex};
use std::collections::{HashMap, HashSet};

pub(super) const SHT_LLVM_ADDRSIG: u32 = 0x6fff_4c03;

/// Describes the machine that the code needs, on Arm and RISC-V.
const SHT_ATTRIBUTES: u32 = 0x7000_0003;

const SHT_LLVM_LINKER_OPTIONS: u32 = 0x6fff_4c01;
const SHT_LLVM_DEPENDENT_LIBRARIES: u32 = 0x6fff_4c04;
const SHT_LLVM_OFFLOADING: u32 = 0x6fff_4c0b;

/// Sections of these types may lie end to end. Any other may hold the numbers of symbols or of sections,
/// which a merge changes.
const JOINABLE: [u32; 6] = [
    SHT_PROGBITS,
    SHT_NOBITS,
    SHT_INIT_ARRAY,
    SHT_FINI_ARRAY,
    SHT_PREINIT_ARRAY,
    SHT_X86_64_UNWIND,
];

/// A section of one of these types describes its object as a whole. The first object's stands, and
/// another may only repeat it.
const OF_THE_OBJECT: [u32; 5] = [
    SHT_NOTE,
    SHT_ATTRIBUTES,
    SHT_LLVM_LINKER_OPTIONS,
    SHT_LLVM_DEPENDENT_LIBRARIES,
    SHT_LLVM_OFFLOADING,
];

/// A section's name, type, flags and size of entries.
type Shape<'a> = (&'a [u8], u32, u64, u64);

#[derive(Default)]
pub(super) struct Reading<'a> {
    pub merged: Merged<'a>,
    joinable: HashMap<Shape<'a>, usize>,
    globals: HashMap<&'a [u8], usize>,
    section_symbols: HashMap<usize, usize>,
    signatures: HashSet<&'a [u8]>,
}

/// One object, and where its parts went.
struct Input<'a> {
    elf: Elf<'a>,
    table: SymbolTable<'a, Header>,
    is_first: bool,
    /// The sections of groups that the merged object already has, of data and of code.
    left_out: HashSet<SectionIndex>,
    private: HashSet<SectionIndex>,
    /// Each section's place in the merged object, with its offset there.
    sections: HashMap<SectionIndex, (usize, u64)>,
    /// The place of each group that is kept, by its own section.
    groups: HashMap<SectionIndex, usize>,
    /// Each symbol's place, with what a relocation must add to it.
    symbols: HashMap<SymbolIndex, (usize, i64)>,
}

fn unmergeable(why: &str) -> Error {
    Error::Unmergeable(why.to_owned())
}

impl Input<'_> {
    fn is_code(&self, index: SectionIndex) -> bool {
        let section = self.elf.sections.section(index);
        section.is_ok_and(|section| section.sh_flags(ENDIAN) & u64::from(SHF_EXECINSTR) != 0)
    }

    fn symbol(&self, index: SymbolIndex) -> Result<(usize, i64), Error> {
        let found = self.symbols.get(&index).copied();
        found.ok_or_else(|| {
            unmergeable(&format!(
                "a piece refers to its symbol {}, which was left out",
                index.0
            ))
        })
    }
}

impl<'a> Reading<'a> {
    pub fn add(&mut self, object: &'a [u8]) -> Result<(), Error> {
        let elf = Elf::parse(object)?;
        let mut input = Input {
            table: elf.sections.symbols(ENDIAN, object, SHT_SYMTAB)?,
            is_first: self.merged.header.is_none(),
            left_out: HashSet::new(),
            private: HashSet::new(),
            sections: HashMap::new(),
            groups: HashMap::new(),
            symbols: HashMap::new(),
            elf,
        };
        self.merged.header.get_or_insert(input.elf.header);

        let mut groups = Vec::new();

        for (index, section) in input.elf.sections.enumerate() {
            if let Some((flags, members)) = section.group(ENDIAN, object)? {
                let signature = SymbolIndex(section.sh_info(ENDIAN) as usize);
                let name = input
                    .table
                    .symbol_name(ENDIAN, input.table.symbol(signature)?)?;
                let members = members
                    .iter()
                    .map(|index| SectionIndex(index.get(ENDIAN) as usize));
                if flags & GRP_COMDAT == 0 || name.is_empty() || self.signatures.insert(name) {
                    input
                        .groups
                        .insert(index, self.merged.groups.len() + groups.len());
                    groups.push((signature, flags, members));
                } else if members.clone().any(|member| input.is_code(member)) {
                    input.private.extend(members);
                } else {
                    input.left_out.extend(members);
                }
            }
        }
        self.add_sections(&mut input)?;
        self.add_symbols(&mut input)?;
        for (signature, flags, members) in groups {
            self.merged.groups.push(Group {
                signature: input.symbol(signature)?.0,
                flags,
                sections: members
                    .filter_map(|index| Some(input.sections.get(&index)?.0))
                    .collect(),
            });
        }
        for (index, section) in input.elf.sections.enumerate() {
            self.add_references(&input, index, section)?;
        }
        Ok(())
    }

    fn add_sections(&mut self, input: &mut Input<'a>) -> Result<(), Error> {
        let mut new_shapes = Vec::new();
        for (index, section) in input.elf.sections.enumerate() {
            let (kind, mut flags) = (section.sh_type(ENDIAN), section.sh_flags(ENDIAN));
            if input.private.contains(&index) {
                flags &= !u64::from(SHF_GROUP);
            }
            match kind {
                SHT_REL => return Err(unmergeable("a piece has relocations without addends")),
                _ if flags & u64::from(SHF_COMPRESSED) != 0 => {
                    return Err(unmergeable("a section is compressed"));
                }
                SHT_NULL | SHT_SYMTAB | SHT_SYMTAB_SHNDX | SHT_STRTAB | SHT_RELA | SHT_GROUP
                | SHT_LLVM_ADDRSIG => continue,
                _ if input.left_out.contains(&index) => continue,
                _ => {}
            }
            let name = input.elf.sections.section_name(ENDIAN, section)?;
            let data = section.data(ENDIAN, input.elf.bytes)?;
            let describes_object = OF_THE_OBJECT.contains(&kind);
            if describes_object && !input.is_first {
                let mut known = self.merged.sections.iter();
                if known.any(|first| first.name == name && first.data == data) {
                    continue;
                }
            }
            if !(JOINABLE.contains(&kind) || describes_object && input.is_first) {
                return Err(Error::UnknownSection(format!(
                    "{} of type {kind:#x}",
                    name.escape_ascii()
                )));
            }
            let shape = (name, kind, flags, section.sh_entsize(ENDIAN));
            let sections = &mut self.merged.sections;
            let place = self.joinable.get(&shape).copied().unwrap_or_else(|| {
                if flags & u64::from(SHF_GROUP | SHF_LINK_ORDER) == 0 {
                    new_shapes.push((shape, sections.len()));
                }
                sections.push(Section {
                    name,
                    kind,
                    flags,
                    entry_size: shape.3,
                    ..Section::default()
                });
                sections.len() - 1
            });

            let joined = &mut sections[place];
            let alignment = section.sh_addralign(ENDIAN).max(1);
            let offset = joined.size.next_multiple_of(alignment);
            if name == b".eh_frame" && offset != joined.size {
                return Err(unmergeable("a gap would end the table of frames"));
            }
            joined.alignment = joined.alignment.max(alignment);
            joined.size = offset + section.sh_size(ENDIAN);
            if kind != SHT_NOBITS {
                joined.data.resize(offset as usize, 0);
                joined.data.extend(data);
            }
            input.sections.insert(index, (place, offset));
        }
        // Sections that one object keeps apart stay apart.
        self.joinable.extend(new_shapes);
        Ok(())
    }

    fn add_symbols(&mut self, input: &mut Input<'a>) -> Result<(), Error> {
        for (index, old) in input.table.enumerate().skip(1) {
            let mut symbol = Symbol {
                name: input.table.symbol_name(ENDIAN, old)?,
                binding: old.st_bind(),
                kind: old.st_type(),
                other: old.st_other(),
                place: Place::Special(old.st_shndx(ENDIAN)),
                value: old.st_value(ENDIAN),
                size: old.st_size(ENDIAN),
            };
            let mut addend = 0;
            if let Some(section) = input.table.symbol_section(ENDIAN, old, index)? {
                match input.sections.get(&section) {
                    Some(&(place, offset)) => {
                        symbol.place = Place::Section(place);
                        if symbol.kind == STT_SECTION {
                            addend = offset as i64;
                        } else {
                            symbol.value += offset;
                        }
                    }
                    None if input.groups.contains_key(&section) => {
                        symbol.place = Place::Group(input.groups[&section])
                    }
                    None if old.is_local() => continue,
                    None => symbol.place = Place::Special(SHN_UNDEF),
                }
                if input.private.contains(&section) {
                    symbol.make_local()?;
                }
            }
            if symbol.kind != STT_FILE || input.is_first {
                input
                    .symbols
                    .insert(index, (self.add_symbol(symbol)?, addend));
            }
        }
        Ok(())
    }

    fn add_symbol(&mut self, symbol: Symbol<'a>) -> Result<usize, Error> {
        let symbols = &mut self.merged.symbols;
        let next = symbols.len();
        let place = match symbol.place {
            Place::Section(section) if symbol.kind == STT_SECTION => {
                *self.section_symbols.entry(section).or_insert(next)
            }
            _ if symbol.binding == STB_LOCAL => next,
            _ => *self.globals.entry(symbol.name).or_insert(next),
        };
        if place == next {
            symbols.push(symbol);
        } else if symbol.kind != STT_SECTION {
            symbols[place].resolve(symbol)?;
        }
        Ok(place)
    }

    /// Carries over what one section says of symbols and of other sections.
    fn add_references(
        &mut self,
        input: &Input<'a>,
        index: SectionIndex,
        section: &elf::Section,
    ) -> Result<(), Error> {
        let bytes = input.elf.bytes;
        if let Some((relocations, _)) = section.rela(ENDIAN, bytes)?
            && let Some(&(place, offset)) = input.sections.get(&section.info_link(ENDIAN))
        {
            for relocation in relocations {
                let target = relocation
                    .symbol(ENDIAN, false)
                    .map(|symbol| input.symbol(symbol))
                    .transpose()?;
                self.merged.sections[place].relocations.push(Relocation {
                    offset: offset + relocation.r_offset(ENDIAN),
                    kind: relocation.r_type(ENDIAN, false),
                    symbol: target.map(|(symbol, _)| symbol),
                    addend: relocation.r_addend(ENDIAN) + target.map_or(0, |(_, addend)| addend),
                });
            }
        } else if section.sh_type(ENDIAN) == SHT_LLVM_ADDRSIG {
            let significant = self.merged.significant.get_or_insert_default();
            let mut list = EndianSlice::new(section.data(ENDIAN, bytes)?, LittleEndian);
            while !list.is_empty() {
                let symbol = SymbolIndex(leb128::read::unsigned(&mut list)? as usize);
                significant.extend(input.symbols.get(&symbol).map(|&(place, _)| place));
            }
        } else if let Some(&(place, _)) = input.sections.get(&index) {
            let linked = input.sections.get(&section.link(ENDIAN));
            self.merged.sections[place].link = linked.map(|&(linked, _)| linked);
        }
        Ok(())
    }
}
