//! Replaces the device and inode in kernel names by ids that depend on contents alone.
//!
//! Clang calls a kernel `__omp_offloading_<device>_<inode>_<function>_l<line>`. Kernels are weak
//! symbols, so a new id must never give two different kernels one name.

use crate::lex::{self, Kind};

use crate::runtime::{KERNEL_PREFIX, LINK_POINTER_SUFFIX};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::fmt;

/// A file's device and inode, cut to 32 bits as clang cuts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Inode {
    pub device: u32,
    pub number: u32,
}

/// Stands for a source file's path and contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId(u64);

impl FileId {
    pub fn new(path: &[u8], contents_hash: &[u8]) -> Self {
        Self(hash64(&[path, contents_hash]))
    }
}

/// Stands for one translation unit, and differs between any two in a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnitId(pub u64);

impl fmt::Display for UnitId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

pub(crate) fn hash64(parts: &[&[u8]]) -> u64 {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher
            .update(&(part.len() as u64).to_le_bytes())
            .update(part);
    }
    let mut first = [0; 8];
    hasher.finalize_xof().fill(&mut first);
    u64::from_le_bytes(first)
}

/// Reads `<device>_<inode>_`, and returns the text after it.
fn read_inode(text: &str) -> Option<(Inode, &str)> {
    fn hex(text: &str) -> Option<(u32, &str)> {
        let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_hexdigit).count());
        Some((
            u64::from_str_radix(digits, 16).ok()? as u32,
            rest.strip_prefix('_')?,
        ))
    }
    let (device, rest) = hex(text)?;
    let (number, rest) = hex(rest)?;
    Some((Inode { device, number }, rest))
}

/// Each mention of a kernel: where its id starts, the id, and the text after the id.
fn mentions(text: &str) -> impl Iterator<Item = (usize, Inode, &str)> {
    memchr::memmem::find_iter(text.as_bytes(), KERNEL_PREFIX).filter_map(|at| {
        let start = at + KERNEL_PREFIX.len();
        read_inode(&text[start..]).map(|(inode, rest)| (start, inode, rest))
    })
}

/// The files that the names in `text` stand for.
pub(crate) fn inodes(text: &str) -> impl Iterator<Item = Inode> {
    mentions(text).map(|(_, inode, _)| inode)
}

/// The mangled name of the function that holds a kernel.
pub(crate) fn enclosing_function(kernel: &str) -> &str {
    let stem = mentions(kernel).next().map_or(kernel, |(_, _, stem)| stem);
    stem.rsplit_once("_l")
        .map_or(stem, |(function, _)| function)
}

/// The function that holds an OpenMP kernel, demangled, and the line of its pragma.
pub fn kernel_origin(kernel: &str) -> Option<(String, u32)> {
    let (function, after) = mentions(kernel).next()?.2.rsplit_once("_l")?;
    // Kernels that share a line get a count after it.
    let (line, count) = after.split_once('_').unwrap_or((after, "0"));
    count.parse::<u32>().ok()?;
    Some((demangle(function), line.parse().ok()?))
}

/// As `kernel_origin`. Any other kernel is its own function, on line 0.
pub fn function_and_line(kernel: &str) -> (String, u32) {
    kernel_origin(kernel).unwrap_or_else(|| (demangle(kernel), 0))
}

/// The symbol without the part that differs between clang's name and kfarm's.
pub fn without_file_id(symbol: &str) -> String {
    match (
        mentions(symbol).next(),
        symbol
            .strip_suffix(LINK_POINTER_SUFFIX)
            .and_then(|stem| stem.rsplit_once('_')),
    ) {
        (Some((start, _, rest)), _) => format!("{}{rest}", &symbol[..start]),
        (None, Some((variable, id))) if u64::from_str_radix(id, 16).is_ok() => {
            format!("{variable}{LINK_POINTER_SUFFIX}")
        }
        _ => symbol.to_owned(),
    }
}

/// The name as the source has it.
pub fn demangle(name: &str) -> String {
    if name.starts_with("_Z")
        && let Ok(symbol) = cpp_demangle::Symbol::new(name)
        && let Ok(demangled) = symbol.demangle()
    {
        return demangled;
    }
    name.to_owned()
}

/// Swaps each new file id in a debug string for a stand-in of the same length, and records the
/// pair.
pub(crate) fn hide_ids<'t>(text: &'t str, pairs: &mut Vec<(String, String)>) -> Cow<'t, str> {
    const LENGTH: usize = "01234567_01234567_".len();
    let mut out = Cow::Borrowed(text);
    for (start, _, _) in
        mentions(text).filter(|(start, _, rest)| text.len() - rest.len() - start == LENGTH)
    {
        let span = start..start + LENGTH;
        let real = &text[span.clone()];
        let number = pairs
            .iter()
            .position(|(_, known)| known == real)
            .unwrap_or_else(|| {
                pairs.push((format!("kfarm_id{:09}_", pairs.len()), real.to_owned()));
                pairs.len() - 1
            });
        out.to_mut().replace_range(span, &pairs[number].0);
    }
    out
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Everything,
    /// Only what the device and other objects see of a kernel.
    Entries,
}

/// Whether a mention of a kernel is its region id, its entry, or the string that its entry holds.
/// `before` is the start of the line, and `name` what follows the file's id.
fn is_part_of_entry(before: &str, name: &str) -> bool {
    name.ends_with(".region_id")
        || before.ends_with("offloading.entry.")
        || before.ends_with(" c\"") && before.contains("offloading.entry_name")
}

/// The one table from which a unit's host and device modules are renamed.
#[derive(Debug)]
pub struct Naming {
    pub(crate) files: FxHashMap<Inode, FileId>,
    /// Inline functions and templates, whose kernels must get the same name in every unit.
    pub(crate) merged_functions: FxHashSet<String>,
    pub(crate) unit: UnitId,
}

impl Naming {
    pub fn unit(&self) -> UnitId {
        self.unit
    }

    /// The file that a kernel is named after, by clang's name for it.
    pub fn inode_of(kernel: &str) -> Option<Inode> {
        inodes(kernel).next()
    }

    /// Renames everything in a module that is named after a known file. Other files keep clang's
    /// names.
    pub fn apply(&self, module: &str) -> String {
        self.rename(module, Reach::Everything)
    }

    /// Renames only the entries, in a host module that writes or reads a profile. Profiles and
    /// coverage records hold the names of functions and hashes of those, so the host's private
    /// copies of the kernels keep clang's names.
    pub fn apply_to_entries(&self, module: &str) -> String {
        self.rename(module, Reach::Entries)
    }

    fn rename(&self, module: &str, reach: Reach) -> String {
        let mut out = String::with_capacity(module.len() + module.len() / 16);
        let mut marks: Vec<usize> = [KERNEL_PREFIX, LINK_POINTER_SUFFIX]
            .iter()
            .flat_map(|mark| memchr::memmem::find_iter(module.as_bytes(), mark))
            .collect();
        marks.sort_unstable();
        let mut copied = 0;
        for mark in marks {
            if mark < copied {
                continue;
            }
            let start = module[..mark].rfind('\n').map_or(0, |at| at + 1);
            let end = module[mark..]
                .find('\n')
                .map_or(module.len(), |at| mark + at);
            out.push_str(&module[copied..start]);
            out.push_str(&fit_string_length(self.rename_link_pointers(
                &self.rename_kernels(&module[start..end], reach),
            )));
            copied = end;
        }
        out + &module[copied..]
    }

    fn in_unit(&self, file: FileId) -> u64 {
        hash64(&[&file.0.to_le_bytes(), &self.unit.0.to_le_bytes()])
    }

    fn rename_kernels(&self, line: &str, reach: Reach) -> String {
        let mut out = String::new();
        let mut copied = 0;
        for (start, inode, rest) in mentions(line) {
            let Some(&file) = self.files.get(&inode) else {
                continue;
            };
            let name = &rest[..rest
                .bytes()
                .take_while(|&byte| lex::is_name_byte(byte))
                .count()];
            if reach == Reach::Entries
                && !is_part_of_entry(&line[..start - KERNEL_PREFIX.len()], name)
            {
                continue;
            }
            // The function's name ends at an `_l` that a line number follows.
            let mut function_ends = name
                .match_indices("_l")
                .map(|(at, _)| at)
                .filter(|at| name[at + 2..].starts_with(|c: char| c.is_ascii_digit()));
            let merged = function_ends.any(|end| self.merged_functions.contains(&name[..end]));
            let id = if merged { file.0 } else { self.in_unit(file) };
            out += &format!(
                "{}{:08x}_{:08x}_",
                &line[copied..start],
                id >> 32,
                id as u32
            );
            copied = line.len() - rest.len();
        }
        out + &line[copied..]
    }

    fn rename_link_pointers(&self, line: &str) -> String {
        line.split_inclusive(LINK_POINTER_SUFFIX)
            .map(|part| {
                self.rename_link_pointer(part)
                    .unwrap_or_else(|| part.to_owned())
            })
            .collect()
    }

    /// Renames the pointer at the end of a text. The pointer to a static variable is called
    /// `<variable>_<inode>_decl_tgt_ref_ptr`.
    fn rename_link_pointer(&self, text: &str) -> Option<String> {
        let (variable, inode) = text.strip_suffix(LINK_POINTER_SUFFIX)?.rsplit_once('_')?;
        let number = u64::from_str_radix(inode, 16).ok()? as u32;
        let (_, &file) = self
            .files
            .iter()
            .filter(|(known, _)| known.number == number)
            .min_by_key(|pair| pair.0)?;
        Some(format!(
            "{variable}_{:016x}{LINK_POINTER_SUFFIX}",
            self.in_unit(file)
        ))
    }
}

/// Corrects `[N x i8] c"..."` after the string changed.
fn fit_string_length(mut line: String) -> String {
    const TYPE_END: &str = " x i8] c";
    let strings = lex::tokens(&line).filter(|token| token.kind == Kind::String);
    let lengths: Vec<_> = strings
        .filter_map(|string| {
            let count = line[..string.span.start].strip_suffix(TYPE_END)?;
            Some((
                count.rfind('[')? + 1..count.len(),
                lex::unescape(string.name).len(),
            ))
        })
        .collect();
    for (digits, length) in lengths.into_iter().rev() {
        line.replace_range(digits, &length.to_string());
    }
    line
}
