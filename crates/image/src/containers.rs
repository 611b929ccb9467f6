//! Finds the device images in an object, a program or an archive, and reads no more of the file
//! than that takes.

use crate::elf::{ENDIAN, Header};
use crate::entries::entries;
use crate::{Entry, Error, Image, bundle, fatbin, unpack};
use kfarm_target::BundleModel;
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{ReadCache, ReadRef};
use std::io::{Read, Seek};

#[derive(Debug)]
pub enum Contents {
    /// The file itself, or the archive's member with this name.
    Object {
        member: Option<String>,
        images: Vec<Image>,
        entries: Vec<Entry>,
    },
    /// A member of a thin archive, by its path from the archive's folder.
    Elsewhere(String),
    /// Host code as LLVM bitcode, which may hold images that cannot be seen from outside, or HIP's relocatable code.
    Bitcode,
}

/// Whose device code is looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Models {
    /// That which clang's link wrapper takes.
    OfTheWrapper,
    All,
}

/// How LLVM's bitcode starts.
pub const BITCODE_MAGIC: &[u8; 4] = b"BC\xc0\xde";

fn of_object<'a>(
    data: impl ReadRef<'a>,
    member: Option<String>,
    models: Models,
) -> Result<Option<Contents>, Error> {
    if data.read_bytes_at(0, 4) == Ok(BITCODE_MAGIC) {
        return Ok(Some(Contents::Bitcode));
    }
    let Ok(header) = Header::parse(data) else {
        return Ok(None);
    };
    let sections = header.sections(ENDIAN, data)?;
    let Some((_, section)) = sections.section_by_name(ENDIAN, b".llvm.offloading") else {
        if models == Models::OfTheWrapper {
            return Ok(None);
        }
        let is_bundled = |section| {
            sections
                .section_name(ENDIAN, section)
                .is_ok_and(|name| name.starts_with(bundle::MAGIC))
        };
        if sections.iter().any(is_bundled) {
            return Ok(Some(Contents::Bitcode));
        }
        let mut fatbins = fatbin::SECTIONS
            .iter()
            .filter_map(|name| sections.section_by_name(ENDIAN, name));
        let images = match (
            sections.section_by_name(ENDIAN, BundleModel::HIP.section.as_bytes()),
            fatbins.next(),
        ) {
            (Some((_, section)), _) => bundle::images(section.data(ENDIAN, data)?)?,
            (None, Some((_, section))) => fatbin::images(section.data(ENDIAN, data)?)?,
            (None, None) => return Ok(None),
        };
        return Ok(Some(Contents::Object {
            member,
            images,
            entries: Vec::new(),
        }));
    };
    Ok(Some(Contents::Object {
        member,
        images: unpack(section.data(ENDIAN, data)?)?,
        entries: entries(data)?,
    }))
}

/// The device code in an object or an archive. A file of another kind has none.
pub fn contents(mut file: impl Read + Seek, models: Models) -> Result<Vec<Contents>, Error> {
    let data = ReadCache::new(&mut file);
    let Ok(archive) = ArchiveFile::parse(&data) else {
        return Ok(of_object(&data, None, models)?.into_iter().collect());
    };
    let mut members = Vec::new();
    for member in archive.members() {
        let member = member?;
        members.push((
            String::from_utf8_lossy(member.name()).into_owned(),
            member.file_range(),
            member.is_thin(),
        ));
    }
    let mut found = Vec::new();
    for (name, (offset, size), is_thin) in members {
        if is_thin {
            found.push(Contents::Elsewhere(name));
        } else {
            // A cache keeps all that it has read, so each member has its own.
            found.extend(of_object(
                ReadCache::new(&mut file).range(offset, size),
                Some(name),
                models,
            )?);
        }
    }
    Ok(found)
}

/// Whether a file is LLVM bitcode, or an archive of nothing else.
pub fn is_all_bitcode(file: impl Read + Seek) -> bool {
    let data = &ReadCache::new(file);
    let is_bitcode_at = |offset| data.read_bytes_at(offset, 4) == Ok(BITCODE_MAGIC);
    match ArchiveFile::parse(data) {
        Ok(archive) => archive
            .members()
            .all(|member| member.is_ok_and(|member| is_bitcode_at(member.file_range().0))),
        Err(_) => is_bitcode_at(0),
    }
}
