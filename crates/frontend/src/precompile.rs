//! Precompiles a list of includes for each pass, and looks for whatever the files would lose or change.

use crate::passes::{Frontends, RawPass, TO_IR};
use crate::pragmas;

use bstr::ByteSlice;
use futures::future::try_join_all;
use kfarm_inputs::InputSnapshot;
use kfarm_proto::{Failure, Pass};
use std::collections::HashMap;
use std::ffi::OsString;

/// Stands between two copies of the includes.
const AGAIN: &str = "\n__kfarm_includes_again\n";

/// The passes that precompiled the includes.
pub struct Precompiled {
    pub passes: Vec<Pass>,
    /// The file of each pass. There is none if one has an error.
    pub files: Vec<Vec<u8>>,
    /// What `-dependency-dot` wrote for the host.
    pub graph: Vec<u8>,
    /// Why sources must read the text after all.
    pub flaw: Option<String>,
}

async fn run_all(
    frontends: &Frontends<'_>,
    action: &[&str],
    includes: &[OsString],
) -> Result<Vec<RawPass>, Failure> {
    let action = Vec::from_iter(
        action
            .iter()
            .map(OsString::from)
            .chain(includes.iter().cloned()),
    );
    let numbers = 0..frontends.source.passes.len();
    try_join_all(numbers.map(|number| frontends.run_pass(number, &action))).await
}

/// Each macro's last `#define` or `#undef` in preprocessed text.
fn macros(text: &[u8]) -> HashMap<&[u8], &[u8]> {
    let mut macros = HashMap::new();
    for line in text.lines() {
        if let Some(rest) = line
            .strip_prefix(b"#define ")
            .or(line.strip_prefix(b"#undef "))
        {
            macros.insert(
                &rest[..rest.find_byteset(b" (").unwrap_or(rest.len())],
                line,
            );
        }
    }
    macros.retain(|_, line| line.starts_with(b"#define "));
    macros
}

/// A source still has its includes, which so must do nothing the second time.
fn flaw_in_preprocessed(text: &[u8]) -> Option<String> {
    let Some((once, again)) = text.split_once_str(AGAIN) else {
        return Some("it cannot be included twice".to_owned());
    };
    let has_code = again
        .lines()
        .any(|line| !matches!(line.trim_ascii_start().first(), None | Some(b'#')));
    if has_code || macros(once) != macros(text) {
        return Some("one of its includes has no guard".to_owned());
    }
    pragmas::first_lasting(text)
        .map(|pragma| format!("`#pragma {pragma}` may still be in force at its end"))
}

/// Clang sorts some of a precompiled header's definitions by name, and would then run their initialisers in that order.
async fn keeps_order(
    frontends: &Frontends<'_>,
    includes: &[OsString],
    of_host: &[u8],
) -> Result<bool, Failure> {
    let file = frontends.file(0, "pch");
    fs_err::write(&file, of_host)?;
    let mut names = Vec::new();
    for input in [includes, &["-include-pch".into(), file.into()]] {
        let action = [&TO_IR.map(OsString::from), input].concat();
        let module = frontends.run_pass(0, &action).await?.output;
        names.push(module.map(|module| {
            Vec::from_iter(kfarm_ir::global_names(&module.to_str_lossy()).map(str::to_owned))
        }));
    }
    Ok(names[0].is_some() && names[0] == names[1])
}

/// `frontends` have a source's flags, and `names` are those of a `Prefix`.
pub async fn precompile(
    frontends: &mut Frontends<'_>,
    names: &[String],
) -> Result<Precompiled, Failure> {
    frontends.source.path = kfarm_compiler::depfile::NO_SOURCE.into();
    let once = Vec::from_iter(
        names
            .iter()
            .flat_map(|name| ["-include", name])
            .map(OsString::from),
    );
    let mark = frontends.scratch.join("again.h");
    fs_err::write(&mark, AGAIN)?;
    let twice = [&once[..], &["-include".into(), mark.into()], &once].concat();
    let ended = run_all(frontends, &["-emit-pch", "-fno-pch-timestamp"], &once).await?;
    let (passes, files): (_, Vec<_>) = ended
        .into_iter()
        .map(|RawPass { pass, output }| (pass, output))
        .unzip();
    let mut precompiled = Precompiled {
        passes,
        files: Vec::new(),
        graph: Vec::new(),
        flaw: Some("it has an error".to_owned()),
    };
    let Some(files) = files.into_iter().collect::<Option<Vec<_>>>() else {
        return Ok(precompiled);
    };
    precompiled.graph = frontends.graph(0)?;
    let texts = run_all(frontends, &["-E", "-dD"], &twice).await?;
    precompiled.flaw = texts
        .iter()
        .find_map(|text| flaw_in_preprocessed(text.output.as_deref().unwrap_or_default()));
    if precompiled.flaw.is_none() && !keeps_order(frontends, &once, &files[0]).await? {
        precompiled.flaw = Some("its definitions would come in another order".to_owned());
    }
    precompiled.files = files;
    Ok(precompiled)
}

/// Finds what a precompiled header loses, and its preprocessed text does not show.
pub fn flaw_in_files(snapshot: &InputSnapshot) -> Option<String> {
    if let Some(reason) = snapshot.why_unrepeatable() {
        return Some(reason.message);
    }
    snapshot.files().find_map(|path| {
        let text = kfarm_inputs::text_of(path)?;
        let [pushes, pops] =
            ["push_macro", "pop_macro"].map(|pragma| text.find_iter(pragma).count());
        if pushes > pops {
            return Some(format!("{} leaves a macro pushed", path.display()));
        }
        let lost = ["__BASE_FILE__", "__INCLUDE_LEVEL__", "redefine_extname"]
            .into_iter()
            .find(|word| text.contains_str(word))?;
        Some(format!("{} uses {lost}", path.display()))
    })
}
