//! Reads the code objects in clang's offload bundles, which HIP embeds.

use crate::fatbin::{MAX_IMAGE_BYTES, number};
use crate::{Error, Image};

/// In an object, the name of each part's section starts so too.
pub(crate) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const PACKED_MAGIC: &[u8] = b"CCOB";
const ZSTD: u64 = 1;

fn part(bytes: &[u8], start: u64, size: u64) -> Option<&[u8]> {
    bytes
        .get(usize::try_from(start).ok()?..)?
        .get(..usize::try_from(size).ok()?)
}

/// An id is like `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`. The host's entry gives no image.
fn image_of(id: &str, bytes: &[u8]) -> Option<Image> {
    let (_, target) = id.split_once('-').filter(|&(kind, _)| kind != "host")?;
    let (triple, architecture) = target.split_once("--")?;
    let labels = [("arch", architecture), ("triple", triple)]
        .map(|(key, value)| (key.to_owned(), value.to_owned()));
    Some(Image::new(Image::OBJECT, labels.into(), bytes.to_vec()))
}

/// Adds the images of the bundle that starts the bytes, and returns its size.
fn read_plain(bundle: &[u8], images: &mut Vec<Image>) -> Option<usize> {
    let mut at = MAGIC.len() + 8;
    let mut end = 0;
    for _ in 0..number(bundle, MAGIC.len(), 8).filter(|_| bundle.starts_with(MAGIC))? {
        let [start, size, length] = [0, 8, 16].map(|field| number(bundle, at + field, 8));
        let id = part(bundle, at as u64 + 24, length?)?;
        images.extend(image_of(
            str::from_utf8(id).ok()?,
            part(bundle, start?, size?)?,
        ));
        at += 24 + id.len();
        end = end.max((start? + size?) as usize);
    }
    Some(end.max(at))
}

fn read_packed(packed: &[u8], images: &mut Vec<Image>) -> Option<usize> {
    let width = match (number(packed, 4, 2)?, number(packed, 6, 2)?) {
        (2, ZSTD) => 4,
        (3, ZSTD) => 8,
        _ => return None,
    };
    let size = number(packed, 8 + width, width).filter(|&size| size <= MAX_IMAGE_BYTES)?;
    let whole = part(packed, 0, number(packed, 8, width)?)?;
    read_plain(
        &zstd::bulk::decompress(whole.get(16 + 2 * width..)?, size as usize).ok()?,
        images,
    )?;
    Some(whole.len())
}

/// A program's section has a bundle for each object, with zeros between them.
pub(crate) fn images(mut section: &[u8]) -> Result<Vec<Image>, Error> {
    let mut images = Vec::new();
    while let Some(start) = section.iter().position(|&byte| byte != 0) {
        let read = if section[start..].starts_with(PACKED_MAGIC) {
            read_packed
        } else {
            read_plain
        };
        let size = read(&section[start..], &mut images).ok_or(Error::Fatbin)?;
        section = &section[start + size..];
    }
    Ok(images)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn whole_ones_are_read_and_damaged_ones_never_panic(code: Vec<u8>, at in 0..90usize, byte: u8) {
            let id = b"hipv4-amdgcn-amd-amdhsa--gfx9-4-generic";
            let words = [1, 56 + id.len(), code.len(), id.len()].map(usize::to_le_bytes).concat();
            let bundle = [MAGIC, &words, id, &code].concat();
            let mut section = [&bundle[..], &[0; 3], &bundle].concat();
            let found = images(&section).unwrap();
            prop_assert!(found.len() == 2 && found.iter().all(|image| image.bytes == code && image.architecture() == "gfx9-4-generic"));
            section[at] = byte;
            drop(images(&section));
        }
    }
}
