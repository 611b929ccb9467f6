//! What must be known to run the programs of a compiler without its driver, on another machine.

use crate::flags::{Argument, Meaning, Reader, starts_with_any};
use crate::recipe::UnknownFlag;
use crate::response_files;
use crate::{families, fortran};
use bstr::ByteSlice;
use kfarm_process::Invocation;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The first bytes of GCC's precompiled header. That is an image of the compiler's memory, with addresses of its code.
pub const GCC_PCH_MAGIC: &[u8; 4] = b"gpch";

/// The start of the name of a temporary file that one part writes only for the next.
pub const IN_BETWEEN: &str = "kfarm-between-";

/// A part and the one program that it may start, which lies beside it.
pub const BUNDLER: &str = "clang-offload-bundler";
pub const BUNDLERS_HELPER: &str = "llvm-objcopy";

/// The shortest Fortran program.
pub const TRIAL_TEXT: &str = "      end\n";

const AS_PROCESS: &str = "-fno-integrated-cc1";

/// These words of GCC's decide where it looks for the system's headers.
const OF_THE_SYSTEMS_FOLDERS: &str = "-imultiarch -imultilib -iprefix -isysroot";

/// A flag that makes a compiler run code from a file. Agents refuse such code whatever the flags, so this only spares
/// them the try.
pub fn flag_that_loads_code(command: &Invocation) -> Option<UnknownFlag> {
    let flags = Reader::Driver.read(&response_files::expand(&command.args));
    let flag = flags.iter().find(|flag| flag.implies(Meaning::LoadsCode))?;
    Some(UnknownFlag(
        flag.words.join(" ".as_ref()).display().to_string(),
    ))
}

/// Clang starts a process for each pass if it has several.
fn has_several_passes(flags: &[Argument]) -> bool {
    let is_for_a_gpu = |text: Option<&OsStr>| {
        text.is_some_and(|text| ["cu", "cuda", "hip"].iter().any(|known| text == *known))
    };
    let language = flags.iter().rfind(|flag| flag.is(Meaning::Language));
    let source = flags.iter().find(|flag| flag.is(Meaning::Source));
    is_for_a_gpu(
        language
            .map(|flag| flag.value().as_os_str())
            .or_else(|| source?.value().extension()),
    ) && !flags
        .iter()
        .any(|flag| flag.words[0].as_encoded_bytes().ends_with(b"-only"))
}

/// Whether a part's word would be another if `for_listing` had added no flag. A unit's id is a hash of all flags.
pub fn shows_listing(listed: &Invocation, word: &[u8]) -> bool {
    listed.args.first().is_some_and(|first| first == AS_PROCESS)
        && (word.starts_with(b"-cuid=") || word.contains_str(AS_PROCESS))
}

/// The command for a driver whose programs are to be listed: each is a process, and writes a file. Fails if the driver
/// would do more than start them.
pub fn for_listing(driver: &Invocation, real: &Path) -> Result<Invocation, UnknownFlag> {
    let flags = Reader::Driver.read(&response_files::expand(&driver.args));
    if let Some(flag) = flags
        .iter()
        .find(|flag| flag.is(Meaning::ForTheDriver) || flag.is(Meaning::Database))
    {
        return Err(UnknownFlag(flag.words[0].display().to_string()));
    }
    let mut args = driver.args.clone();
    if families::of(real).has_gccs_driver {
        args = Reader::Driver
            .read(&args)
            .into_iter()
            .filter(|flag| flag.words != ["-pipe"])
            .flat_map(|flag| flag.words)
            .collect();
    } else if starts_with_any(families::plain_name(real), "clang") && !has_several_passes(&flags) {
        args.insert(0, AS_PROCESS.into());
    }
    Ok(Invocation {
        program: driver.program.clone(),
        args,
    })
}

/// The words for a run in which a program shows what it looks at whatever the source. `source` holds `TRIAL_TEXT`.
pub fn trial_words(program: &Path, words: &[OsString], source: &str) -> Vec<OsString> {
    let own = match families::plain_name(program) {
        "cc1" | "cc1plus" => "-quiet -E /dev/null -o /dev/null",
        "f951" => "-quiet -cpp=/dev/null -E -ffree-form /dev/null -o /dev/null",
        "flang" | "flang-new" => "-fc1 -fsyntax-only -x f95 SOURCE",
        _ => "--version",
    };
    let mut trial = Vec::from_iter(
        own.split(' ')
            .map(|word| OsString::from(word.replace("SOURCE", source))),
    );
    if families::of(program).has_gccs_driver && trial.len() > 1 {
        let pairs = words.windows(2).filter(|pair| {
            pair[0]
                .to_str()
                .is_some_and(|flag| families::is_among(OF_THE_SYSTEMS_FOLDERS, flag))
        });
        trial.extend(pairs.flatten().cloned());
    }
    trial
}

pub fn compiles_fortran(program: &Path) -> bool {
    let name = families::plain_name(program);
    families::is_among(fortran::GFORTRAN.parts, name)
        || families::is_among(fortran::FLANG.drivers, name)
}

/// The paths that a word may be or hold.
pub fn paths_in(word: &OsStr) -> Vec<PathBuf> {
    let bytes = word.as_encoded_bytes();
    let joined = [
        bytes.strip_prefix(b"@"),
        bytes.strip_prefix(b"-I"),
        bytes.strip_prefix(b"-J"),
        bytes.split_once_str("=").map(|(_, value)| value),
    ];
    let whole = Some(bytes).filter(|word| !word.starts_with(b"-"));
    joined
        .into_iter()
        .chain([whole])
        .flatten()
        .filter(|path| !path.is_empty())
        .filter_map(|path| Some(path.to_path().ok()?.to_owned()))
        .collect()
}

/// Whether the next word is a header that is looked for as an included one is.
pub fn names_a_header(word: &OsStr) -> bool {
    Reader::Cc1.read_word(word).is(Meaning::Forced)
}
