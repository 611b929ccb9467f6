//! Reads a cubin, the ELF file that ptxas and nvlink write.

use crate::resources::{ImageError, KernelResources, Resources};
use object::LittleEndian;
use object::elf::{EM_CUDA, FileHeader64, SHT_SYMTAB};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use std::collections::HashMap;

/// The bit of a symbol's `st_other` that marks a kernel.
pub(super) const KERNEL_BIT: u8 = 0x10;

/// A record of `.nv.info` is a format, an attribute and two bytes. In this format the two bytes
/// give the length of a payload that follows.
const WITH_PAYLOAD: u8 = 4;
const FRAME_SIZE: u8 = 0x11;
/// The stack of a kernel and its callees. Only a linked image has it, and recursion makes it -1.
const LEAST_STACK_SIZE: u8 = 0x12;
const REGISTER_COUNT: u8 = 0x2f;

/// The value of an attribute whose payload is a symbol's index and a number.
fn attribute(mut info: &[u8], wanted: u8, symbol: usize) -> Option<u32> {
    while let Some((&[format, attribute, low, high], rest)) = info.split_first_chunk() {
        let length = if format == WITH_PAYLOAD {
            u16::from_le_bytes([low, high]).into()
        } else {
            0
        };
        let (payload, next) = rest.split_at_checked(length)?;
        if attribute == wanted
            && let Some(value) = payload.strip_prefix(&(symbol as u32).to_le_bytes())
        {
            return Some(u32::from_le_bytes(*value.first_chunk()?));
        }
        info = next;
    }
    None
}

pub(super) fn resources(image: &[u8]) -> Result<Resources, ImageError> {
    let sections = FileHeader64::parse(image)?.sections(LittleEndian, image)?;
    let mut sizes = HashMap::new();
    let mut info: &[u8] = &[];
    for section in sections.iter() {
        let name = sections.section_name(LittleEndian, section)?;
        sizes.insert(name, section.sh_size(LittleEndian));
        if name == b".nv.info" {
            info = section.data(LittleEndian, image)?;
        }
    }

    let table = sections.symbols(LittleEndian, image, SHT_SYMTAB)?;
    let mut kernels = Vec::new();
    for (index, symbol) in table.iter().enumerate() {
        if symbol.st_other() & KERNEL_BIT == 0 || symbol.is_undefined(LittleEndian) {
            continue;
        }
        let name = String::from_utf8_lossy(table.symbol_name(LittleEndian, symbol)?).into_owned();
        let shared_bytes = sizes.get(format!(".nv.shared.{name}").as_bytes()).copied();
        let whole_stack = attribute(info, LEAST_STACK_SIZE, index).filter(|&size| size != u32::MAX);
        kernels.push(KernelResources {
            registers: attribute(info, REGISTER_COUNT, index).unwrap_or(0),
            stack_bytes: attribute(info, FRAME_SIZE, index)
                .max(whole_stack)
                .unwrap_or(0),
            shared_bytes: shared_bytes.unwrap_or(0) as u32,
            name,
            ..KernelResources::default()
        });
    }
    let constant_bytes = sizes.get(b".nv.constant3".as_slice()).copied().unwrap_or(0);
    Ok(Resources {
        kernels,
        constant_bytes,
    })
}

/// Whether a cubin has the ELF header that CUDA 13 writes for every GPU, and CUDA 12.8 for sm_100
/// and later.
pub fn has_cuda_13_header(image: &[u8]) -> bool {
    FileHeader64::parse(image).is_ok_and(|header| {
        header.e_machine(LittleEndian) == EM_CUDA && header.e_ident.abi_version >= 8
    })
}
