//! Precompiles a header for each pass, and decides whether sources may use the files.

use crate::passes::{Frontends, RawPass};
use crate::{pragmas, precompiled};
use bstr::ByteSlice;
use futures::future::try_join_all;
use kfarm_inputs::{InputSnapshot, Written};
use kfarm_process::Spool;
use kfarm_proto::{Digest, Failure, Pass, PrecompiledRecord};
use std::ffi::OsString;
use std::path::Path;

/// The passes that precompiled a header.
pub struct Precompiling {
    pub passes: Vec<Pass>,
    /// The header for each pass. This is empty if it has an error.
    headers: Vec<Vec<u8>>,
    /// A pragma whose effect those would lose.
    pragma: Option<String>,
}

/// The files of a precompiled header.
pub struct PrecompiledFiles {
    pub of_host: Vec<u8>,
    pub of_devices: Vec<Written>,
    /// Why sources must include the header's text after all.
    pub flaw: Option<String>,
}

impl Precompiling {
    pub async fn run(frontends: &Frontends<'_>) -> Result<Self, Failure> {
        let action = ["-emit-pch", "-fno-pch-timestamp"].map(OsString::from);
        let run = async |action: &[OsString]| {
            let numbers = 0..frontends.source.passes.len();
            try_join_all(numbers.map(|number| frontends.run_pass(number, action))).await
        };
        let texts = run(&["-E".into()]).await?;
        let ended = run(&action).await?;
        let (passes, headers): (_, Vec<_>) = ended
            .into_iter()
            .map(|RawPass { pass, output }| (pass, output))
            .unzip();
        Ok(Self {
            passes,
            pragma: texts
                .iter()
                .find_map(|text| pragmas::first_lasting(text.output.as_ref()?)),
            headers: headers
                .into_iter()
                .collect::<Option<_>>()
                .unwrap_or_default(),
        })
    }

    pub fn has_error(&self) -> bool {
        self.headers.is_empty()
    }

    /// `snapshot` is what the passes read, and `path` is where the host's file will be.
    pub fn into_files(
        self,
        snapshot: &InputSnapshot,
        conditions: Digest,
        path: &Path,
    ) -> PrecompiledFiles {
        let lasting = self
            .pragma
            .map(|pragma| format!("`#pragma {pragma}` may still be in force at its end"));
        let flaw = snapshot
            .why_unrepeatable()
            .map(|reason| reason.message)
            .or_else(|| flaw_in_text(snapshot))
            .or(lasting);
        let mut record = PrecompiledRecord {
            conditions: Some(conditions),
            ..PrecompiledRecord::default()
        };
        let mut headers = self.headers.into_iter();
        let of_host = headers.next().unwrap_or_default();
        let mut of_devices = Vec::new();
        if flaw.is_none() {
            record.facts = Some(snapshot.as_message().clone());
            for (pass, contents) in (1..).zip(headers) {
                record.device_files.push(Digest::of(&contents));
                of_devices.push(Written::new(
                    precompiled::file_of_pass(path, pass),
                    Spool::of(contents),
                ));
            }
        }
        PrecompiledFiles {
            of_host: precompiled::encode(of_host, &record),
            of_devices,
            flaw,
        }
    }
}

/// Finds what a precompiled header loses, and its preprocessed text does not show.
fn flaw_in_text(snapshot: &InputSnapshot) -> Option<String> {
    snapshot.files().find_map(|path| {
        let text = kfarm_inputs::text_of(path)?;
        let [pushes, pops] =
            ["push_macro", "pop_macro"].map(|pragma| text.find_iter(pragma).count());
        if pushes > pops {
            return Some(format!("{} leaves a macro pushed", path.display()));
        }
        let lost = ["__BASE_FILE__", "redefine_extname"]
            .into_iter()
            .find(|word| text.contains_str(word))?;
        Some(format!("{} uses {lost}", path.display()))
    })
}
