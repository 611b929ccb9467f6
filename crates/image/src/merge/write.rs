//! Writes the merged object as an ELF file. The writer wants every part twice, in one order: first
//! to reserve its room, and then to fill it.

use super::merged::{Merged, Place};
use super::read::SHT_LLVM_ADDRSIG;
use crate::elf::ENDIAN;
use object::Endianness;
use object::elf::*;
use object::read::elf::FileHeader as _;
use object::write::elf::{FileHeader, Rel, SectionHeader, SectionIndex, Sym, SymbolIndex, Writer};
use object::write::{Result, StringId};

/// A section's place in the file.
#[derive(Clone, Copy)]
struct Slot {
    index: SectionIndex,
    name: StringId,
    offset: usize,
}

struct Output<'a> {
    merged: &'a Merged<'a>,
    writer: Writer<'a>,
    groups: Vec<Slot>,
    sections: Vec<Slot>,
    /// For each section, the one with its relocations.
    relocations: Vec<Option<Slot>>,
    significant: Option<(Slot, Vec<u8>)>,
    /// The symbols in the file's order, which has the local ones first.
    order: Vec<(usize, Option<StringId>)>,
    symbols: Vec<SymbolIndex>,
}

pub(super) fn object(merged: &Merged) -> Result<Vec<u8>> {
    let relocation_names: Vec<Vec<u8>> = merged
        .sections
        .iter()
        .map(|section| [b".rela", section.name].concat())
        .collect();
    let mut bytes = Vec::new();
    let mut output = Output {
        merged,
        writer: Writer::new(Endianness::Little, true, &mut bytes),
        groups: Vec::new(),
        sections: Vec::new(),
        relocations: Vec::new(),
        significant: None,
        order: Vec::new(),
        symbols: vec![SymbolIndex(0); merged.symbols.len()],
    };
    output.reserve_sections(&relocation_names);
    output.reserve_symbols();
    output.write_sections()?;
    output.write_symbols();
    output.write_headers();
    drop(output);
    Ok(bytes)
}

impl<'a> Output<'a> {
    fn slot(&mut self, name: &'a [u8], size: usize, alignment: usize) -> Slot {
        Slot {
            index: self.writer.reserve_section_index(),
            name: self.writer.add_section_name(name),
            offset: self.writer.reserve(size, alignment),
        }
    }

    /// A group's flags, and then each of its sections with the one that relocates it.
    fn group_words(&self, group: usize) -> usize {
        let sections = self.merged.groups[group].sections.iter();
        let relocated = sections
            .clone()
            .filter(|&&at| !self.merged.sections[at].relocations.is_empty());
        1 + sections.count() + relocated.count()
    }

    fn reserve_sections(&mut self, relocation_names: &'a [Vec<u8>]) {
        self.writer.reserve_file_header();
        self.writer.reserve_null_section_index();
        for group in 0..self.merged.groups.len() {
            let slot = self.slot(b".group", 4 * self.group_words(group), 4);
            self.groups.push(slot);
        }
        for (section, name) in self.merged.sections.iter().zip(relocation_names) {
            let slot = self.slot(section.name, section.data.len(), section.alignment as usize);
            self.sections.push(slot);
            let size = section.relocations.len() * size_of::<Rela64<Endianness>>();
            let slot = (size > 0).then(|| self.slot(name, size, 8));
            self.relocations.push(slot);
        }
    }

    fn section_of(&self, symbol: usize) -> Option<SectionIndex> {
        match self.merged.symbols[symbol].place {
            Place::Section(section) => Some(self.sections[section].index),
            Place::Group(group) => Some(self.groups[group].index),
            Place::Special(_) => None,
        }
    }

    fn reserve_symbols(&mut self) {
        let symbols = &self.merged.symbols;
        let mut order: Vec<usize> = (0..symbols.len()).collect();
        order.sort_by_key(|&at| {
            (
                symbols[at].binding != STB_LOCAL,
                symbols[at].kind != STT_FILE,
            )
        });
        self.writer.reserve_null_symbol_index();
        for at in order {
            let name = symbols[at].name;
            self.order
                .push((at, (!name.is_empty()).then(|| self.writer.add_string(name))));
            self.symbols[at] = self.writer.reserve_symbol_index(self.section_of(at));
        }
        if let Some(significant) = &self.merged.significant {
            let mut list = Vec::new();
            for &symbol in significant {
                let mut index = self.symbols[symbol].0;
                while index >= 0x80 {
                    list.push(index as u8 | 0x80);
                    index >>= 7;
                }
                list.push(index as u8);
            }
            self.significant = Some((self.slot(b".llvm_addrsig", list.len(), 1), list));
        }

        let writer = &mut self.writer;
        writer.reserve_symtab_section_index();
        if writer.symtab_shndx_needed() {
            writer.reserve_symtab_shndx_section_index();
        }
        writer.reserve_strtab_section_index();
        writer.reserve_shstrtab_section_index();
        writer.reserve_symtab();
        writer.reserve_symtab_shndx();
        writer.reserve_strtab();
        writer.reserve_shstrtab();
        writer.reserve_section_headers();
    }

    fn write_sections(&mut self) -> Result<()> {
        let writer = &mut self.writer;
        let header = self.merged.header;
        writer.write_file_header(&FileHeader {
            os_abi: header.map_or(0, |header| header.e_ident.os_abi),
            abi_version: header.map_or(0, |header| header.e_ident.abi_version),
            e_type: ET_REL,
            e_machine: header.map_or(0, |header| header.e_machine(ENDIAN)),
            e_entry: 0,
            e_flags: header.map_or(0, |header| header.e_flags(ENDIAN)),
        })?;
        for (group, slot) in self.merged.groups.iter().zip(&self.groups) {
            writer.pad_until(slot.offset);
            writer.write(&group.flags.to_le_bytes());
            for &member in &group.sections {
                for slot in [Some(self.sections[member]), self.relocations[member]]
                    .iter()
                    .flatten()
                {
                    writer.write_comdat_entry(slot.index);
                }
            }
        }
        for (at, section) in self.merged.sections.iter().enumerate() {
            writer.pad_until(self.sections[at].offset);
            writer.write(&section.data);
            if let Some(slot) = self.relocations[at] {
                writer.pad_until(slot.offset);
            }
            for relocation in &section.relocations {
                let entry = Rel {
                    r_offset: relocation.offset,
                    r_sym: relocation.symbol.map_or(0, |symbol| self.symbols[symbol].0),
                    r_type: relocation.kind,
                    r_addend: relocation.addend,
                };
                writer.write_relocation(true, &entry);
            }
        }
        if let Some((_, list)) = &self.significant {
            writer.write(list);
        }
        Ok(())
    }

    fn write_symbols(&mut self) {
        self.writer.write_null_symbol();
        for &(at, name) in &self.order {
            let symbol = &self.merged.symbols[at];
            let entry = Sym {
                name,
                section: self.section_of(at),
                st_info: symbol.binding << 4 | symbol.kind,
                st_other: symbol.other,
                st_shndx: match symbol.place {
                    Place::Special(index) => index,
                    Place::Section(_) | Place::Group(_) => 0,
                },
                st_value: symbol.value,
                st_size: symbol.size,
            };
            self.writer.write_symbol(&entry);
        }
        self.writer.write_symtab_shndx();
        self.writer.write_strtab();
        self.writer.write_shstrtab();
    }

    fn write_headers(&mut self) {
        let symbol_table = self.writer.symtab_index().0;
        let header = |slot: Slot, sh_type: u32, size: usize| SectionHeader {
            name: Some(slot.name),
            sh_type,
            sh_flags: 0,
            sh_addr: 0,
            sh_offset: slot.offset as u64,
            sh_size: size as u64,
            sh_link: symbol_table,
            sh_info: 0,
            sh_addralign: 1,
            sh_entsize: 0,
        };
        self.writer.write_null_section_header();
        for (at, group) in self.merged.groups.iter().enumerate() {
            let size = 4 * self.group_words(at);
            self.writer.write_section_header(&SectionHeader {
                sh_info: self.symbols[group.signature].0,
                sh_addralign: 4,
                sh_entsize: 4,
                ..header(self.groups[at], SHT_GROUP, size)
            });
        }
        for (at, section) in self.merged.sections.iter().enumerate() {
            self.writer.write_section_header(&SectionHeader {
                sh_flags: section.flags,
                sh_link: section
                    .link
                    .map_or(0, |linked| self.sections[linked].index.0),
                sh_addralign: section.alignment,
                sh_entsize: section.entry_size,
                ..header(self.sections[at], section.kind, section.size as usize)
            });
            if let Some(slot) = self.relocations[at] {
                let entry_size = size_of::<Rela64<Endianness>>();
                self.writer.write_section_header(&SectionHeader {
                    sh_flags: u64::from(SHF_INFO_LINK) | section.flags & u64::from(SHF_GROUP),
                    sh_info: self.sections[at].index.0,
                    sh_addralign: 8,
                    sh_entsize: entry_size as u64,
                    ..header(slot, SHT_RELA, section.relocations.len() * entry_size)
                });
            }
        }
        if let Some((slot, list)) = &self.significant {
            self.writer.write_section_header(&SectionHeader {
                sh_flags: SHF_EXCLUDE.into(),
                ..header(*slot, SHT_LLVM_ADDRSIG, list.len())
            });
        }
        let locals = self
            .merged
            .symbols
            .iter()
            .filter(|symbol| symbol.binding == STB_LOCAL);
        self.writer
            .write_symtab_section_header(1 + locals.count() as u32);
        self.writer.write_symtab_shndx_section_header();
        self.writer.write_strtab_section_header();
        self.writer.write_shstrtab_section_header();
    }
}
