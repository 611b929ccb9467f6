//! A relocatable object in memory. Sections and symbols refer to each other by their positions in
//! its lists.

use crate::Error;
use crate::elf::Header;
use object::elf;

#[derive(Default)]
pub(super) struct Merged<'a> {
    pub header: Option<&'a Header>,
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
    pub groups: Vec<Group>,
    /// The symbols whose address matters, if the objects say so.
    pub significant: Option<Vec<usize>>,
}

#[derive(Default)]
pub(super) struct Section<'a> {
    pub name: &'a [u8],
    pub kind: u32,
    pub flags: u64,
    pub alignment: u64,
    pub entry_size: u64,
    /// The section that a linker keeps this one with.
    pub link: Option<usize>,
    pub size: u64,
    /// Empty for a section that takes no room in the file.
    pub data: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

pub(super) struct Relocation {
    pub offset: u64,
    pub kind: u32,
    pub symbol: Option<usize>,
    pub addend: i64,
}

/// Sections of which a linker keeps only one copy.
pub(super) struct Group {
    pub signature: usize,
    pub flags: u32,
    pub sections: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Section(usize),
    /// The symbol only names a group, as that of a class's constructors.
    Group(usize),
    /// `SHN_UNDEF`, `SHN_ABS` or `SHN_COMMON`.
    Special(u16),
}

pub(super) struct Symbol<'a> {
    pub name: &'a [u8],
    pub binding: u8,
    pub kind: u8,
    pub other: u8,
    pub place: Place,
    pub value: u64,
    pub size: u64,
}

const VISIBILITY: u8 = 3;

impl Symbol<'_> {
    fn is_defined(&self) -> bool {
        self.place != Place::Special(elf::SHN_UNDEF)
    }

    fn fault(&self, what: &str) -> Error {
        Error::Unmergeable(format!("{} is {what}", String::from_utf8_lossy(self.name)))
    }

    /// Takes in what another object says of the same global symbol.
    pub fn resolve(&mut self, other: Self) -> Result<(), Error> {
        match (self.is_defined(), other.is_defined()) {
            (true, true) => return Err(self.fault("defined twice")),
            (true, false) => {}
            (false, true) => *self = other,
            (false, false) => {
                self.kind = self.kind.max(other.kind);
                if other.binding == elf::STB_GLOBAL {
                    self.binding = elf::STB_GLOBAL;
                }
            }
        }
        Ok(())
    }

    pub fn make_local(&mut self) -> Result<(), Error> {
        if !self.is_defined() {
            return Err(self.fault("in no piece"));
        }
        self.binding = elf::STB_LOCAL;
        self.other &= !VISIBILITY;
        Ok(())
    }
}
