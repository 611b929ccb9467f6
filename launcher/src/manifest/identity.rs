//! Lists all that decides a unit's outputs, except the files that its frontends read.

use crate::error::CompileError;
use crate::executor::Executor;
use kfarm_compiler::{Device, Precompiled, Unit};
use kfarm_inputs::file_digest;
use kfarm_proto::{Digest, Identity, Ingredient, VERSIONS};
use kfarm_target::Role;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// These flags change only the depfile, or the names of files that kfarm does not let clang write.
const NO_EFFECT: [&str; 2] = ["-sys-header-deps", "-dumpdir"];

pub(crate) struct Ingredients(Vec<Ingredient>);

impl Ingredients {
    pub fn new() -> Self {
        let mut list = Self(Vec::new());
        let release = format!(
            "{} ({}.{})",
            env!("CARGO_PKG_VERSION"),
            VERSIONS.of_objects(),
            VERSIONS.action
        );
        list.add("release of kfarm", release);
        list
    }

    pub fn into_identity(self) -> Identity {
        Identity {
            ingredients: self.0,
        }
    }

    /// Adds each word of a command as it is.
    pub fn add_words(&mut self, words: &[OsString]) {
        for word in words {
            self.add("flag", word);
        }
    }

    pub fn add(&mut self, kind: &str, text: impl AsRef<OsStr>) {
        self.0.push(Ingredient {
            kind: kind.to_owned(),
            text: text.as_ref().as_bytes().to_vec().into(),
        });
    }

    /// Two folders of one program may hold equal sources, whose objects must get different names for what
    /// is private to each.
    pub fn add_place(&mut self, base: &Path, source: &Path) {
        let source = source.canonicalize().unwrap_or_else(|_| source.to_owned());
        self.add(
            "place of the source",
            source.strip_prefix(base).unwrap_or(&source),
        );
    }

    /// Each flag is one ingredient with its value, so that `kfarm explain` can name a change.
    fn add_flags<W: AsRef<OsStr>>(&mut self, stage: &str, words: &[W]) {
        self.add("stage", stage);
        for flag in words.chunk_by(|_, next| !next.as_ref().as_bytes().starts_with(b"-")) {
            if !NO_EFFECT.iter().any(|name| flag[0].as_ref() == *name) {
                let words: Vec<&[u8]> = flag.iter().map(|word| word.as_ref().as_bytes()).collect();
                self.add("flag", OsStr::from_bytes(&words.join(&0)));
            }
        }
    }

    fn add_tool(&mut self, role: &Role, digest: &Digest) {
        let name = if *role == Role::RUNTIME {
            "the device runtime"
        } else {
            role.name()
        };
        self.add("tool", format!("{name}\0{digest}"));
    }
}

pub(crate) async fn identify(
    executor: &Executor<'_>,
    unit: &Unit,
) -> Result<Identity, CompileError> {
    let mut list = Ingredients::new();
    list.add("source", &unit.source);
    list.add("language", unit.language.name());
    if unit.precompiled == Some(Precompiled::Makes) {
        list.add("precompiled header", unit.outputs.object());
    }
    match &unit.base {
        None => {
            let folder = std::env::current_dir()
                .map_err(CompileError::environment("find the working folder"))?;
            list.add("working folder", folder);
        }
        Some(base) if !unit.devices.is_empty() => list.add_place(base, &unit.source),
        Some(_) => {}
    }
    for (role, program) in unit.host_tools() {
        list.add_tool(&role, &executor.tool_digest(&program).await?);
    }
    list.add_flags("host", &unit.frontend_flags);
    list.add_flags("host backend", &unit.backend_flags);
    for device in &unit.devices {
        add_device(&mut list, executor, device).await?;
    }
    Ok(list.into_identity())
}

async fn add_device(
    list: &mut Ingredients,
    executor: &Executor<'_>,
    device: &Device,
) -> Result<(), CompileError> {
    let session = executor.session;
    list.add(
        "setting",
        format!("KFARM_SPLIT={}", u8::from(session.settings.split)),
    );
    list.add(
        "setting",
        format!("KFARM_REPAIR={}", session.settings.repair_rules()),
    );
    list.add("target", format!("{:?}", device.properties));
    list.add_flags("device", &device.frontend_flags);
    if let Some(assembler) = &device.assembler {
        list.add_flags(assembler.role.name(), &assembler.flags);
        list.add_tool(
            &assembler.role,
            &executor.tool_digest(&assembler.program).await?,
        );
    }
    let libraries = device
        .libraries()
        .into_iter()
        .map(|(role, path)| (role, path.to_owned()));
    for (role, path) in libraries.chain(device.partial_linker()) {
        let digest = file_digest(session.cache.as_ref(), &path).await;
        let digest = digest.map_err(CompileError::environment(format!(
            "read {}",
            path.display()
        )))?;
        list.add_tool(&role, &digest);
    }
    Ok(())
}
