//! The host frontend. Its module decides the names of the unit's kernels.

use crate::file_ids;
use crate::passes::{Frontends, RawPass, TO_IR, module_text};
use kfarm_ir::{Aliases, HostModule, Naming};
use kfarm_proto::{Failure, FrontendsResult, Pass};
use kfarm_target::BundleModel;

/// A host pass that succeeded.
pub struct HostPass {
    /// All of the frontends' result that is known before the device passes have run.
    pub result: FrontendsResult,
    /// The offload table, which tells a device frontend what to emit. It is absent if the host has
    /// no kernel and no device variable.
    pub table: Option<String>,
    pub(crate) naming: Naming,
}

/// Why a source gave no module.
pub enum NoModule {
    /// This pass found an error in it.
    Rejected(Pass),
    Failed(Failure),
}

impl From<Failure> for NoModule {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub async fn run_host(frontends: &Frontends<'_>) -> Result<HostPass, NoModule> {
    let source = &frontends.source;
    let mut action = Vec::from(TO_IR.map(Into::into));
    let is_relocatable = source.passes[0]
        .iter()
        .any(|flag| flag == BundleModel::RELOCATABLE);
    if source.language.bundle_model().is_some() && !is_relocatable {
        let stub = frontends.file(0, "stub");
        fs_err::write(&stub, kfarm_image::STUB_PACKAGE).map_err(Failure::from)?;
        action.extend([BundleModel::FLAG.into(), stub.into()]);
    }
    let RawPass { mut pass, output } = frontends.run_to_module(0, &action, |_| true).await?;
    let Some(output) = output else {
        return Err(NoModule::Rejected(pass));
    };
    let text = module_text(output)?;
    let module = HostModule::parse(&text).map_err(Failure::invalid)?;

    let (naming, files) = file_ids::naming(&module, source, &frontends.included(0)?);
    let mut entries = Vec::new();
    let mut entry_files = Vec::new();
    for entry in module.entries() {
        let file = Naming::inode_of(entry).and_then(|inode| files.get(&inode));
        entries.push(naming.apply(entry));
        entry_files.push(file.cloned().unwrap_or_default());
    }

    let mut named = if source.has_profile() {
        naming.apply_to_entries(module.text())
    } else {
        naming.apply(module.text())
    };
    if source.aliases {
        named = Aliases::of(&entries).hide(named);
    }
    pass.output = Some(frontends.store.put_blob(named.into()).await?);

    let result = FrontendsResult {
        passes: vec![pass],
        unit: naming.unit().0,
        entries,
        entry_files,
        ..FrontendsResult::default()
    };
    Ok(HostPass {
        result,
        table: kfarm_ir::offload_table(&text),
        naming,
    })
}
