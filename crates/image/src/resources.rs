//! Reads from a cubin what its kernels use of the GPU.

use crate::Error;
use crate::elf::{CUDA_ENTRY, ENDIAN, Elf};
use object::elf::{EM_CUDA, SHT_SYMTAB};
use object::read::elf::{FileHeader, SectionHeader, Sym};

/// A record of `.nv.info` is a format, an attribute, two bytes, and for this format that many more.
const WITH_PAYLOAD: u8 = 4;
const FRAME_SIZE: u8 = 0x11;
const REGISTER_COUNT: u8 = 0x2f;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelResources {
    pub name: String,
    pub registers: u32,
    pub stack_bytes: u32,
    pub shared_bytes: u32,
}

#[derive(Debug, Default)]
pub struct Resources {
    pub kernels: Vec<KernelResources>,
    /// In the bank of the user's variables.
    pub constant_bytes: u64,
}

/// The value of an attribute whose payload is a symbol's index and a number.
fn attribute(mut info: &[u8], wanted: u8, symbol: usize) -> Option<u32> {
    while let Some((&[format, attribute, low, high], rest)) = info.split_first_chunk() {
        let length = if format == WITH_PAYLOAD { u16::from_le_bytes([low, high]).into() } else { 0 };
        let payload;
        (payload, info) = rest.split_at_checked(length)?;
        if let Some(value) = payload.strip_prefix(&(symbol as u32).to_le_bytes()).filter(|_| attribute == wanted) {
            return Some(u32::from_le_bytes(*value.first_chunk()?));
        }
    }
    None
}

/// An image for a CPU has none.
pub fn resources(image: &[u8]) -> Result<Resources, Error> {
    let elf = Elf::parse(image)?;
    if elf.header.e_machine(ENDIAN) != EM_CUDA {
        return Ok(Resources::default());
    }
    let named = |section| Ok::<_, Error>((elf.sections.section_name(ENDIAN, section)?, section));
    let sections = elf.sections.iter().map(named).collect::<Result<std::collections::HashMap<_, _>, _>>()?;
    let size = |name: &str| sections.get(name.as_bytes()).map_or(0, |section| section.sh_size(ENDIAN));
    let info =
        sections.get(&b".nv.info"[..]).map(|section| section.data(ENDIAN, image)).transpose()?.unwrap_or_default();
    let table = elf.sections.symbols(ENDIAN, image, SHT_SYMTAB)?;
    let mut kernels = Vec::new();
    for (index, symbol) in
        table.iter().enumerate().filter(|(_, at)| at.st_other() & CUDA_ENTRY != 0 && !at.is_undefined(ENDIAN))
    {
        let name = String::from_utf8_lossy(table.symbol_name(ENDIAN, symbol)?).into_owned();
        kernels.push(KernelResources {
            registers: attribute(info, REGISTER_COUNT, index).unwrap_or(0),
            stack_bytes: attribute(info, FRAME_SIZE, index).unwrap_or(0),
            shared_bytes: size(&format!(".nv.shared.{name}")) as u32,
            name,
        });
    }
    Ok(Resources { kernels, constant_bytes: size(".nv.constant3") })
}
