//! Reads the table of kernels and variables that a host object or program registers with the
//! offload runtime.

use crate::Error;
use kfarm_target::OffloadModel;
use object::read::elf::{ElfFile64, ElfSection64};
use object::{
    LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, ReadRef,
    Relocation, RelocationTarget,
};
use std::collections::HashMap;
use std::ffi::CStr;

type HostFile<'a, R> = ElfFile64<'a, LittleEndian, R>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// What the runtime looks up in the device image.
    pub name: String,
    pub is_kernel: bool,
}

/// The size of an entry, and the offsets of its fields.
struct Layout {
    size: usize,
    name: usize,
    variable_size: usize,
    kind: Option<usize>,
}

/// An entry is an address, a name, a size and flags.
const UNTIL_LLVM_19: Layout = Layout {
    size: 32,
    name: 8,
    variable_size: 16,
    kind: None,
};

/// An entry starts with a zero word and the version 1.
const FROM_LLVM_20: Layout = Layout {
    size: 56,
    name: 24,
    variable_size: 32,
    kind: Some(10),
};

fn word(bytes: &[u8], offset: usize) -> u64 {
    bytes
        .get(offset..)
        .and_then(<[u8]>::first_chunk)
        .map_or(0, |word| u64::from_le_bytes(*word))
}

/// A host file's entries, sorted, and each once.
pub(crate) fn entries<'a>(data: impl ReadRef<'a>) -> Result<Vec<Entry>, Error> {
    let file = HostFile::parse(data)?;
    let mut entries = Vec::new();
    for section in file.sections() {
        if section.name().is_ok_and(|name| {
            OffloadModel::OPENMP
                .entry_sections
                .iter()
                .any(|start| name.starts_with(start))
        }) {
            entries.extend(entries_in(&file, &section)?);
        }
    }
    entries.sort();
    entries.dedup();
    Ok(entries)
}

fn entries_in<'a, R: ReadRef<'a>>(
    file: &HostFile<'a, R>,
    section: &ElfSection64<'a, '_, LittleEndian, R>,
) -> Result<Vec<Entry>, Error> {
    let table = section.data()?;
    let addresses = section.address()..section.address() + section.size();
    let relocations: HashMap<u64, Relocation> = match file.kind() {
        ObjectKind::Relocatable => section.relocations().collect(),
        _ => file
            .dynamic_relocations()
            .into_iter()
            .flatten()
            .filter(|(at, _)| addresses.contains(at))
            .collect(),
    };
    let is_new = word(table, 0) == 0
        && word(table, 8) as u16 == 1
        && !relocations.contains_key(&addresses.start);
    let layout = if is_new { FROM_LLVM_20 } else { UNTIL_LLVM_19 };

    let mut entries = Vec::new();
    for (row, address) in table
        .chunks_exact(layout.size)
        .zip(addresses.step_by(layout.size))
    {
        if layout
            .kind
            .is_some_and(|offset| word(row, offset) as u16 != OffloadModel::OPENMP.number)
        {
            continue;
        }
        let name = match (
            relocations.get(&(address + layout.name as u64)),
            word(row, layout.name),
        ) {
            (None, 0) => continue,
            (None, pointer) => bytes_at(file, pointer),
            (Some(relocation), _) => relocated_bytes(file, relocation),
        };
        let name = name
            .and_then(|bytes| CStr::from_bytes_until_nul(bytes).ok())
            .ok_or(Error::BadEntries)?;
        let name = name.to_string_lossy().into_owned();
        // The entry that carries `#pragma omp requires` stands for no symbol.
        if !name.is_empty() && name != ".requires" {
            let is_kernel = word(row, layout.variable_size) == 0 && OffloadModel::is_kernel(&name);
            entries.push(Entry { name, is_kernel });
        }
    }
    Ok(entries)
}

/// From an address in a linked program to the end of its section.
fn bytes_at<'a, R: ReadRef<'a>>(file: &HostFile<'a, R>, address: u64) -> Option<&'a [u8]> {
    let mut loaded = file
        .sections()
        .filter(|section| section.address() != 0 && section.file_range().is_some());
    let section =
        loaded.find(|section| address.wrapping_sub(section.address()) < section.size())?;
    section
        .data()
        .ok()?
        .get((address - section.address()) as usize..)
}

/// What a pointer leads to once it is relocated.
fn relocated_bytes<'a, R: ReadRef<'a>>(
    file: &HostFile<'a, R>,
    relocation: &Relocation,
) -> Option<&'a [u8]> {
    let RelocationTarget::Symbol(index) = relocation.target() else {
        return bytes_at(file, relocation.addend() as u64);
    };
    if file.kind() != ObjectKind::Relocatable {
        let symbol = file.dynamic_symbol_table()?.symbol_by_index(index).ok()?;
        return bytes_at(
            file,
            symbol.address().wrapping_add_signed(relocation.addend()),
        );
    }
    let symbol = file.symbol_by_index(index).ok()?;
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    section
        .data()
        .ok()?
        .get(symbol.address().wrapping_add_signed(relocation.addend()) as usize..)
}
