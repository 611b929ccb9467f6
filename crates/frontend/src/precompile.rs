//! Precompiles a header for each pass, and checks that this changes no program.

use crate::device::action_for_table;
use crate::passes::{Frontends, RawPass, TO_IR, module_text};
use crate::precompiled::{self, PrecompiledHeader};
use crate::source::Source;
use bstr::ByteSlice;
use futures::future::try_join_all;
use kfarm_inputs::{InputSnapshot, Written};
use kfarm_proto::{Digest, Failure, Pass, PrecompiledRecord};
use std::ffi::OsString;
use std::path::Path;

/// Has one of each thing that a pragma in the header could bear on.
const PROBE: &str = "
int kfarm_probe_data = 1, kfarm_probe_zero;
extern const int kfarm_probe_constant;
const int kfarm_probe_constant = 2;
struct kfarm_probe_layout { char small; double large; };
int kfarm_probe_linked;
#pragma omp declare target link(kfarm_probe_linked)
double kfarm_probe(struct kfarm_probe_layout *kfarm_from, double kfarm_x) {
#pragma omp target map(kfarm_x)
  kfarm_x = kfarm_x * kfarm_x + kfarm_probe_linked;
#pragma omp atomic
  kfarm_probe_data += 1;
  return kfarm_from->large * kfarm_x + kfarm_x;
}
";

/// The passes that precompiled a header.
pub struct Precompiling {
    pub passes: Vec<Pass>,
    /// The header for each pass. This is empty if it has an error.
    headers: Vec<Vec<u8>>,
}

/// The files of a precompiled header.
pub struct PrecompiledFiles {
    pub record: Vec<u8>,
    pub of_passes: Vec<Written>,
    /// Why sources must include the header's text after all.
    pub flaw: Option<String>,
}

impl Precompiling {
    pub async fn run(frontends: &Frontends<'_>) -> Result<Self, Failure> {
        let action = ["-emit-pch", "-fno-pch-timestamp"].map(OsString::from);
        let numbers = 0..frontends.source.passes.len();
        let ended = try_join_all(numbers.map(|number| frontends.run_pass(number, &action))).await?;
        let (passes, headers): (_, Vec<_>) = ended
            .into_iter()
            .map(|RawPass { pass, output }| (pass, output))
            .unzip();
        Ok(Self {
            passes,
            headers: headers
                .into_iter()
                .collect::<Option<_>>()
                .unwrap_or_default(),
        })
    }

    pub fn has_error(&self) -> bool {
        self.headers.is_empty()
    }

    /// `snapshot` is what the passes read, and `path` is where the record will be.
    pub async fn into_files(
        self,
        frontends: &Frontends<'_>,
        snapshot: &InputSnapshot,
        conditions: Digest,
        path: &Path,
    ) -> Result<PrecompiledFiles, Failure> {
        let mut flaw = snapshot
            .why_unrepeatable()
            .map(|reason| reason.message)
            .or_else(|| flaw_in_text(snapshot));
        if flaw.is_none() && !gives_the_same_program(frontends, snapshot).await? {
            flaw = Some(
                "that would change the program, as by a pragma that is still in force at its end"
                    .to_owned(),
            );
        }
        let mut record = PrecompiledRecord {
            conditions: Some(conditions),
            facts: None,
        };
        let mut of_passes = Vec::new();
        if flaw.is_none() {
            record.facts = Some(snapshot.as_message().clone());
            of_passes.extend(
                self.headers
                    .into_iter()
                    .enumerate()
                    .map(|(pass, contents)| Written {
                        path: precompiled::file_of_pass(path, pass),
                        contents,
                        is_executable: false,
                        follows_link: false,
                    }),
            );
        }
        Ok(PrecompiledFiles {
            record: precompiled::encode(&record),
            of_passes,
            flaw,
        })
    }
}

/// Finds what a precompiled header loses, and no probe would show.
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

/// Compiles the probe after the header's text, and after the precompiled header.
async fn gives_the_same_program(
    frontends: &Frontends<'_>,
    snapshot: &InputSnapshot,
) -> Result<bool, Failure> {
    let mut source = frontends.source.clone();
    source.path = frontends.scratch.join("probe");
    fs_err::write(&source.path, PROBE).map_err(Failure::temporary_folder)?;
    for flags in &mut source.passes {
        // Debug info lists only the declarations that were read, which is all right.
        flags.retain(|flag| !flag.as_encoded_bytes().starts_with(b"-debug-info-kind="));
        flags.push("-w".into());
    }
    let mut precompiled = source.clone();
    precompiled.precompiled = Some(PrecompiledHeader {
        files: (0..source.passes.len())
            .map(|pass| frontends.file(pass, "out"))
            .collect(),
        snapshot: snapshot.clone(),
    });

    let (of_text, of_precompiled) = futures::try_join!(
        modules(frontends, source, "text"),
        modules(frontends, precompiled, "precompiled")
    )?;
    let (Some(of_text), Some(of_precompiled)) = (of_text, of_precompiled) else {
        return Ok(false);
    };
    let mut pairs = of_text.iter().zip(&of_precompiled);
    Ok(pairs.all(|(first, second)| kfarm_ir::is_same_program(first, second) == Ok(true)))
}

/// Each pass's module, or `None` if one has an error.
async fn modules(
    like: &Frontends<'_>,
    source: Source,
    folder: &str,
) -> Result<Option<Vec<String>>, Failure> {
    let scratch = like.scratch.join(folder);
    fs_err::create_dir(&scratch).map_err(Failure::temporary_folder)?;
    let frontends = Frontends {
        source,
        scratch: &scratch,
        ..*like
    };

    let mut modules = Vec::new();
    let mut action = Vec::from(TO_IR.map(OsString::from));
    for number in 0..frontends.source.passes.len() {
        let Some(output) = frontends.run_pass(number, &action).await?.output else {
            return Ok(None);
        };
        modules.push(module_text(output)?);
        if number == 0 {
            action = action_for_table(&frontends, kfarm_ir::offload_table(&modules[0]).as_deref())
                .await?;
        }
    }
    Ok(Some(modules))
}
