//! Turns nvcc's listing into steps that depend on each other only through named files.
//!
//! nvcc's names for those files hold its process's id, their number and, if there are several, their architecture. Each
//! step gets a folder of its own, in which they have plain names. So its words stay as they are when another
//! architecture is added.

use super::depfile::Depfile;
use super::listing::Listing;
use crate::families::{self, is_among};
use crate::recipe::Unsupported;
use kfarm_process::Invocation;
use std::collections::BTreeMap;
use std::path::Path;

const START_OF_NAME: &str = "tmpxft_";
/// The releases whose steps and depfiles are tested.
const RELEASES: [&str; 2] = ["-D__CUDACC_VER_MAJOR__=12", "-D__CUDACC_VER_MAJOR__=13"];

#[derive(Debug)]
pub struct Plan {
    /// In nvcc's order, which is that of their messages.
    pub steps: Vec<Step>,
    /// How many temporary files there are.
    pub files: usize,
    /// What nvcc sets for all steps.
    pub variables: BTreeMap<String, String>,
    pub depfile: Option<Depfile>,
    pub warnings: String,
}

#[derive(Debug)]
pub struct Step {
    pub command: Invocation,
    /// What statistics call the step.
    pub kind: &'static str,
    pub inputs: Vec<TemporaryFile>,
    pub outputs: Vec<TemporaryFile>,
}

#[derive(Debug)]
pub struct TemporaryFile {
    /// It is the same in all steps.
    pub number: usize,
    /// The name in this step's folder.
    pub name: String,
}

impl Step {
    pub fn preprocesses(&self) -> bool {
        self.kind == "preprocessor"
    }

    pub fn architecture(&self) -> Option<&std::ffi::OsStr> {
        self.command
            .value_of("-arch")
            .or(self.command.joined_value("-arch="))
    }
}

/// `a.ptx` for `tmpxft_0000433b_00000000-7_a.compute_80.ptx`.
fn plain_name(name: &str) -> String {
    let is_architecture = |part: &&str| {
        part.split_once('_').is_some_and(|(kind, number)| {
            is_among("compute sm lto", kind)
                && number.starts_with(|digit: char| digit.is_ascii_digit())
        })
    };
    let own = name.splitn(4, '_').last().unwrap_or(name);
    let (stem, extensions) = own.split_once('.').unwrap_or((own, ""));
    Vec::from_iter(
        [stem]
            .into_iter()
            .chain(extensions.split('.').filter(|part| !is_architecture(part))),
    )
    .join(".")
}

fn kind_of(program: &Path, words: &[String]) -> Option<&'static str> {
    let name = families::plain_name(program);
    if families::is_driver(program) && is_among("cc c++ gcc g++ clang clang++", name) {
        return Some(if words.iter().any(|word| word == "-E") {
            "preprocessor"
        } else {
            "host compiler"
        });
    }
    ["cudafe++", "cicc", "ptxas", "fatbinary"]
        .into_iter()
        .find(|known| *known == name)
}

struct Renaming<'a> {
    /// nvcc's temporary folder, and what the steps are to call theirs. Both end in a slash.
    folders: [&'a str; 2],
    /// nvcc's name for each file that a step has written.
    files: Vec<String>,
    /// The files that a generated text is told to include. The host's compiler reads them.
    included: Vec<String>,
}

impl Renaming<'_> {
    /// A file is an output of the first step that has its path.
    fn add(&mut self, step: &mut Step, original: &str) -> String {
        let known = self.files.iter().position(|file| file == original);
        let number = known.unwrap_or(self.files.len());
        let own = || step.inputs.iter().chain(&step.outputs);
        if let Some(file) = own().find(|file| file.number == number) {
            return file.name.clone();
        }
        let mut name = plain_name(original);
        // The preprocessors share a folder, and their outputs do not hold their own names.
        if step.preprocesses() {
            name = format!("{number}.ii");
        } else if own().any(|file| file.name == name) {
            name = format!("{}-{name}", own().count());
        }
        let file = TemporaryFile {
            number,
            name: name.clone(),
        };
        if known.is_some() {
            step.inputs.push(file);
        } else {
            self.files.push(original.to_owned());
            step.outputs.push(file);
        }
        name
    }

    fn word(&mut self, step: &mut Step, word: &str) -> String {
        let [real, stand_in] = self.folders;
        if let Some((start, original)) = word.split_once(real) {
            format!("{start}{stand_in}{}", self.add(step, original))
        } else if word.starts_with(START_OF_NAME) {
            self.included.push(word.to_owned());
            plain_name(word)
        } else {
            word.to_owned()
        }
    }
}

impl Plan {
    /// The module's id is made from the source's absolute path. This gives it one in another folder.
    pub fn move_source(&mut self, old: &Path, new: &Path) {
        for args in self.steps.iter_mut().map(|step| &mut step.command.args) {
            let flag = args.iter().position(|word| word == "--orig_src_path_name");
            if let Some(word) = flag.and_then(|at| args.get_mut(at + 1))
                && let Ok(rest) = Path::new(word).strip_prefix(old)
            {
                *word = new.join(rest).into();
            }
        }
    }

    /// `listing` is of a dry run of `nvcc` in the temporary folder `scratch`. Steps call theirs `stand_in`.
    pub fn new(
        nvcc: &Invocation,
        listing: Listing,
        scratch: &Path,
        stand_in: &str,
    ) -> Result<Self, Unsupported> {
        let folders = [format!("{}/", scratch.display()), format!("{stand_in}/")];
        let mut renaming = Renaming {
            folders: [&folders[0], &folders[1]],
            files: Vec::new(),
            included: Vec::new(),
        };
        let mut steps = Vec::new();
        for words in &listing.commands {
            let (name, args) = (&words[0], &words[1..]);
            if name == "rm" && args.iter().all(|path| path.starts_with(&folders[0])) {
                continue;
            }
            let program = listing
                .find(name)
                .and_then(|found| found.canonicalize().ok());
            let program = program.ok_or_else(|| Unsupported::Missing(name.clone()))?;
            let mut step = Step {
                command: Invocation {
                    program: name.into(),
                    args: Vec::new(),
                },
                kind: kind_of(&program, args).ok_or_else(|| Unsupported::Step(name.clone()))?,
                inputs: Vec::new(),
                outputs: Vec::new(),
            };
            step.command.args = Vec::from_iter(
                args.iter()
                    .map(|word| renaming.word(&mut step, word).into()),
            );
            if step.kind == "host compiler" {
                for original in std::mem::take(&mut renaming.included) {
                    renaming.add(&mut step, &original);
                }
            }
            if step.preprocesses() && (step.outputs.len() != 1 || !step.inputs.is_empty()) {
                return Err(Unsupported::Step(words.join(" ")));
            }
            steps.push(step);
        }
        let of_host = steps.iter().filter(|step| step.preprocesses());
        super::flags::check(nvcc, &Vec::from_iter(of_host.map(|step| &step.command)))?;
        if !steps
            .iter()
            .any(|step| RELEASES.iter().any(|release| step.command.has(release)))
        {
            return Err(Unsupported::Step(
                "those of another release than CUDA 12 or 13".to_owned(),
            ));
        }
        Ok(Self {
            depfile: listing
                .depfile
                .map(|path| Depfile::new(nvcc, path, steps.last().map(|step| &step.command)))
                .transpose()?,
            steps,
            files: renaming.files.len(),
            variables: listing.variables,
            warnings: listing.warnings,
        })
    }
}
