//! Finds the parts of an ELF file, and moves a section's contents to its end.

use crate::Error;
use kfarm_target::Target;
use object::LittleEndian;
use object::elf::{FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionTable};
use std::mem::offset_of;

pub(crate) type Header = FileHeader64<LittleEndian>;
pub(crate) type Section = SectionHeader64<LittleEndian>;
pub(crate) type Symbol = Sym64<LittleEndian>;
pub(crate) const ENDIAN: LittleEndian = LittleEndian;

pub(crate) struct Elf<'a> {
    pub bytes: &'a [u8],
    pub header: &'a Header,
    pub sections: SectionTable<'a, Header>,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let header = Header::parse(bytes)?;
        Ok(Self {
            bytes,
            header,
            sections: header.sections(header.endian()?, bytes)?,
        })
    }

    pub fn target(&self) -> Target {
        Target::of_elf_machine(self.header.e_machine(ENDIAN))
    }

    /// Where a record that was read from this file lies in it.
    pub fn offset_of<T: ?Sized>(&self, record: &T) -> usize {
        std::ptr::from_ref(record).cast::<u8>() as usize - self.bytes.as_ptr() as usize
    }

    /// Gives a section new contents in `out`, a copy of this file.
    pub fn append_as(&self, section: &Section, contents: &[u8], out: &mut Vec<u8>) {
        out.resize(out.len().next_multiple_of(8), 0);
        let fields = [
            (offset_of!(Section, sh_offset), out.len()),
            (offset_of!(Section, sh_size), contents.len()),
        ];
        for (field, value) in fields {
            out[self.offset_of(section) + field..][..8]
                .copy_from_slice(&(value as u64).to_le_bytes());
        }
        out.extend(contents);
    }
}
