//! The host module: what it expects of the device images, and how its unit is named.

use crate::lex::{self, Kind};
use crate::module::{Module, ParseError};
use crate::naming::{self, FileId, Inode, Naming, UnitId};
use crate::runtime;
use crate::symbol::{Linkage, Symbol};
use kfarm_target::BundleModel;
use rustc_hash::{FxHashMap, FxHashSet};

const TABLE: &str = "!omp_offload.info = ";

/// Tells the lines of the offload table from the others.
fn table_lines(text: &str) -> impl Fn(&str) -> bool {
    let start = memchr::memmem::rfind(text.as_bytes(), format!("\n{TABLE}").as_bytes());
    let list = start
        .and_then(|at| text[at + 1..].lines().next())
        .unwrap_or_default();
    let nodes: FxHashSet<&str> = lex::names_of(list, Kind::Metadata).collect();
    move |line| {
        line.starts_with(TABLE) || line.starts_with('!') && nodes.contains(lex::name_at(line, 1).0)
    }
}

/// A module with nothing but the host's offload table, which is all that a device frontend reads of
/// it. `None` if the host has no kernel or device variable.
pub fn offload_table(host: &str) -> Option<String> {
    let in_table = table_lines(host);
    let table: String = host
        .split_inclusive('\n')
        .filter(|line| line.starts_with("target ") || in_table(line))
        .collect();
    if table.contains(TABLE) {
        Some(table)
    } else {
        None
    }
}

/// Each mention of a function or a variable, in order.
pub fn global_names(module: &str) -> impl Iterator<Item = &str> {
    lex::names_of(module, Kind::Global)
}

pub fn count_kernels(table: &str) -> usize {
    table.matches(" = !{i32 0, ").count()
}

/// The table as it would be if a file had another inode, and its kernels stood on other lines.
pub fn moved_table(table: &str, from: Inode, to: Inode, line_now: impl Fn(u32) -> u32) -> String {
    let [old, new] = [from, to].map(|at| {
        format!(
            "!{{i32 0, i32 {}, i32 {}, !\"",
            at.device as i32, at.number as i32
        )
    });
    let mut moved = String::new();
    for row in table.split_inclusive('\n') {
        match read_table_row(row, &old) {
            Some((start, function, line, rest)) => {
                moved += &format!("{start}{new}{function}\", i32 {},{rest}", line_now(line))
            }
            None => moved += row,
        }
    }
    moved
}

/// Reads the row of a kernel whose file is spelled as `file`: the text before the file, the
/// function, the line, and the text after the line.
fn read_table_row<'a>(row: &'a str, file: &str) -> Option<(&'a str, &'a str, u32, &'a str)> {
    let (start, rest) = row.split_once(file)?;
    let (function, rest) = rest.split_once("\", i32 ")?;
    let (line, rest) = rest.split_once(',')?;
    Some((start, function, line.parse().ok()?, rest))
}

/// Drops the offload table. The table holds inodes, as the summary for LTO holds hashes of them,
/// and neither is of use to a backend.
pub fn without_offload_table(module: &str) -> String {
    let in_table = table_lines(module);
    module
        .split_inclusive('\n')
        .filter(|line| !in_table(line) && !line.starts_with("; ModuleID") && !line.starts_with('^'))
        .filter(|line| !orders_uses_of_constant(line))
        .collect()
}

/// Whether the line is a `uselistorder` directive for a value without a name, such as `i32 0` or
/// inline assembly. LLVM prints some of those in a form that it cannot read back.
fn orders_uses_of_constant(line: &str) -> bool {
    let directive = line
        .trim_start()
        .strip_prefix("uselistorder ")
        .and_then(|rest| rest.rsplit_once(", {"));
    directive.is_some_and(|(value, _)| {
        !lex::split_outside(value, b' ')
            .last()
            .is_some_and(|word| word.starts_with(['%', '@']))
    })
}

/// The name that an entry of the host's table gives the runtime to look up.
fn entry_name(module: &Module, entry: &Symbol) -> Option<String> {
    let mut parts = module
        .references(entry.rest())
        .map(|id| &module.symbols[id]);
    let holder = parts.find(|part| runtime::is_entry_name(part))?;
    let name = lex::names_of(holder.rest(), Kind::String).next()?;
    Some(lex::linker_name(name.strip_suffix("\\00")?))
}

/// The kernels and variables of HIP or CUDA, whose names the host passes to their runtime.
fn registered_by_calls(module: &Module) -> impl Iterator<Item = String> {
    let registrars = module
        .definitions()
        .filter(|symbol| symbol.name.ends_with("_register_globals"));
    let calls = registrars
        .flat_map(|function| function.text.lines())
        .filter(|line| {
            BundleModel::ALL
                .iter()
                .any(|model| line.contains(model.registrar_prefix))
        });
    calls.filter_map(|call| {
        let mut constants = module
            .references(call)
            .map(|id| &module.symbols[id])
            .filter(|symbol| symbol.linkage == Linkage::Private);
        let name =
            constants.find_map(|symbol| lex::names_of(symbol.rest(), Kind::String).next())?;
        Some(lex::linker_name(name.strip_suffix("\\00")?))
    })
}

/// A host module without its offload table.
#[derive(Debug)]
pub struct HostModule {
    text: String,
    entries: Vec<String>,
    merged_functions: FxHashSet<String>,
    has_strong_symbol: bool,
}

impl HostModule {
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let text = without_offload_table(text);
        let module = Module::parse(&text)?;

        let entries = module
            .definitions()
            .filter(|symbol| runtime::is_entry(symbol))
            .filter_map(|entry| entry_name(&module, entry))
            // The entry that carries `#pragma omp requires` stands for no symbol.
            .filter(|name| !name.is_empty() && name != ".requires")
            .chain(registered_by_calls(&module))
            .collect();
        let merged_functions = module
            .definitions()
            .filter(|symbol| {
                symbol.is_code()
                    && matches!(symbol.linkage, Linkage::LinkOnceOdr | Linkage::WeakOdr)
            })
            .map(|symbol| symbol.name.to_owned())
            .collect();
        let has_strong_symbol = module
            .definitions()
            .any(|symbol| symbol.linkage == Linkage::External);
        Ok(Self {
            entries,
            merged_functions,
            has_strong_symbol,
            text,
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The kernels and variables that the host will look up in each device image, under clang's
    /// names.
    pub fn entries(&self) -> &[String] {
        &self.entries
    }

    /// Whether a symbol is named after this file.
    pub fn names_file(&self) -> impl Fn(Inode) -> bool {
        let kernels: FxHashSet<Inode> = naming::inodes(&self.text).collect();
        let pointers: Vec<&str> = self
            .entries
            .iter()
            .filter_map(|name| name.strip_suffix(runtime::LINK_POINTER_SUFFIX))
            .collect();
        move |inode| {
            kernels.contains(&inode)
                || pointers
                    .iter()
                    .any(|name| name.ends_with(&format!("{:x}", inode.number)))
        }
    }

    /// The naming table of this unit. `source` is its path relative to the base directory, and
    /// `location` its absolute path.
    pub fn naming(
        &self,
        files: impl IntoIterator<Item = (Inode, FileId)>,
        source: &[u8],
        location: &[u8],
    ) -> Naming {
        let files: FxHashMap<Inode, FileId> = files.into_iter().collect();
        let mut naming = Naming {
            files,
            merged_functions: self.merged_functions.clone(),
            unit: UnitId(0),
        };
        let neutral = naming.apply(&self.text);
        let code = match neutral.split_once('\n') {
            Some((first, rest)) if first.starts_with("source_filename") => rest,
            _ => &neutral,
        };
        // Two equal units with a strong symbol cannot be in one program. Without one, only their
        // place parts them.
        let place = if self.has_strong_symbol {
            source
        } else {
            location
        };
        naming.unit = UnitId(naming::hash64(&[place, code.as_bytes()]));
        naming
    }
}
