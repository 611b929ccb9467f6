//! Gives the parts of a compile their places, as clang would.

use crate::error::CompileError;
use crate::outputs;
use crate::session::Session;
use crate::step::{DEPFILE, Key, Made, OBJECT, SPLIT_DEBUG};
use kfarm_compiler::{CommandLine, Outputs, Spellings, Unit};
use kfarm_process::Spool;
use kfarm_telemetry::OrLog;
use serde::{Deserialize, Serialize};
use std::io;
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub(crate) struct Destination {
    pub source: PathBuf,
    pub outputs: Outputs,
    /// The compiler got relative paths, which the depfile must not show.
    is_relocated: bool,
    has_devices: bool,
    installation: Option<PathBuf>,
}

impl Destination {
    pub fn of(unit: &Unit) -> Self {
        Self {
            source: unit.source.clone(),
            outputs: unit.outputs.clone(),
            is_relocated: unit.base.is_some(),
            has_devices: !unit.devices.is_empty(),
            installation: unit.traits().installation.map(Path::to_owned),
        }
    }

    pub fn key(&self, identity: Vec<u8>) -> Key {
        Key {
            installation: self.installation.clone(),
            ..Key::of_compile(
                identity,
                std::slice::from_ref(&self.source),
                Some(&self.outputs.object),
            )
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let Outputs {
            object,
            split_debug,
            depfile,
        } = &self.outputs;
        let depfile = depfile.iter().map(|request| &request.path);
        [object].into_iter().chain(split_debug).chain(depfile)
    }

    /// After an error in the source, clang writes the depfile if it can, and else removes it.
    fn write_depfile(
        &self,
        session: &Session<'_>,
        command: &CommandLine,
        made: &Made,
    ) -> io::Result<()> {
        let (Some(request), Some(list)) = (&self.outputs.depfile, made.parts.get(DEPFILE)) else {
            return Ok(());
        };
        if list.is_empty() {
            outputs::remove(&request.path);
            return Ok(());
        }
        let mut depfile = request.text(&self.source, &list.to_vec()?);
        if let Some(base) = session.base.as_ref().filter(|_| self.is_relocated) {
            depfile = Spellings::of(command, base).restore(&depfile);
        }
        outputs::write_through_link(&request.path, &Spool::of(depfile))
    }

    /// The object is last, since a build tool that finds it trusts the other files.
    pub fn write(
        &self,
        session: &Session<'_>,
        command: &CommandLine,
        made: &Made,
    ) -> Result<(), CompileError> {
        let cannot_write =
            |path: &Path| CompileError::environment(format!("write {}", path.display()));
        let Outputs {
            object,
            split_debug,
            depfile,
        } = &self.outputs;
        if !session.settings.writes_outputs() {
            return Ok(());
        }
        if made.status != 0 {
            // With offload code, the driver never gets to the job that would replace the old object.
            if !self.has_devices {
                outputs::remove(object);
            }
            self.write_depfile(session, command, made)
                .or_log("cannot write the depfile");
            return Ok(());
        }
        made.write_files(session)
            .map_err(CompileError::environment("write a report"))?;
        if let Some(request) = depfile {
            self.write_depfile(session, command, made)
                .map_err(cannot_write(&request.path))?;
        }
        for (name, path) in [(SPLIT_DEBUG, split_debug.as_ref()), (OBJECT, Some(object))] {
            if let Some((part, path)) = made.parts.get(name).zip(path) {
                outputs::write(path, part).map_err(cannot_write(path))?;
            }
        }
        Ok(())
    }
}
