//! Reads a shared library's interface, and writes a copy of it with fewer symbols.

use crate::Error;
use crate::elf::{ENDIAN, Header, Section, Symbol};
use object::elf::*;
use object::read::elf::{Dyn, FileHeader, SectionHeader, Sym};
use object::read::{ReadCache, ReadCacheOps, StringTable};
use object::{LittleEndian, U16, U32, U64, bytes_of, bytes_of_slice};

/// The sections that a linker reads of a library which only another library needs.
const INTERFACE: [u32; 6] = [
    SHT_DYNSYM,
    SHT_STRTAB,
    SHT_DYNAMIC,
    SHT_GNU_VERSYM,
    SHT_GNU_VERDEF,
    SHT_GNU_VERNEED,
];

/// What a shared library wants of others.
#[derive(Debug, Default)]
pub struct Needs {
    pub libraries: Vec<String>,
    pub symbols: Vec<Vec<u8>>,
}

pub fn needs(library: impl ReadCacheOps) -> Result<Needs, Error> {
    let data = &ReadCache::new(library);
    let sections = Header::parse(data)?.sections(ENDIAN, data)?;
    let table = sections.symbols(ENDIAN, data, SHT_DYNSYM)?;
    let mut needs = Needs::default();
    for symbol in table.iter().filter(|symbol| symbol.is_undefined(ENDIAN)) {
        needs
            .symbols
            .push(table.symbol_name(ENDIAN, symbol)?.to_vec());
    }
    let entries = sections
        .dynamic(ENDIAN, data)?
        .map_or(&[][..], |(entries, _)| entries);
    for entry in entries
        .iter()
        .filter(|entry| entry.tag32(ENDIAN) == Some(DT_NEEDED))
    {
        let name = table
            .strings()
            .get(entry.d_val(ENDIAN) as u32)
            .unwrap_or_default();
        needs
            .libraries
            .push(String::from_utf8_lossy(name).into_owned());
    }
    Ok(needs)
}

/// Whether a linked file has a symbol whose name `is_sought` accepts. `None` if it is stripped.
pub fn has_symbol(
    file: impl ReadCacheOps,
    is_sought: impl Fn(&[u8]) -> bool,
) -> Result<Option<bool>, Error> {
    let data = &ReadCache::new(file);
    let sections = Header::parse(data)?.sections(ENDIAN, data)?;
    let table = sections.symbols(ENDIAN, data, SHT_SYMTAB)?;
    if table.is_empty() {
        return Ok(None);
    }
    let names = sections
        .section(table.string_section())?
        .data(ENDIAN, data)?;
    Ok(Some(names.split(|&byte| byte == 0).any(is_sought)))
}

/// The library without its code and data, and without the definitions that `keeps` turns down. A
/// linker can check other libraries against it, and nothing can load it.
pub fn interface(
    library: impl ReadCacheOps,
    keeps: impl Fn(&[u8]) -> bool,
) -> Result<Vec<u8>, Error> {
    let data = &ReadCache::new(library);
    let mut header = *Header::parse(data)?;
    let sections = header.sections(ENDIAN, data)?;
    let table = sections.symbols(ENDIAN, data, SHT_DYNSYM)?;
    let names = sections
        .section(table.string_section())?
        .data(ENDIAN, data)?;
    let names = StringTable::new(names, 0, names.len() as u64);
    let mut kept = Vec::new();
    for symbol in table.iter() {
        kept.push(
            symbol.is_local() || symbol.is_undefined(ENDIAN) || keeps(symbol.name(ENDIAN, names)?),
        );
    }

    let mut out = vec![0; size_of::<Header>()];
    let mut headers: Vec<Section> = sections.iter().copied().collect();
    for section in headers.iter_mut().skip(1) {
        let kind = section.sh_type(ENDIAN);
        out.resize(out.len().next_multiple_of(8), 0);
        let start = out.len();
        if INTERFACE.contains(&kind) {
            let contents = section.data(ENDIAN, data)?;
            match kind {
                SHT_DYNSYM => out.extend(rows(contents, size_of::<Symbol>(), &kept)),
                SHT_GNU_VERSYM => {
                    out.extend(rows(contents, size_of::<Versym<LittleEndian>>(), &kept))
                }
                _ => out.extend(contents),
            }
            section.sh_size = U64::new(ENDIAN, (out.len() - start) as u64);
        } else {
            section.sh_type = U32::new(ENDIAN, SHT_NOBITS);
        }
        section.sh_offset = U64::new(ENDIAN, start as u64);
    }
    out.resize(out.len().next_multiple_of(8), 0);
    header.e_shoff = U64::new(ENDIAN, out.len() as u64);
    header.e_phoff = U64::new(ENDIAN, 0);
    header.e_phnum = U16::new(ENDIAN, 0);
    out.extend(bytes_of_slice(&headers));
    out[..size_of::<Header>()].copy_from_slice(bytes_of(&header));
    Ok(out)
}

/// The kept ones of a table's rows.
fn rows<'a>(table: &'a [u8], row_size: usize, kept: &'a [bool]) -> impl Iterator<Item = &'a u8> {
    table
        .chunks(row_size)
        .zip(kept)
        .filter(|(_, kept)| **kept)
        .flat_map(|(row, _)| row)
}
