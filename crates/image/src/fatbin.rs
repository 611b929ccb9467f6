//! Reads the cubins in NVIDIA's fat binaries, which nvcc and clang's CUDA embed.

use crate::{Error, Image};

/// A program with relocatable device code has both sections, and the first holds the linked code.
pub(crate) const SECTIONS: [&[u8]; 2] = [b".nv_fatbin", b"__nv_relfatbin"];

const MAGIC: u64 = 0xBA55_ED50;
const CUBIN: u64 = 2;
const LZ4: u64 = 1 << 13;
const ZSTD: u64 = 1 << 15;
/// The code is for one architecture alone, or for its family.
const SUFFIXES: [(u64, &str); 2] = [(1 << 20, "a"), (1 << 21, "f")];
pub(crate) const MAX_IMAGE_BYTES: u64 = 2 << 30;

/// A little-endian number of `size` bytes.
pub(crate) fn number(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    Some(
        bytes
            .get(at..at + size)?
            .iter()
            .rfold(0, |high, &byte| high << 8 | u64::from(byte)),
    )
}

/// Takes a header and what follows it off the bytes. Each has its size as a number in the header.
fn take<'a>(bytes: &mut &'a [u8], header_size: u64) -> Option<(&'a [u8], &'a [u8])> {
    let body_size = number(bytes, 8, 8)?;
    let header = bytes.split_off(
        ..usize::try_from(header_size)
            .ok()
            .filter(|&size| size >= 16)?,
    )?;
    Some((header, bytes.split_off(..usize::try_from(body_size).ok()?)?))
}

/// Any other kind of entry, such as PTX, has no machine code, and becomes an empty image.
fn image_of(header: &[u8], body: &[u8]) -> Option<Image> {
    let flags = number(header, 40, 8)?;
    let suffix = SUFFIXES
        .iter()
        .find(|(bit, _)| flags & bit != 0)
        .map_or("", |(_, suffix)| suffix);
    let architecture = vec![
        (
            "arch".to_owned(),
            format!("sm_{}{suffix}", number(header, 28, 4)?),
        ),
        ("triple".to_owned(), kfarm_target::nvptx::TRIPLE.to_owned()),
    ];
    if number(header, 0, 2)? != CUBIN {
        return Some(Image::new(Image::BITCODE, architecture, Vec::new()));
    }
    let packed = body.get(..number(header, 16, 4)? as usize)?;
    let size = number(header, 56, 8).filter(|&size| size <= MAX_IMAGE_BYTES)? as usize;
    let bytes = match flags & (LZ4 | ZSTD) {
        LZ4 => lz4_flex::block::decompress(packed, size).ok()?,
        ZSTD => zstd::bulk::decompress(packed, size).ok()?,
        _ => body.to_vec(),
    };
    Some(Image::new(Image::OBJECT, architecture, bytes))
}

fn read(mut section: &[u8]) -> Option<Vec<Image>> {
    let mut images = Vec::new();
    // The linker aligns each object's fat binary.
    while let Some(start) = section.iter().position(|&byte| byte != 0) {
        section = &section[start..];
        let header_size = number(section, 6, 2).filter(|_| number(section, 0, 4) == Some(MAGIC))?;
        let (_, mut entries) = take(&mut section, header_size)?;
        while !entries.is_empty() {
            let header_size = number(entries, 4, 4)?;
            let (header, body) = take(&mut entries, header_size)?;
            images.push(image_of(header, body)?);
        }
    }
    Some(images)
}

/// The cubins, or if there is none, the other entries.
pub(crate) fn images(section: &[u8]) -> Result<Vec<Image>, Error> {
    let mut images = read(section).ok_or(Error::Fatbin)?;
    if images.iter().any(Image::is_elf) {
        images.retain(Image::is_elf);
    }
    Ok(images)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn fatbin(cubin: &[u8]) -> Vec<u8> {
        let size = cubin.len() as u64;
        let words = [
            MAGIC | 1 << 32 | 16 << 48,
            64 + size,
            CUBIN | 64 << 32,
            size,
            0,
            90 << 32,
            0,
            1 << 20,
            0,
            0,
        ];
        [&words.map(u64::to_le_bytes).concat(), cubin].concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn whole_ones_are_read_and_damaged_ones_never_panic(cubin: Vec<u8>, at in 0..80usize, byte: u8) {
            let mut section = [fatbin(&cubin), vec![0; 5], fatbin(&cubin)].concat();
            let found = read(&section).unwrap();
            prop_assert!(found.len() == 2 && found.iter().all(|image| image.bytes == cubin && image.property("arch") == Some("sm_90a")));
            prop_assert!(read(&section[..=at.min(78)]).is_none());
            section[at] = byte;
            read(&section);
        }
    }
}
