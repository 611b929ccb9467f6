//! LLVM's offload binary. A package is a run of them. kfarm writes version 1, which every release
//! reads.
//!
//! In version 1, a binary is a header (magic, version, size, and the offset and size of its entry), the entry
//! (image kind, offload kind, flags, the offset and count of its properties, and the offset and
//! size of its image), the properties as pairs of string offsets, the strings, and the image.
//! Offsets count from the header, and sizes are multiples of 8.
//!
//! Version 2 comes from LLVM 23 on. Its header ends in the number of entries, and each property has
//! its value's length as a third word.

use crate::Error;
use kfarm_target::Target;

const MAGIC: [u8; 4] = [0x10, 0xff, 0x10, 0xad];
const HEADER_SIZE: usize = 32;
const ENTRY_SIZE: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// LLVM's number for the kind of file.
    pub kind: u16,
    /// LLVM's number for the offload model, such as OpenMP or HIP.
    pub model: u16,
    /// `triple`, `arch` and whatever else the driver gave the packager.
    pub properties: Vec<(String, String)>,
    pub bytes: Vec<u8>,
}

impl Image {
    pub const OBJECT: u16 = 1;
    pub const BITCODE: u16 = 2;

    /// An image of OpenMP code.
    pub fn new(kind: u16, properties: Vec<(String, String)>, bytes: Vec<u8>) -> Self {
        Self {
            kind,
            model: kfarm_target::OffloadModel::OPENMP.number,
            properties,
            bytes,
        }
    }

    /// The kind that LLVM's packager gives a file with this extension, if it is machine code.
    pub fn kind_of_extension(extension: &str) -> Option<u16> {
        match extension {
            "o" => Some(Self::OBJECT),
            "cubin" => Some(3),
            _ => None,
        }
    }

    pub fn is_elf(&self) -> bool {
        self.bytes.starts_with(&object::elf::ELFMAG)
    }

    pub fn target(&self) -> Option<Target> {
        Target::of_triple(self.property("triple")?)
    }

    /// The architecture, as in `sm_80` for a GPU and `x86_64` for a CPU.
    pub fn architecture(&self) -> &str {
        let machine = self
            .property("triple")
            .and_then(|triple| triple.split('-').next())
            .unwrap_or_default();
        if self.target().is_some_and(|target| target.is_gpu) {
            self.property("arch").unwrap_or(machine)
        } else {
            machine
        }
    }

    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties
            .iter()
            .find(|(found, _)| found == key)
            .map(|(_, value)| value.as_str())
    }
}

pub fn pack(images: &[Image]) -> Vec<u8> {
    let mut out = Vec::new();
    for image in images {
        let start = out.len();
        let properties_at = HEADER_SIZE + ENTRY_SIZE;
        let strings_at = properties_at + 16 * image.properties.len();
        let mut strings = vec![0];
        let mut offsets = Vec::new();
        for text in image
            .properties
            .iter()
            .flat_map(|(key, value)| [key, value])
        {
            offsets.push(strings_at + strings.len());
            strings.extend(text.bytes().chain([0]));
        }
        let image_at = (strings_at + strings.len()).next_multiple_of(8);
        let size = (image_at + image.bytes.len()).next_multiple_of(8);
        let header = [size, HEADER_SIZE, ENTRY_SIZE];
        let kinds = usize::from(image.kind) | usize::from(image.model) << 16;
        let entry = [
            kinds,
            properties_at,
            image.properties.len(),
            image_at,
            image.bytes.len(),
        ];
        out.extend(MAGIC);
        out.extend(1_u32.to_le_bytes());
        out.extend(
            header
                .into_iter()
                .chain(entry)
                .chain(offsets)
                .flat_map(|word| (word as u64).to_le_bytes()),
        );
        out.extend(strings);
        out.resize(start + image_at, 0);
        out.extend(&image.bytes);
        out.resize(start + size, 0);
    }
    out
}

pub fn unpack(mut package: &[u8]) -> Result<Vec<Image>, Error> {
    let mut images = Vec::new();
    while !package.is_empty() {
        let (binary, rest) = word(package, 1)
            .and_then(|size| package.split_at_checked(size))
            .ok_or(Error::BadPackage)?;
        images.extend(read_binary(binary).ok_or(Error::BadPackage)?);
        // A linker pads between the packages of its objects.
        package = &rest[rest.iter().take_while(|&&byte| byte == 0).count()..];
    }
    Ok(images)
}

fn word(bytes: &[u8], index: usize) -> Option<usize> {
    u64::from_le_bytes(*bytes.get(index.checked_mul(8)?..)?.first_chunk()?)
        .try_into()
        .ok()
}

fn read_binary(binary: &[u8]) -> Option<Vec<Image>> {
    let version = u32::from_le_bytes(*binary.strip_prefix(&MAGIC)?.first_chunk()?);
    let count = match version {
        1 => 1,
        2 => word(binary, 3)?,
        _ => return None,
    };
    let entries = binary
        .get(word(binary, 2)?..)?
        .get(..count.checked_mul(ENTRY_SIZE)?)?;
    entries
        .chunks(ENTRY_SIZE)
        .map(|entry| read_image(binary, entry, version))
        .collect()
}

fn read_image(binary: &[u8], entry: &[u8], version: u32) -> Option<Image> {
    let offsets = binary.get(word(entry, 1)?..)?;
    let mut properties = Vec::new();
    for number in 0..word(entry, 2)? {
        let at = number * if version == 1 { 2 } else { 3 };
        let key = string_at(binary, word(offsets, at)?)?;
        let value = if version == 1 {
            string_at(binary, word(offsets, at + 1)?)?
        } else {
            let bytes = binary
                .get(word(offsets, at + 1)?..)?
                .get(..word(offsets, at + 2)?)?;
            String::from_utf8_lossy(bytes).into_owned()
        };
        properties.push((key, value));
    }
    let bytes = binary.get(word(entry, 3)?..)?.get(..word(entry, 4)?)?;
    let kinds = word(entry, 0)?;
    Some(Image {
        kind: kinds as u16,
        model: (kinds >> 16) as u16,
        properties,
        bytes: bytes.to_vec(),
    })
}

fn string_at(binary: &[u8], offset: usize) -> Option<String> {
    let text = std::ffi::CStr::from_bytes_until_nul(binary.get(offset..)?).ok()?;
    Some(text.to_str().ok()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn images() -> impl Strategy<Value = Vec<Image>> {
        let image = (
            any::<u16>(),
            vec(("[a-z]{1,8}", "[ -~]{0,20}"), 0..4),
            vec(any::<u8>(), 0..40),
        );
        vec(
            image.prop_map(|(kind, properties, bytes)| Image::new(kind, properties, bytes)),
            1..4,
        )
    }

    /// One binary of version 2 with all the images.
    fn pack_version_2(images: &[Image]) -> Vec<u8> {
        let start = HEADER_SIZE + ENTRY_SIZE * images.len();
        let words = |words: &[usize]| -> Vec<u8> {
            words.iter().flat_map(|word| word.to_le_bytes()).collect()
        };
        let (mut entries, mut rest) = (Vec::new(), Vec::new());
        for image in images {
            let mut offsets = Vec::new();
            for (key, value) in &image.properties {
                offsets.extend([
                    start + rest.len(),
                    start + rest.len() + key.len() + 1,
                    value.len(),
                ]);
                rest.extend(format!("{key}\0{value}!").bytes());
            }
            let at = start + rest.len();
            let kinds = usize::from(image.kind) | usize::from(image.model) << 16;
            entries.extend([
                kinds,
                at,
                image.properties.len(),
                at + 8 * offsets.len(),
                image.bytes.len(),
            ]);
            rest.extend(words(&offsets).iter().chain(&image.bytes));
        }
        let header = words(&[start + rest.len(), HEADER_SIZE, images.len()]);
        [&MAGIC[..], &[2, 0, 0, 0], &header, &words(&entries), &rest].concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_package_gives_back_its_images(images in images()) {
            prop_assert_eq!(unpack(&pack(&images)), Ok(images));
        }

        #[test]
        fn both_versions_are_read_in_one_package(first in images(), second in images()) {
            let package = [pack_version_2(&first), pack(&second)].concat();
            prop_assert_eq!(unpack(&package), Ok([first, second].concat()));
        }

        #[test]
        fn a_package_cut_short_never_gives_them_all(images in images(), cut in any::<prop::sample::Index>()) {
            let package = pack(&images);
            let read = unpack(&package[..cut.index(package.len())]).unwrap_or_default();
            prop_assert!(read.len() < images.len() && images.starts_with(&read));
        }
    }
}
