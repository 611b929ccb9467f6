//! What a linker and a driver can find in a device image.
//!
//! This checks the work of `symbols::rename`, and so finds the symbol tables in a way of its own.

use crate::elf::{ENDIAN, Elf, Symbol};
use crate::{Entry, Error};
use kfarm_target::{OffloadModel, Target};
use object::read::elf::{SectionHeader, Sym};
use std::collections::{BTreeMap, BTreeSet};

/// For each target's constructors and destructors: how their symbols start, and the kernel that
/// calls them.
fn structor_kernels() -> impl Iterator<Item = (&'static str, &'static str)> {
    Target::descriptions()
        .flat_map(|target| target.structor_kernels)
        .copied()
}

pub struct Exports<'a> {
    image: &'a [u8],
    /// Each symbol that all its tables define, and whether it can be launched. Those of bitcode are
    /// not known.
    symbols: Option<BTreeMap<String, bool>>,
}

impl<'a> Exports<'a> {
    pub fn of(image: &'a [u8]) -> Result<Self, Error> {
        if !image.starts_with(&object::elf::ELFMAG) {
            return Ok(Self {
                image,
                symbols: None,
            });
        }
        let elf = Elf::parse(image)?;
        let target = elf.target();
        let mut in_all: Option<BTreeMap<String, bool>> = None;
        for name in [".dynsym", ".symtab"]
            .iter()
            .chain(target.other_symbol_tables)
        {
            let Some((_, table)) = elf.sections.section_by_name(ENDIAN, name.as_bytes()) else {
                continue;
            };
            let strings = elf.sections.strings(ENDIAN, image, table.link(ENDIAN))?;
            let mut defined = BTreeMap::new();
            for symbol in table.data_as_array::<Symbol, _>(ENDIAN, image)? {
                let name = String::from_utf8_lossy(symbol.name(ENDIAN, strings)?).into_owned();
                if !symbol.is_undefined(ENDIAN)
                    && in_all
                        .as_ref()
                        .is_none_or(|earlier| earlier.contains_key(&name))
                {
                    defined.insert(
                        name,
                        target
                            .kernel_symbol_bit
                            .is_none_or(|bit| symbol.st_other() & bit != 0),
                    );
                }
            }
            in_all = Some(defined);
        }
        let mut symbols = in_all.unwrap_or_default();
        if target.kernel_notes.is_some() {
            let kernels = (target.resources)(image)?.kernels;
            let noted: BTreeSet<String> = kernels.into_iter().map(|kernel| kernel.name).collect();
            for (name, can_launch) in &mut symbols {
                *can_launch = noted.contains(name);
            }
        }
        Ok(Self {
            image,
            symbols: Some(symbols),
        })
    }

    pub fn has(&self, entry: &Entry) -> bool {
        match &self.symbols {
            Some(symbols) => symbols
                .get(&entry.name)
                .is_some_and(|&can_launch| can_launch || !entry.is_kernel),
            None => self.mentions(&entry.name),
        }
    }

    pub fn defines(&self, name: &str) -> bool {
        self.symbols
            .as_ref()
            .map_or_else(|| self.mentions(name), |symbols| symbols.contains_key(name))
    }

    /// Whether any table of the image has the name. Bitcode keeps those of its symbols as text,
    /// with nothing between them.
    pub fn mentions(&self, name: &str) -> bool {
        if self.symbols.is_some() {
            return memchr::memmem::find(self.image, format!("\0{name}\0").as_bytes()).is_some();
        }
        let mut ends = memchr::memmem::find_iter(self.image, name).map(|start| start + name.len());
        // The name of the kernel at line 4 is the start of that of one at line 40.
        let ends_in_line = name.starts_with(OffloadModel::OPENMP.kernel_prefix);
        ends.any(|end| !ends_in_line || !self.image.get(end).is_some_and(u8::is_ascii_digit))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.symbols.iter().flat_map(BTreeMap::keys)
    }

    /// The OpenMP kernels, by the variable that each has beside it.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.names()
            .filter_map(|name| name.strip_suffix("_kernel_environment"))
    }

    /// The constructors and destructors in this image, and the kernels that must be there to call
    /// them.
    pub fn structors(&self) -> Vec<Entry> {
        let mut needed = Vec::new();
        for (start, kernel) in structor_kernels() {
            for name in self.names().filter(|name| name.starts_with(start)) {
                needed.push(Entry {
                    name: name.clone(),
                    is_kernel: false,
                });
                needed.push(Entry {
                    name: kernel.to_owned(),
                    is_kernel: true,
                });
            }
        }
        needed
    }
}

impl Entry {
    /// Whether the entry is one of `Exports::structors`.
    pub fn is_structor(&self) -> bool {
        structor_kernels()
            .any(|(start, kernel)| self.name.starts_with(start) || self.name == kernel)
    }
}
