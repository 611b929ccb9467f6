//! Puts an offload package into a host object that was compiled before the package existed.

use crate::Error;
use crate::elf::{ENDIAN, Elf, Section};
use object::read::elf::SectionHeader;

/// What the host backend embeds in the package's place.
pub const STUB_PACKAGE: &[u8; 8] = b"kfarm\0\0\0";

fn offload_section<'a>(elf: &Elf<'a>) -> Result<&'a Section, Error> {
    Ok(elf
        .sections
        .section_by_name(ENDIAN, b".llvm.offloading")
        .ok_or(Error::NoPackage)?
        .1)
}

pub fn embed(object: &[u8], package: &[u8]) -> Result<Vec<u8>, Error> {
    let elf = Elf::parse(object)?;
    replace_stub(object, &elf, offload_section(&elf)?, package)
}

/// As `embed`, for HIP or CUDA. An object without kernels and device variables has no such section.
pub fn embed_bundle(object: &[u8], section: &str, bundle: &[u8]) -> Result<Vec<u8>, Error> {
    let elf = Elf::parse(object)?;
    match elf.sections.section_by_name(ENDIAN, section.as_bytes()) {
        Some((_, section)) => replace_stub(object, &elf, section, bundle),
        None => Ok(object.to_vec()),
    }
}

fn replace_stub(
    object: &[u8],
    elf: &Elf,
    section: &Section,
    package: &[u8],
) -> Result<Vec<u8>, Error> {
    if section.data(ENDIAN, object)? != STUB_PACKAGE {
        return Err(Error::NoStub);
    }
    let mut out = object.to_vec();
    elf.append_as(section, package, &mut out);
    Ok(out)
}

/// The package in a host object.
pub fn embedded(object: &[u8]) -> Result<&[u8], Error> {
    Ok(offload_section(&Elf::parse(object)?)?.data(ENDIAN, object)?)
}
