//! Reads the symbols of a cubin.

use crate::Result;
use object::LittleEndian;
use object::elf::{FileHeader64, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, Sym};

type Header = FileHeader64<LittleEndian>;

pub const HEADER_SIZE: usize = size_of::<Header>();

/// The bit of `st_other` that marks a kernel.
const ENTRY: u8 = 0x10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Undefined,
    Kernel,
    Function,
    Variable,
}

pub struct Symbol {
    pub name: String,
    pub kind: Kind,
    pub size: usize,
}

/// In the order of the symbol table.
pub fn symbols(cubin: &[u8]) -> Result<Vec<Symbol>> {
    let table = Header::parse(cubin)?
        .sections(LittleEndian, cubin)?
        .symbols(LittleEndian, cubin, SHT_SYMTAB)?;
    let mut symbols = Vec::new();
    for symbol in table.iter() {
        let kind = match symbol.st_type() {
            _ if symbol.is_undefined(LittleEndian) => Kind::Undefined,
            STT_FUNC if symbol.st_other() & ENTRY != 0 => Kind::Kernel,
            STT_FUNC => Kind::Function,
            _ => Kind::Variable,
        };
        let name = String::from_utf8_lossy(table.symbol_name(LittleEndian, symbol)?).into_owned();
        symbols.push(Symbol {
            name,
            kind,
            size: symbol.st_size(LittleEndian) as usize,
        });
    }
    Ok(symbols)
}

/// The length of a cubin as NVIDIA's tools write it, from its header alone. Their tables of headers
/// come last.
pub fn length(header: &[u8]) -> Result<usize> {
    let header = Header::parse(header)?;
    let sections =
        u64::from(header.e_shnum(LittleEndian)) * u64::from(header.e_shentsize(LittleEndian));
    let segments =
        u64::from(header.e_phnum(LittleEndian)) * u64::from(header.e_phentsize(LittleEndian));
    Ok(u64::max(
        header.e_shoff(LittleEndian) + sections,
        header.e_phoff(LittleEndian) + segments,
    ) as usize)
}
