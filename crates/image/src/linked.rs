//! A linked program: what its host code registers, and what its device images hold.

use crate::elf::{ENDIAN, Header};
use crate::entries::entries;
use crate::{Entry, Error, Exports, Image, is_relocatable, unpack};
use object::elf::ET_REL;
use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{LittleEndian, Object, ObjectSymbol, ReadCache, ReadRef};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Seek};

/// A shared library or the result of a partial link counts as a program too.
#[derive(Debug, Default)]
pub struct LinkedProgram {
    pub entries: Vec<Entry>,
    pub images: Vec<Image>,
}

impl LinkedProgram {
    /// Finds neither entries nor images in a file that is not 64-bit ELF, or that keeps its images
    /// as other compilers and clang's old offload driver do.
    pub fn read(file: impl Read + Seek) -> Result<Self, Error> {
        let data = &ReadCache::new(file);
        let Ok(header) = Header::parse(data) else {
            return Ok(Self::default());
        };
        let sections = header.sections(ENDIAN, data)?;
        let mut images = Vec::new();
        for section in sections.iter() {
            if sections
                .section_name(ENDIAN, section)?
                .starts_with(b".llvm.offloading")
            {
                images.extend(unpack(section.data(ENDIAN, data)?)?);
            }
        }
        // Nothing registers an object's image that a linker has merely copied.
        images.retain(|image| header.e_type(ENDIAN) == ET_REL || !is_relocatable(&image.bytes));
        if images.is_empty() && registers_images(data)? {
            return Ok(Self::default());
        }
        Ok(Self {
            entries: entries(data)?,
            images,
        })
    }

    /// For each architecture, what the runtime will look for in vain. `inputs` are images that went
    /// into the link, whose constructors must have come through.
    pub fn missing(&self, inputs: &[&Image]) -> Result<BTreeMap<String, BTreeSet<Entry>>, Error> {
        let mut missing = BTreeMap::new();
        for architecture in self
            .images
            .iter()
            .map(Image::architecture)
            .collect::<BTreeSet<_>>()
        {
            let exports = exports_for(architecture, &self.images)?;
            let mut needed: BTreeSet<Entry> = self.entries.iter().cloned().collect();
            needed.extend(exports.iter().flat_map(Exports::structors));
            needed.extend(
                exports_for(architecture, inputs.iter().copied())?
                    .iter()
                    .flat_map(Exports::structors),
            );
            needed.retain(|entry| !exports.iter().any(|image| image.has(entry)));
            missing.insert(architecture.to_owned(), needed);
        }
        Ok(missing)
    }
}

/// The functions and variables that a program defines. A stripped one shows none.
pub fn definitions(file: impl Read + Seek) -> Result<Vec<Entry>, Error> {
    let data = &ReadCache::new(file);
    let file = ElfFile64::<LittleEndian, _>::parse(data)?;
    let mut entries = Vec::new();
    for symbol in file
        .symbols()
        .filter(|symbol| symbol.is_definition() && symbol.size() > 0)
    {
        entries.push(Entry {
            name: String::from_utf8_lossy(symbol.name_bytes()?).into_owned(),
            is_kernel: symbol.kind() == object::SymbolKind::Text,
        });
    }
    Ok(entries)
}

/// Whether the program hands any images to the offload runtime.
fn registers_images<'a>(data: impl ReadRef<'a>) -> Result<bool, Error> {
    let file = ElfFile64::<LittleEndian, _>::parse(data)?;
    Ok(file
        .dynamic_symbols()
        .chain(file.symbols())
        .any(|symbol| symbol.name() == Ok("__tgt_register_lib")))
}

/// The exports of each image that is for the architecture.
pub fn exports_for<'a>(
    architecture: &str,
    images: impl IntoIterator<Item = &'a Image>,
) -> Result<Vec<Exports<'a>>, Error> {
    images
        .into_iter()
        .filter(|image| image.architecture() == architecture)
        .map(|image| Exports::of(&image.bytes))
        .collect()
}
