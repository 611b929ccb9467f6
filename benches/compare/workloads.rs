//! What is built, as a ninja file whose commands take their launcher from the environment.

use crate::kernels::kernels;
use crate::tools::Machine;
use crate::{Result, project};
use std::path::{Path, PathBuf};

pub struct Workload {
    pub name: String,
    /// Written into each checkout.
    pub files: Vec<(String, String)>,
    /// Each with the folder to run it in and the object that it makes.
    pub compiles: Vec<(String, Vec<String>, String)>,
    pub link: Option<Vec<String>>,
    /// A file, and a text in it that ends in a number.
    pub edit: Option<(PathBuf, String)>,
}

fn quote(words: &[String]) -> Result<String> {
    Ok(shlex::try_join(words.iter().map(String::as_str))?.replace('$', "$$"))
}

impl Workload {
    /// `objects` builds those, and `program` links them. They go into `out` in the checkout.
    pub fn ninja_file(&self) -> Result<String> {
        let mut text = "rule run\n  command = $line\n".to_owned();
        for (folder, words, object) in &self.compiles {
            let folder = quote(std::slice::from_ref(folder))?;
            let words = quote(words)?;
            let top = if folder == "." { "" } else { "\"$$top\"/" };
            text += &format!(
                "build out/{object}: run\n  line = top=$$PWD; cd {folder} && $$LAUNCHER {words} -MD -MF {top}out/{object}.d -o {top}out/{object}\n"
            );
        }
        let objects: String = self
            .compiles
            .iter()
            .map(|(_, _, object)| format!(" out/{object}"))
            .collect();
        text += &format!("build objects: phony{objects}\n");
        if let Some(words) = &self.link {
            text += &format!(
                "build program: run{objects}\n  line = $$LINK_LAUNCHER {}{objects} -o program\n",
                quote(words)?
            );
        }
        Ok(text)
    }
}

fn own(machine: &Machine, name: &str) -> Result<Workload> {
    let stored = |file: &str| {
        std::fs::read_to_string(
            Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("benches/workloads")
                .join(file),
        )
    };
    let alone = |text: String| vec![(format!("{name}.cpp"), text)];
    let (files, number, flags): (_, _, &[&str]) = match name {
        "sweeps" => (alone(stored("sweeps.cpp")?), "1.423", &[]),
        "small_matrices" => (
            alone(stored("small_matrices.cpp")?),
            "13.5",
            &["-w", "-I/usr/include/eigen3"],
        ),
        "tiny" => (alone(kernels(0..60)), project::EDITED, &[]),
        "thousand" => (alone(kernels(0..1000)), project::EDITED, &[]),
        "project" => (project::files(), project::EDITED, &[]),
        "project-lto" => (project::files(), project::EDITED, &["-foffload-lto"]),
        _ => Err(format!("there is no workload named {name}"))?,
    };
    let words: Vec<String> = machine
        .compiler
        .iter()
        .cloned()
        .chain(flags.iter().map(|&flag| flag.to_owned()))
        .collect();
    let sources = files
        .iter()
        .map(|(name, _)| name)
        .filter(|name| name.ends_with(".cpp"));
    let compile = |source: &String| {
        (
            ".".to_owned(),
            [&words[..], &["-c".to_owned(), source.clone()]].concat(),
            format!("{source}.o"),
        )
    };
    let edited = files
        .iter()
        .find(|(_, text)| text.contains(number))
        .ok_or("no file has the number to edit")?;
    let edit = Some((edited.0.clone().into(), number.to_owned()));
    Ok(Workload {
        name: name.to_owned(),
        compiles: sources.map(compile).collect(),
        // An object does not show what shared memory its kernels get at the link, so a file without `main` is linked too.
        link: Some(
            words
                .iter()
                .cloned()
                .chain((files.len() == 1).then(|| "-Wl,--defsym=main=0".to_owned()))
                .collect(),
        ),
        edit,
        files,
    })
}

pub fn named(machine: &Machine, names: &[String]) -> Result<Vec<Workload>> {
    let all = [
        "sweeps",
        "small_matrices",
        "tiny",
        "thousand",
        "project",
        "project-lto",
    ]
    .map(str::to_owned);
    (if names.is_empty() { &all[..] } else { names })
        .iter()
        .map(|name| own(machine, name))
        .collect()
}

/// The database must list the compiler itself, with no launcher before it.
pub fn of_build(folder: &Path, edit: &[String]) -> Result<Workload> {
    let folder = folder.canonicalize()?;
    let mut compiles = Vec::new();
    kfarm_batch::read_database(&folder.join("compile_commands.json"), |index, entry| {
        let entry =
            entry.map_err(|fault| std::io::Error::other(format!("entry {index}: {fault}")))?;
        let is_output = |at: usize| {
            entry.arguments[at.saturating_sub(1)..=at]
                .iter()
                .any(|word| ["-o", "-MF", "-MT", "-MQ"].contains(&&**word))
        };
        let words = (0..entry.arguments.len())
            .filter(|&at| !is_output(at))
            .map(|at| entry.arguments[at].clone());
        compiles.push((
            entry.directory.display().to_string(),
            words.collect(),
            format!("{index}.o"),
        ));
        Ok(())
    })?;
    let edit = match edit {
        [file, text] => Some((Path::new(file).canonicalize()?, text.clone())),
        _ => None,
    };
    Ok(Workload {
        name: folder.file_name().unwrap_or_default().display().to_string(),
        files: Vec::new(),
        compiles,
        link: None,
        edit,
    })
}
