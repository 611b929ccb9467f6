//! Takes apart a command that compiles Fortran sources and links them, as many makefiles have it.

use super::words::CommandLine;
use crate::flags::{Argument, Meaning, starts_with_any};
use crate::{fortran, program};
use kfarm_process::Invocation;
use std::path::{Path, PathBuf};

/// Flags that mean the same for a compile alone.
const FOR_BOTH: &str =
    "-O -g -W -w -m -f -std= -D -U -I -J -cpp -nocpp -pthread -pedantic -pipe --param=";

/// Among those, the ones whose files or sections are named after the program.
const NAMED_BY_PROGRAM: &str =
    "-gsplit-dwarf -fdump -fopt-info -fsave -fcallgraph -fcompare-debug -flto -Wa, -Wp,";

const FOR_THE_LINK: &str = "-l -L -Wl, -static -shared -rdynamic -pie -no-pie -fuse-ld=";

fn is_linked(word: &Path) -> bool {
    let name = word.to_string_lossy();
    !name.starts_with('-')
        && ([".o", ".a", ".so"].iter().any(|end| name.ends_with(end)) || name.contains(".so."))
}

fn is_for_both(flag: &Argument) -> bool {
    starts_with_any(&flag.words[0], FOR_BOTH)
        && !starts_with_any(&flag.words[0], NAMED_BY_PROGRAM)
        && !flag.is(Meaning::BySpelling)
        && !flag.is(Meaning::Report)
}

impl CommandLine {
    /// The compile of each source, which lacks only `-o`, in the order in which they must run. Returns `None` unless
    /// each word is known.
    pub fn compiles_before_link(&self) -> Option<Vec<Invocation>> {
        let sources = self.sources();
        let family =
            program::real_path(&self.stock.program).and_then(|real| program::family_by_name(&real));
        // flang would warn of each flag that its link does not use.
        let is_fortran = family.is_some_and(|family| family.drivers == fortran::GFORTRAN.drivers);
        if !is_fortran
            || !self.compiles_and_links()
            || self.has_offload_flag()
            || !sources.iter().all(|source| fortran::is_source(source))
        {
            return None;
        }
        let mut flags = Vec::new();
        let mut arguments = self.arguments.iter();
        while let Some(argument) = arguments.next() {
            let word = &argument.words[0];
            if word == "-L" || word == "-l" {
                arguments
                    .next()
                    .filter(|value| !value.is(Meaning::Source))?;
            } else if starts_with_any(word, FOR_THE_LINK)
                || word == "-Xlinker"
                || is_linked(word.as_ref())
            {
                continue;
            } else if is_for_both(argument) {
                flags.extend(argument.words.iter().cloned());
            } else if !argument.is(Meaning::Source) && !argument.is(Meaning::Object) {
                return None;
            }
        }
        let compile = |source: PathBuf| Invocation {
            program: self.stock.program.clone(),
            args: [flags.clone(), vec!["-c".into(), source.into()]].concat(),
        };
        Some(sources.into_iter().map(compile).collect())
    }

    /// The command with an object in the place of each source.
    pub fn link_of(&self, objects: &[PathBuf]) -> Invocation {
        let mut objects = objects.iter();
        let mut args = Vec::new();
        for argument in &self.arguments {
            match argument.is(Meaning::Source) {
                true => args.extend(objects.next().map(Into::into)),
                false => args.extend(argument.words.iter().cloned()),
            }
        }
        Invocation {
            program: self.stock.program.clone(),
            args,
        }
    }
}
