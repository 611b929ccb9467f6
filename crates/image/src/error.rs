//! Why an image, a package or an object cannot be read or changed.

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Error {
    #[error("a bundle or a fat binary that is damaged, or of a kind that kfarm does not know")]
    Fatbin,
    #[error("not a 64-bit little-endian ELF file: {0}")]
    Elf(#[from] object::Error),
    #[error(transparent)]
    Image(#[from] kfarm_target::ImageError),
    #[error("the ELF file's names do not fit in a string table")]
    TableFull,
    #[error("the object has no offload section")]
    NoPackage,
    #[error("the object's offload section holds something other than the stub")]
    NoStub,
    #[error("the offload package is damaged")]
    BadPackage,
    #[error("the table of offload entries has a name that cannot be read")]
    BadEntries,
    #[error("the debug info cannot be read: {0}")]
    Dwarf(#[from] gimli::Error),
    #[error("the debug info has a line that cannot be changed in place")]
    BadLines,
    #[error("the objects cannot be merged: {0}")]
    Unmergeable(String),
    #[error("objects cannot be merged that have a section {0}")]
    UnknownSection(String),
}
