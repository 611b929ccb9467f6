//! Reads and renames the metadata of an image's kernels.
//!
//! A kernel `k` is described twice: by the 64 bytes at its symbol `k.kd`, its descriptor, and by an
//! entry in a note of MessagePack. The runtime needs both. A linked image has a note for each object
//! that went into it.

use crate::resources::{ImageError, KernelResources, Resources};
use object::elf::FileHeader64;
use object::read::elf::{ElfFile64, NoteIterator};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use rmpv::Value;
use std::collections::HashMap;

pub(super) const SECTION: &str = ".note";
pub(super) const DESCRIPTOR_SUFFIX: &str = ".kd";
const METADATA_NOTE: u32 = 32;
const ALIGNMENT: usize = 4;
const KERNELS: &str = "amdhsa.kernels";
const REGISTER_BYTES: u32 = 4;

struct Note<'a> {
    /// The owner's name, with the zero byte that ends it.
    owner: &'a [u8],
    kind: u32,
    contents: &'a [u8],
}

fn notes(section: &[u8]) -> Result<Vec<Note<'_>>, ImageError> {
    let mut notes = Vec::new();
    for note in
        NoteIterator::<FileHeader64<LittleEndian>>::new(LittleEndian, ALIGNMENT as u64, section)?
    {
        let note = note?;
        notes.push(Note {
            owner: note.name_bytes(),
            kind: note.n_type(LittleEndian),
            contents: note.desc(),
        });
    }
    Ok(notes)
}

fn write_note(note: &Note<'_>, out: &mut Vec<u8>) {
    for word in [
        note.owner.len() as u32,
        note.contents.len() as u32,
        note.kind,
    ] {
        out.extend(word.to_le_bytes());
    }
    for part in [note.owner, note.contents] {
        out.extend(part);
        out.resize(out.len().next_multiple_of(ALIGNMENT), 0);
    }
}

fn decode(note: &Note<'_>) -> Result<Value, ImageError> {
    rmpv::decode::read_value(&mut &*note.contents).map_err(|_| ImageError::Metadata)
}

fn field_mut<'a>(map: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    let Value::Map(fields) = map else { return None };
    let (_, value) = fields
        .iter_mut()
        .find(|(name, _)| name.as_str() == Some(key))?;
    Some(value)
}

/// The section's notes, with each kernel's name and descriptor passed through `new_name`.
pub(super) fn rename(
    section: &[u8],
    new_name: &dyn Fn(&str) -> String,
) -> Result<Vec<u8>, ImageError> {
    let mut out = Vec::new();
    for note in notes(section)? {
        if note.kind != METADATA_NOTE {
            write_note(&note, &mut out);
            continue;
        }
        let mut metadata = decode(&note)?;
        if let Some(Value::Array(kernels)) = field_mut(&mut metadata, KERNELS) {
            for kernel in kernels {
                for key in [".name", ".symbol"] {
                    let name = field_mut(kernel, key).ok_or(ImageError::Metadata)?;
                    *name = new_name(name.as_str().ok_or(ImageError::Metadata)?).into();
                }
            }
        }
        let mut contents = Vec::new();
        rmpv::encode::write_value(&mut contents, &metadata).map_err(|_| ImageError::Metadata)?;
        write_note(
            &Note {
                contents: &contents,
                ..note
            },
            &mut out,
        );
    }
    Ok(out)
}

fn number(kernel: &Value, key: &str) -> u32 {
    kernel[key].as_u64().unwrap_or(0) as u32
}

fn read_kernel(kernel: &Value) -> KernelResources {
    KernelResources {
        name: kernel[".name"].as_str().unwrap_or_default().to_owned(),
        registers: number(kernel, ".vgpr_count"),
        scalar_registers: Some(number(kernel, ".sgpr_count")),
        stack_bytes: number(kernel, ".private_segment_fixed_size"),
        shared_bytes: number(kernel, ".group_segment_fixed_size"),
        spill_bytes: Some(number(kernel, ".vgpr_spill_count").saturating_mul(REGISTER_BYTES)),
        spill_load_bytes: 0,
        max_threads: number(kernel, ".max_flat_workgroup_size"),
    }
}

/// The first two words of each descriptor, by its symbol. They are the sizes of LDS and of scratch.
fn descriptors<'a>(
    file: &ElfFile64<'a, LittleEndian>,
) -> Result<HashMap<&'a str, &'a [u8]>, ImageError> {
    let mut found = HashMap::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        if let Ok(name) = symbol.name()
            && name.ends_with(DESCRIPTOR_SUFFIX)
            && let Some(section) = symbol.section_index()
            && let Some(start) = file
                .section_by_index(section)?
                .data_range(symbol.address(), 8)?
        {
            found.insert(name, start);
        }
    }
    Ok(found)
}

/// Lists only the kernels whose note and descriptor agree, since no other can be launched.
pub(super) fn resources(image: &[u8]) -> Result<Resources, ImageError> {
    let file = ElfFile64::<LittleEndian>::parse(image)?;
    let mut resources = Resources::default();
    let Some(section) = file.section_by_name(SECTION) else {
        return Ok(resources);
    };
    let descriptors = descriptors(&file)?;
    for note in notes(section.data()?)?
        .iter()
        .filter(|note| note.kind == METADATA_NOTE)
    {
        let metadata = decode(note)?;
        for entry in metadata[KERNELS].as_array().into_iter().flatten() {
            let kernel = read_kernel(entry);
            let symbol = format!("{}{DESCRIPTOR_SUFFIX}", kernel.name);
            let sizes = [kernel.shared_bytes, kernel.stack_bytes].map(u32::to_le_bytes);
            if entry[".symbol"].as_str() == Some(&symbol)
                && descriptors.get(symbol.as_str()) == Some(&sizes.as_flattened())
            {
                resources.kernels.push(kernel);
            }
        }
    }
    Ok(resources)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    /// Two notes of metadata, with another between them.
    fn section(names: &[String]) -> Vec<u8> {
        let kernels = names.iter().map(|name| {
            Value::Map(vec![
                (".name".into(), name.as_str().into()),
                (".symbol".into(), format!("{name}.kd").into()),
                (".vgpr_count".into(), 300.into()),
            ])
        });
        let mut metadata = Vec::new();
        rmpv::encode::write_value(
            &mut metadata,
            &Value::Map(vec![(KERNELS.into(), kernels.collect())]),
        )
        .unwrap();
        let mut out = Vec::new();
        for (kind, contents) in [
            (METADATA_NOTE, &metadata[..]),
            (3, b"other"),
            (METADATA_NOTE, &metadata),
        ] {
            write_note(
                &Note {
                    owner: b"AMDGPU\0",
                    kind,
                    contents,
                },
                &mut out,
            );
        }
        out
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_name_of_any_length_replaces_another(names in vec("[a-z]{1,9}", 0..20), prefix in "[_a-z]{0,300}") {
            let renamed: Vec<String> = names.iter().map(|name| format!("{prefix}{name}")).collect();
            prop_assert_eq!(rename(&section(&names), &|name| format!("{prefix}{name}")), Ok(section(&renamed)));
        }

        #[test]
        fn a_section_cut_inside_a_note_is_refused(cut in 1..40_usize) {
            let whole = section(&["kernel".to_owned()]);
            prop_assert!(rename(&whole[..whole.len() - ALIGNMENT - cut], &str::to_owned).is_err());
        }
    }
}
