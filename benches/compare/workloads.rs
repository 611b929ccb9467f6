//! What is built, as a ninja file whose commands take their launcher from the environment.

use crate::failure::Result;
use crate::kernels::kernels;
use crate::project;
use crate::stored::stored;
use crate::tools::Machine;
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
    /// A header that every source gets by `-include`, and that kfarm precompiles.
    pub header: Option<&'static str>,
}

fn quote(words: &[String]) -> Result<String> {
    Ok(shlex::try_join(words.iter().map(String::as_str))?.replace('$', "$$"))
}

impl Workload {
    /// `objects` builds those, and `program` links them. They go into `out` in the checkout.
    pub fn ninja_file(&self) -> Result<String> {
        let mut text = "rule run\n  command = $line\n".to_owned();
        let mut include = String::new();
        let mut after = "";
        if let (Some(header), Some(words)) = (self.header, &self.link) {
            include = format!(" $$PRECOMPILED -Xclang -include -Xclang {header}");
            after = " || out/header.pch";
            text += &format!(
                "build out/header.pch: run\n  line = [ -z \"$$PRECOMPILED\" ] || $$LAUNCHER {} -Xclang -emit-pch \
                 -Xclang -include -Xclang {header} -x c++-header -c blank -o out/header.pch\n",
                quote(&words[..words.len() - 1])?
            );
        }
        for (folder, words, object) in &self.compiles {
            let folder = quote(std::slice::from_ref(folder))?;
            let words = quote(words)?;
            let top = if folder == "." { "" } else { "\"$$top\"/" };
            text += &format!(
                "build out/{object}: run{after}\n  line = top=$$PWD; cd {folder} && $$LAUNCHER {words}{include} -MD -MF {top}out/{object}.d -o {top}out/{object}\n"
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

fn splines(source: String) -> Result<Vec<(String, String)>> {
    Ok(vec![
        (source, stored("splines.cpp")?),
        ("splines.h".to_owned(), stored("splines.h")?),
        ("blank".to_owned(), String::new()),
    ])
}

fn own(machine: &Machine, name: &str) -> Result<Workload> {
    let for_any_release = name.trim_end_matches("-21");
    let stem = for_any_release.trim_end_matches("-amd");
    let source = format!("{stem}.cpp");
    let (files, number, flags): (_, _, &[&str]) = match stem {
        "sweeps" => (vec![(source, stored("sweeps.cpp")?)], "1.423", &[]),
        "sweeps-g" => (vec![(source, stored("sweeps.cpp")?)], "1.423", &["-g"]),
        "splines" | "splines-pch" => (splines(source)?, "0.7319", &[]),
        "splines-g" => (splines(source)?, "0.7319", &["-g"]),
        "small_matrices" => (
            vec![(source, stored("small_matrices.cpp")?)],
            "13.5",
            &["-w", "-I/usr/include/eigen3"],
        ),
        "tiny" => (vec![(source, kernels(0..60))], project::EDITED, &[]),
        "thousand" => (vec![(source, kernels(0..1000))], project::EDITED, &[]),
        "project" => (project::files(), project::EDITED, &[]),
        "project-lto" => (project::files(), project::EDITED, &["-foffload-lto"]),
        _ => Err(format!("there is no workload named {name}"))?,
    };
    let mut words = machine.compiler(for_any_release != name, stem != for_any_release);
    words.extend(flags.iter().map(|&flag| flag.to_owned()));
    let mut compiles = Vec::new();
    for (source, _) in files.iter().filter(|(name, _)| name.ends_with(".cpp")) {
        let mut words = words.clone();
        words.extend(["-c".to_owned(), source.clone()]);
        compiles.push((".".to_owned(), words, format!("{source}.o")));
    }
    // An object does not show what shared memory its kernels get at the link, so a file without
    // `main` is linked too.
    let mut link = words;
    if compiles.len() == 1 {
        link.push("-Wl,--defsym=main=0".to_owned());
    }
    let edited = files
        .iter()
        .find(|(_, text)| text.contains(number))
        .ok_or("no file has the number to edit")?;
    let edit = Some((edited.0.clone().into(), number.to_owned()));
    Ok(Workload {
        name: name.to_owned(),
        compiles,
        link: Some(link),
        edit,
        header: name.ends_with("-pch").then_some("splines.h"),
        files,
    })
}

pub fn named(machine: &Machine, names: &[String]) -> Result<Vec<Workload>> {
    let all = [
        "sweeps",
        "sweeps-g",
        "splines",
        "splines-g",
        "splines-pch",
        "small_matrices",
        "tiny",
        "thousand",
        "project",
        "project-lto",
        "project-lto-21",
        "project-amd",
        "project-amd-21",
        "sweeps-amd",
        "sweeps-amd-21",
    ]
    .map(str::to_owned);
    (if names.is_empty() { &all[..] } else { names })
        .iter()
        .map(|name| own(machine, name))
        .collect()
}

fn without_outputs(command: &[String]) -> Vec<String> {
    let mut kept = Vec::new();
    let mut words = command.iter();
    while let Some(word) = words.next() {
        if ["-o", "-MF", "-MT", "-MQ"].contains(&word.as_str()) {
            words.next();
        } else {
            kept.push(word.clone());
        }
    }
    kept
}

/// The database must list the compiler itself, with no launcher before it.
pub fn of_build(folder: &Path, edit: &[String]) -> Result<Workload> {
    let folder = folder.canonicalize()?;
    let mut compiles = Vec::new();
    kfarm_batch::read_database(&folder.join("compile_commands.json"), |index, entry| {
        let entry =
            entry.map_err(|fault| std::io::Error::other(format!("entry {index}: {fault}")))?;

        compiles.push((
            entry.directory.display().to_string(),
            without_outputs(&entry.arguments),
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
        header: None,
    })
}
