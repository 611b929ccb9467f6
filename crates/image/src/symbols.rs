//! Lists and renames the symbols of a device image.

use crate::Error;
use crate::elf::{ENDIAN, Elf, Header, Section, Symbol};
use object::SectionIndex;
use object::elf::{
    SHF_COMPRESSED, SHT_PROGBITS, SHT_STRTAB, SHT_SYMTAB, STB_GLOBAL, STB_WEAK, STT_FUNC,
    STV_HIDDEN,
};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::read::{ReadCache, ReadCacheOps};
use std::collections::BTreeMap;

/// The symbols that other files can see or must supply.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Symbols {
    pub defined: Vec<String>,
    pub undefined: Vec<String>,
    /// The symbols of either list that another file may override.
    pub weak: Vec<String>,
}

pub fn symbols(image: &[u8]) -> Result<Symbols, Error> {
    let table = Elf::parse(image)?
        .sections
        .symbols(ENDIAN, image, SHT_SYMTAB)?;
    let mut found = Symbols::default();
    for symbol in table.iter().filter(|symbol| !symbol.is_local()) {
        let list = if symbol.is_undefined(ENDIAN) {
            &mut found.undefined
        } else {
            &mut found.defined
        };
        let name = String::from_utf8_lossy(table.symbol_name(ENDIAN, symbol)?).into_owned();
        if symbol.is_weak() {
            found.weak.push(name.clone());
        }
        list.push(name);
    }
    Ok(found)
}

/// Whether a linker takes the image as an input.
pub fn is_relocatable(image: &[u8]) -> bool {
    Elf::parse(image).is_ok_and(|elf| elf.header.e_type(ENDIAN) == object::elf::ET_REL)
}

/// Whether a file is a shared library. Its header is enough to tell.
pub fn is_shared_library(header: &[u8]) -> bool {
    Header::parse(header).is_ok_and(|header| header.e_type(ENDIAN) == object::elf::ET_DYN)
}

/// Whether a search of an ELF file's bytes finds any path that it holds: it has nothing compressed, and no code
/// for a later compile.
pub fn shows_its_text(file: impl ReadCacheOps) -> Result<bool, Error> {
    const PACKED: [&str; 7] = [
        ".zdebug",
        ".gnu.lto_",
        ".gnu.offload_lto_",
        ".llvm.lto",
        ".llvmbc",
        ".llvm.offloading",
        "__CLANG_OFFLOAD_BUNDLE",
    ];
    let data = &ReadCache::new(file);
    let sections = Header::parse(data)?.sections(ENDIAN, data)?;
    Ok(sections.iter().all(|section| {
        let name = sections.section_name(ENDIAN, section).unwrap_or_default();
        section.sh_flags(ENDIAN) & u64::from(SHF_COMPRESSED) == 0
            && !PACKED
                .iter()
                .any(|start| name.starts_with(start.as_bytes()))
    }))
}

/// Knows a symbol table by its shape and not by its type: from sm_100 on, a cubin has a second
/// table of a type of NVIDIA's own.
fn is_symbol_table(elf: &Elf, section: &Section) -> bool {
    let linked = elf.sections.section(section.link(ENDIAN));
    section.sh_entsize(ENDIAN) == size_of::<Symbol>() as u64
        && linked.is_ok_and(|linked| linked.sh_type(ENDIAN) == SHT_STRTAB)
}

/// Passes the name of each symbol, section and noted kernel through `new_name`, and each text of
/// a debug section that holds such names.
///
/// The new names go after the old ones in their string table. nvlink rejects a cubin whose tables
/// were rebuilt.
pub fn rename(image: &[u8], new_name: impl Fn(&str) -> String) -> Result<Vec<u8>, Error> {
    let elf = Elf::parse(image)?;
    let section_names = elf.header.shstrndx(ENDIAN, image)? as usize;
    // For each name: its string table, and the record whose first field points at it.
    let mut names = Vec::new();
    for table in elf
        .sections
        .iter()
        .filter(|section| is_symbol_table(&elf, section))
    {
        let strings = elf.sections.strings(ENDIAN, image, table.link(ENDIAN))?;
        for symbol in table.data_as_array::<Symbol, _>(ENDIAN, image)? {
            names.push((
                table.link(ENDIAN).0,
                elf.offset_of(symbol),
                symbol.name(ENDIAN, strings),
            ));
        }
    }
    for section in elf.sections.iter() {
        names.push((
            section_names,
            elf.offset_of(section),
            elf.sections.section_name(ENDIAN, section),
        ));
    }

    let mut out = image.to_vec();
    let mut grown: BTreeMap<usize, Vec<u8>> = BTreeMap::new();
    for (strings, record, name) in names {
        let Ok(old) = str::from_utf8(name?) else {
            continue;
        };
        let new = new_name(old);
        if new != old {
            let original = elf
                .sections
                .section(SectionIndex(strings))?
                .data(ENDIAN, image)?;
            let strings = grown.entry(strings).or_insert_with(|| original.to_vec());
            let offset = u32::try_from(strings.len()).map_err(|_| Error::TableFull)?;
            out[record..][..4].copy_from_slice(&offset.to_le_bytes());
            strings.extend(new.bytes().chain([0]));
        }
    }
    for (index, strings) in grown {
        elf.append_as(
            elf.sections.section(SectionIndex(index))?,
            &strings,
            &mut out,
        );
    }
    if let Some(notes) = &elf.target().description().kernel_notes
        && let Some((_, section)) = elf
            .sections
            .section_by_name(ENDIAN, notes.section.as_bytes())
    {
        let renamed = (notes.rename)(section.data(ENDIAN, image)?, &new_name)?;
        elf.append_as(section, &renamed, &mut out);
    }
    for section in elf.sections.iter() {
        if spells_out_names(elf.sections.section_name(ENDIAN, section)?) {
            let renamed = rename_in_texts(section.data(ENDIAN, image)?, &new_name);
            elf.append_as(section, &renamed, &mut out);
        }
    }
    Ok(out)
}

/// A cubin's copy of its PTX, and its maps of each function's registers. A debugger reads them from
/// their start, so a name in them may change its length.
fn spells_out_names(section: &[u8]) -> bool {
    let section = section.strip_prefix(b".nv.merc").unwrap_or(section);
    section.starts_with(b".nv_debug_ptx_txt") || section.starts_with(b".nv_debug_info_reg_")
}

fn rename_in_texts(contents: &[u8], new_name: &impl Fn(&str) -> String) -> Vec<u8> {
    let mut renamed = Vec::new();
    for chunk in contents.utf8_chunks() {
        renamed.extend(new_name(chunk.valid()).bytes());
        renamed.extend(chunk.invalid());
    }
    renamed
}

/// Gives `image` an undefined symbol for a function that `other` defines, so that it links only together
/// with `other`.
pub fn require(image: &[u8], function: &str, other: &[u8]) -> Result<Vec<u8>, Error> {
    let defined = Elf::parse(other)?
        .sections
        .symbols(ENDIAN, other, SHT_SYMTAB)?;
    let is_it = |symbol: &&Symbol| defined.symbol_name(ENDIAN, symbol) == Ok(function.as_bytes());
    let marks = defined
        .iter()
        .find(is_it)
        .map_or(0, |symbol| symbol.st_other);

    let elf = Elf::parse(image)?;
    let mut out = image.to_vec();
    let mut grown = BTreeMap::new();
    for table in elf
        .sections
        .iter()
        .filter(|section| is_symbol_table(&elf, section))
    {
        let strings = elf.sections.section(table.link(ENDIAN))?;
        let names = strings.data(ENDIAN, image)?;
        let mut symbol = Symbol {
            st_other: marks,
            ..Symbol::default()
        };
        symbol.st_name.set(
            ENDIAN,
            u32::try_from(names.len()).map_err(|_| Error::TableFull)?,
        );
        symbol.set_st_info(STB_GLOBAL, STT_FUNC);
        elf.append_as(
            table,
            &[table.data(ENDIAN, image)?, object::bytes_of(&symbol)].concat(),
            &mut out,
        );
        grown.insert(
            table.link(ENDIAN).0,
            (strings, [names, function.as_bytes(), b"\0"].concat()),
        );
    }
    for (strings, names) in grown.values() {
        elf.append_as(strings, names, &mut out);
    }
    Ok(out)
}

/// Makes the chosen ones of the hidden, undefined symbols weak.
pub fn weaken_hidden_references(
    image: &mut [u8],
    is_chosen: impl Fn(&str) -> bool,
) -> Result<(), Error> {
    let elf = Elf::parse(image)?;
    let table = elf.sections.symbols(ENDIAN, &*image, SHT_SYMTAB)?;
    let mut edits = Vec::new();
    for symbol in table
        .iter()
        .filter(|symbol| symbol.is_undefined(ENDIAN) && symbol.st_visibility() == STV_HIDDEN)
    {
        if is_chosen(&String::from_utf8_lossy(table.symbol_name(ENDIAN, symbol)?)) {
            edits.push((
                elf.offset_of(&symbol.st_info),
                STB_WEAK << 4 | symbol.st_type(),
            ));
        }
    }
    for (offset, binding_and_type) in edits {
        image[offset] = binding_and_type;
    }
    Ok(())
}

/// A cubin's initial data, and its second set of debug sections, have types of NVIDIA's own.
fn holds_contents(elf: &Elf, section: &Section) -> bool {
    let name = elf
        .sections
        .section_name(ENDIAN, section)
        .unwrap_or_default();
    section.sh_type(ENDIAN) == SHT_PROGBITS
        || name.ends_with(b".nv.global.init")
        || name.starts_with(b".nv.merc.debug_")
}

/// Passes the bytes of each section of code or data through `edit`.
pub fn edit_contents(image: &mut [u8], edit: impl Fn(&mut [u8])) -> Result<(), Error> {
    let elf = Elf::parse(image)?;
    let mut spans = Vec::new();
    for section in elf
        .sections
        .iter()
        .filter(|section| holds_contents(&elf, section))
    {
        let contents = section.data(ENDIAN, &*image)?;
        if !contents.is_empty() {
            spans.push((elf.offset_of(contents), contents.len()));
        }
    }
    for (start, length) in spans {
        edit(&mut image[start..][..length]);
    }
    Ok(())
}
