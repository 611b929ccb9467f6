//! What a linker and a driver can find in a device image.
//!
//! This checks the work of `symbols::rename`, and so finds the symbol tables in a way of its own.

use crate::elf::{CUDA_ENTRY, ENDIAN, Elf, Symbol};
use crate::{Entry, Error};
use object::elf::EM_CUDA;
use object::read::elf::{FileHeader, SectionHeader, Sym};
use std::collections::BTreeMap;

/// From sm_100 on, nvlink and the driver take their names from the last one.
const SYMBOL_TABLES: [&str; 3] = [".dynsym", ".symtab", ".nv.merc.symtab"];

/// The runtime lists a cubin's constructors by the start of their names, and has one kernel call them. Destructors
/// work in the same way.
const STRUCTORS: [(&str, &str); 2] =
    [("__init_array_object_", "nvptx$device$init"), ("__fini_array_object_", "nvptx$device$fini")];

pub struct Exports<'a> {
    image: &'a [u8],
    /// Each symbol that all its tables define, and whether it can be launched. Those of bitcode are not known.
    symbols: Option<BTreeMap<String, bool>>,
}

impl<'a> Exports<'a> {
    pub fn of(image: &'a [u8]) -> Result<Self, Error> {
        if !image.starts_with(&object::elf::ELFMAG) {
            return Ok(Self { image, symbols: None });
        }
        let elf = Elf::parse(image)?;
        let is_cubin = elf.header.e_machine(ENDIAN) == EM_CUDA;
        let mut in_all: Option<BTreeMap<String, bool>> = None;
        for name in SYMBOL_TABLES {
            let Some((_, table)) = elf.sections.section_by_name(ENDIAN, name.as_bytes()) else { continue };
            let strings = elf.sections.strings(ENDIAN, image, table.link(ENDIAN))?;
            let mut defined = BTreeMap::new();
            for symbol in table.data_as_array::<Symbol, _>(ENDIAN, image)? {
                let name = String::from_utf8_lossy(symbol.name(ENDIAN, strings)?).into_owned();
                if !symbol.is_undefined(ENDIAN) && in_all.as_ref().is_none_or(|earlier| earlier.contains_key(&name)) {
                    defined.insert(name, !is_cubin || symbol.st_other() & CUDA_ENTRY != 0);
                }
            }
            in_all = Some(defined);
        }
        Ok(Self { image, symbols: Some(in_all.unwrap_or_default()) })
    }

    pub fn has(&self, entry: &Entry) -> bool {
        match &self.symbols {
            Some(symbols) => symbols.get(&entry.name).is_some_and(|&can_launch| can_launch || !entry.is_kernel),
            None => self.mentions(&entry.name),
        }
    }

    /// Whether any table of the image has the name. Bitcode keeps those of its symbols as text, with nothing between them.
    pub fn mentions(&self, name: &str) -> bool {
        if self.symbols.is_some() {
            return memchr::memmem::find(self.image, format!("\0{name}\0").as_bytes()).is_some();
        }
        let mut ends = memchr::memmem::find_iter(self.image, name).map(|start| start + name.len());
        // The name of the kernel at line 4 is the start of that of one at line 40.
        ends.any(|end| !self.image.get(end).is_some_and(u8::is_ascii_digit))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.symbols.iter().flat_map(BTreeMap::keys)
    }

    /// The OpenMP kernels, by the variable that each has beside it.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.names().filter_map(|name| name.strip_suffix("_kernel_environment"))
    }

    /// The constructors and destructors in this image, and the kernels that must be there to call them.
    pub fn structors(&self) -> Vec<Entry> {
        let mut needed = Vec::new();
        for (start, kernel) in STRUCTORS {
            for name in self.names().filter(|name| name.starts_with(start)) {
                needed.push(Entry { name: name.clone(), is_kernel: false });
                needed.push(Entry { name: kernel.to_owned(), is_kernel: true });
            }
        }
        needed
    }
}

impl Entry {
    /// Whether it is one of `Exports::structors`.
    pub fn is_structor(&self) -> bool {
        STRUCTORS.iter().any(|(start, kernel)| self.name.starts_with(start) || self.name == *kernel)
    }
}

/// Whether a cubin has the ELF header that CUDA 13 writes for every GPU, and CUDA 12.8 for sm_100 and later.
pub fn has_cuda_13_header(image: &[u8]) -> bool {
    Elf::parse(image).is_ok_and(|elf| elf.header.e_machine(ENDIAN) == EM_CUDA && elf.header.e_ident.abi_version >= 8)
}
