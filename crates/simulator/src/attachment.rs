//! The PTX that travels with a cubin, from ptxas through objects, caches and nvlink into the
//! program.
//!
//! It follows the ELF file's last byte: a magic word, a length, and JSON. Tools that read the ELF
//! file ignore it.

use crate::{Result, cubin};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const MAGIC: &[u8; 8] = b"PTX-SIM1";

pub(crate) const PREFIX_SIZE: usize = MAGIC.len() + size_of::<u64>();

#[derive(Serialize, Deserialize)]
pub struct Module {
    pub ptx: String,
    /// The names in `ptx` that the cubin now spells in another way.
    pub renamed: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Attachment {
    modules: Vec<Module>,
    /// The cubin's symbols when this was attached. A symbol keeps its place in the table when kfarm
    /// renames it.
    symbols: Vec<String>,
}

pub fn attach(cubin: &mut Vec<u8>, modules: Vec<Module>) -> Result<()> {
    if cubin::length(cubin)? != cubin.len() {
        return Err("the cubin does not end with its tables of headers".into());
    }
    let symbols = cubin::symbols(cubin)?
        .into_iter()
        .map(|symbol| symbol.name)
        .collect();
    let json = serde_json::to_vec(&Attachment { modules, symbols })?;
    cubin.extend(MAGIC);
    cubin.extend((json.len() as u64).to_le_bytes());
    cubin.extend(json);
    Ok(())
}

/// The length of an attachment, from its first `PREFIX_SIZE` bytes. `None` if they start no
/// attachment.
pub(crate) fn length(start: &[u8]) -> Option<usize> {
    let json_length = u64::from_le_bytes(*start.strip_prefix(MAGIC)?.first_chunk()?);
    PREFIX_SIZE.checked_add(json_length as usize)
}

/// A cubin that was built without the wrappers has none.
pub fn modules(cubin: &[u8]) -> Result<Vec<Module>> {
    let rest = cubin.get(cubin::length(cubin)?..).unwrap_or_default();
    let Some(length) = length(rest) else {
        return Ok(Vec::new());
    };
    let json = rest
        .get(PREFIX_SIZE..length)
        .ok_or("the PTX in the cubin is cut short")?;
    let Attachment {
        mut modules,
        symbols,
    } = serde_json::from_slice(json)?;
    for (old_name, symbol) in symbols.into_iter().zip(cubin::symbols(cubin)?) {
        if old_name != symbol.name {
            for module in &mut modules {
                module.renamed.insert(old_name.clone(), symbol.name.clone());
            }
        }
    }
    Ok(modules)
}
