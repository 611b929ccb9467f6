//! Finds the parts of some commands, with the very words and variables that their drivers give them.
//!
//! `-###` would not do: GCC's leaves out a variable by which its parts find the system's headers.

use super::work::{Work, printed_by};
use crate::error::WorkError;
use crate::session::Session;
use bstr::ByteSlice;
use kfarm_compiler::parts::{IN_BETWEEN, flag_that_loads_code, for_listing, shows_listing};
use kfarm_compiler::{families, response_files};
use kfarm_inputs::{InputSnapshot, SCRATCH_STAND_IN, Uncached, bytes_of, machine, path_of};
use kfarm_process::{Limits, NESTED, Runner, Spool, Streams};
use kfarm_proto::Part;
use kfarm_watch::Started;
use prost::bytes::Bytes;
use std::ffi::OsString;

/// These say where this machine has its programs, or how the build runs. An agent has its own.
const OF_THIS_MACHINE: &str = "PATH LD_* TMPDIR GLIBC_TUNABLES MAKEFLAGS KFARM_*";

pub(super) struct Listed {
    /// Each lacks its `tool`.
    pub parts: Vec<Part>,
    /// What the drivers saw.
    pub snapshot: InputSnapshot,
    /// What each driver printed, by the name of that part.
    pub warnings: Vec<(String, Spool)>,
}

pub(super) fn stays(code: &str, message: impl std::fmt::Display) -> WorkError<Uncached> {
    WorkError::Own(Uncached::new(code, message))
}

fn unknown(what: impl std::fmt::Display) -> WorkError<Uncached> {
    stays("unsupported-step", what)
}

/// Gives paths in the drivers' temporary folder the names that an agent has for them.
struct Renaming<'a> {
    scratch: &'a [u8],
    /// The words that the drivers were given. Any other file has a random name.
    given: Vec<&'a OsString>,
    random: Vec<Vec<u8>>,
}

impl Renaming<'_> {
    fn word(&mut self, word: &[u8]) -> Bytes {
        let mut pieces = word.split_str(self.scratch);
        let mut renamed = pieces.next().unwrap_or_default().to_vec();
        for piece in pieces {
            let (path, rest) = piece.split_at(piece.find_byteset(",'").unwrap_or(piece.len()));
            let named = [SCRATCH_STAND_IN.as_bytes(), path].concat();
            // The names of other outputs are made from the start of a given one.
            let stem = path_of(&named).with_extension("");
            if path.len() < 2
                || self
                    .given
                    .iter()
                    .any(|given| given.as_encoded_bytes().contains_str(bytes_of(&stem)))
            {
                renamed.extend(named);
            } else {
                let number = self
                    .random
                    .iter()
                    .position(|known| known == path)
                    .unwrap_or(self.random.len());
                self.random
                    .resize(self.random.len().max(number + 1), path.to_vec());
                let extension = path_of(path).extension().unwrap_or_default().display();
                renamed
                    .extend(format!("{SCRATCH_STAND_IN}/{IN_BETWEEN}{number}.{extension}").bytes());
            }
            renamed.extend(rest);
        }
        renamed.into()
    }

    fn part(&mut self, started: Started, command: usize) -> Result<Part, WorkError<Uncached>> {
        let [output, messages] = printed_by(command);
        let mut part = Part {
            program: bytes_of(&started.program),
            output,
            messages,
            ..Part::default()
        };
        for (word, text) in started.words.iter().zip(started.response_files) {
            let words = match text.filter(|_| word.as_encoded_bytes().contains_str(self.scratch)) {
                Some(text) => response_files::split(&text),
                None => vec![word.clone()],
            };
            part.words
                .extend(words.iter().map(|word| self.word(word.as_encoded_bytes())));
        }
        if part.words.iter().any(|word| word == "-") {
            return Err(unknown(format!(
                "{} uses a pipe",
                started.program.display()
            )));
        }
        for variable in &started.variables {
            let (name, value) = variable
                .as_encoded_bytes()
                .split_once_str("=")
                .unwrap_or_default();
            let name = path_of(name).as_os_str();
            if !machine::is_among(OF_THIS_MACHINE, name)
                && std::env::var_os(name).is_none_or(|own| own != path_of(value))
            {
                part.variables
                    .insert(name.display().to_string(), self.word(value));
            }
        }
        Ok(part)
    }
}

pub(super) async fn list(
    session: &Session<'_>,
    work: &Work<'_>,
) -> Result<Listed, WorkError<Uncached>> {
    let folder = session.folder()?;
    let scratch = folder.path();
    for (name, _) in work.inputs {
        fs_err::write(scratch.join(name), "").map_err(unknown)?;
    }
    let observation = session
        .observe_in(scratch, work.scope)
        .map_err(WorkError::Own)?;
    let (watch, started) = observation.watch().clone().skipping_children();
    let runner = Runner::new(Limits::NONE)
        .with_temporary_folder(scratch)
        .watched_by(Some(&watch));
    let mut renaming = Renaming {
        scratch: scratch.as_os_str().as_encoded_bytes(),
        given: work
            .commands
            .iter()
            .flat_map(|command| &command.args)
            .collect(),
        random: Vec::new(),
    };
    let (mut parts, mut warnings) = (Vec::new(), Vec::new());
    for (number, command) in work.commands.iter().enumerate() {
        if let Some(flag) = flag_that_loads_code(command) {
            return Err(stays(
                "client-code",
                format!("`{}` makes the compiler run code of this machine's", flag.0),
            ));
        }
        let path = work
            .variables
            .get("PATH")
            .map(OsString::from)
            .or_else(|| std::env::var_os("PATH"));
        let real = which::which_in(&command.program, path, ".")
            .map_err(unknown)?
            .canonicalize()
            .map_err(unknown)?;
        if !families::is_driver(&real) {
            let started = Started {
                program: real,
                words: [vec![command.program.clone().into()], command.args.clone()].concat(),
                variables: work
                    .variables
                    .iter()
                    .map(|(name, value)| format!("{name}={value}").into())
                    .collect(),
                response_files: vec![None; command.args.len() + 1],
            };
            parts.push(renaming.part(started, number)?);
            continue;
        }
        let listed = for_listing(&Work::in_folder(command, scratch), &real)
            .map_err(|flag| stays("unsupported-flag", flag))?;
        let mut driver = listed.command();
        let finished = runner
            .run(
                "the driver",
                driver.envs(work.variables).env(NESTED, "1"),
                Streams::Muted,
            )
            .await?;
        // GCC's own warnings may come after those of its parts.
        let is_quiet = finished.stdout.is_empty()
            && (finished.stderr.is_empty() || !families::of(&real).has_gccs_driver);
        let count = parts.len();
        for program in started.try_iter() {
            parts.push(renaming.part(program, number)?);
        }
        if !finished.status.success() || !is_quiet || parts.len() == count {
            return Err(stays(
                "driver",
                "the compiler's driver has something to say",
            ));
        }
        if parts[count..]
            .iter()
            .flat_map(|part| &part.words)
            .any(|word| shows_listing(&listed, word))
        {
            return Err(unknown("the driver's own words reach the object"));
        }
        warnings.extend(
            (!finished.stderr.is_empty()).then(|| (printed_by(number)[1].clone(), finished.stderr)),
        );
    }
    for pair in parts
        .iter()
        .flat_map(|part| part.words.windows(2))
        .filter(|pair| pair[0] == "-o")
    {
        observation.overlook_output(path_of(&pair[1]));
    }
    let mut observed = session.observed(Some(&observation)).await;
    if let Some(file) = observed.effects.written.first() {
        return Err(unknown(format!(
            "the driver itself writes {}",
            file.path.display()
        )));
    }
    if warnings.is_empty() {
        observed.snapshot.overlook_locale();
    } else {
        observed.snapshot.pin_terminal();
    }
    Ok(Listed {
        parts,
        snapshot: observed.snapshot,
        warnings,
    })
}
