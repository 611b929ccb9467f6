//! Turns entries into tasks: one for each architecture, and none for a duplicate.

use crate::database::Entry;
use crate::request::Request;
use kfarm_compiler::{object_in, without_outputs};
use kfarm_target::Target;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// The field names are those of the stored list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Task {
    /// The entry's index in the database.
    pub entry: usize,
    pub directory: PathBuf,
    pub file: String,
    pub arguments: Vec<String>,
    /// The architecture that the command was rewritten for, if it was.
    pub architecture: Option<String>,
    pub writes_outputs: bool,
    /// What is wrong with the entry.
    pub fault: Option<String>,
}

/// Whether a batch can be built for this GPU architecture.
pub fn is_architecture(name: &str) -> bool {
    Target::descriptions().any(|target| (target.supports_architecture)(name))
}

/// Whether the value of `--offload-arch=` names only GPUs that a variant can replace.
fn names_gpus(list: &str) -> bool {
    list.split(',')
        .all(|name| name == "native" || is_architecture(name))
}

/// Whether a word is `-march=` with a GPU's architecture, as it follows `-Xopenmp-target`.
fn is_gpu_march(word: &str) -> bool {
    word.strip_prefix("-march=").is_some_and(is_architecture)
}

/// The GPU that a word such as `-fopenmp-targets=nvptx64` names.
fn gpu_target(word: &str) -> Option<Target> {
    Target::supported(word.strip_prefix("-fopenmp-targets=")?).filter(|target| target.is_gpu)
}

impl Task {
    pub fn output(&self) -> PathBuf {
        let default = Path::new(Path::new(&self.file).file_name().unwrap_or_default());
        let name = object_in(&self.arguments).unwrap_or(default.with_extension("o"));
        self.directory.join(name)
    }

    /// The same task for another architecture, or `None` if the command is for no GPU that kfarm
    /// compiles for, or names another vendor's target.
    fn variant(&self, architecture: &str) -> Option<Self> {
        let named = self.arguments.iter().find_map(|word| gpu_target(word));
        let wanted = Target::of_architecture(architecture);
        let lists = self
            .arguments
            .iter()
            .filter_map(|word| word.strip_prefix("--offload-arch="));
        let listed = lists
            .flat_map(|list| list.split(','))
            .filter_map(Target::of_architecture);
        let vendors = Vec::from_iter(listed.chain(named));
        if !vendors.is_empty() && !vendors.iter().any(|&vendor| Some(vendor) == wanted) {
            return None;
        }
        let mut arguments = Vec::new();
        let mut is_for_gpu = false;
        let mut words = without_outputs(&self.arguments).into_iter().peekable();
        while let Some(word) = words.next() {
            if word.strip_prefix("--offload-arch=").is_some_and(names_gpus) {
                if !is_for_gpu {
                    arguments.push(format!("--offload-arch={architecture}"));
                }
                is_for_gpu = true;
            } else if word.starts_with("-Xopenmp-target")
                && words.next_if(|next| is_gpu_march(next)).is_some()
            {
                arguments.extend([word, format!("-march={architecture}")]);
                is_for_gpu = true;
            } else {
                arguments.push(word);
            }
        }
        if !is_for_gpu && named.is_some() {
            arguments.push(format!("--offload-arch={architecture}"));
            is_for_gpu = true;
        }
        // Under the build's own name, make would take it for the object that the build is
        // configured for.
        let object = self.output().with_extension(format!("{architecture}.o"));
        let end = arguments
            .iter()
            .position(|word| word == "--")
            .unwrap_or(arguments.len());
        arguments.splice(end..end, ["-o".to_owned(), object.to_str()?.to_owned()]);
        if !is_for_gpu {
            return None;
        }
        Some(Self {
            arguments,
            architecture: Some(architecture.to_owned()),
            ..self.clone()
        })
    }
}

/// Remembers hashes alone, so that a large database takes little memory.
#[derive(Default)]
pub(crate) struct Planner {
    commands: HashSet<blake3::Hash>,
    outputs: HashSet<blake3::Hash>,
    pub duplicates: usize,
}

fn hash(value: impl std::fmt::Debug) -> blake3::Hash {
    blake3::hash(format!("{value:?}").as_bytes())
}

impl Planner {
    pub fn tasks(
        &mut self,
        request: &Request,
        index: usize,
        entry: Result<Entry, String>,
    ) -> Vec<Task> {
        let task = match entry {
            // Bear lists the jobs that clang's driver starts, after the driver's own command.
            Ok(entry)
                if entry
                    .arguments
                    .get(1)
                    .is_some_and(|word| word.starts_with("-cc1")) =>
            {
                return Vec::new();
            }
            Ok(Entry {
                directory,
                file,
                arguments,
            }) => Task {
                entry: index,
                directory,
                file,
                arguments,
                ..Task::default()
            },
            Err(fault) => {
                return vec![Task {
                    entry: index,
                    fault: Some(fault),
                    ..Task::default()
                }];
            }
        };
        let mut tasks: Vec<Task> = request
            .architectures
            .iter()
            .filter_map(|name| task.variant(name))
            .collect();
        if tasks.is_empty() {
            tasks.push(task);
        }
        tasks.retain(|task| {
            self.commands
                .insert(hash((&task.directory, &task.arguments)))
        });
        self.duplicates += usize::from(tasks.is_empty());
        for task in &mut tasks {
            // Of two commands for one object, the first writes it, however the two would race.
            task.writes_outputs = request.write_outputs && self.outputs.insert(hash(task.output()));
        }
        tasks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variant_has_its_own_architecture_and_object_and_no_depfile() {
        let variant = |command: &str| {
            let arguments = command.split(' ').map(str::to_owned).collect();
            let task = Task {
                directory: "/b".into(),
                file: "../a.c".into(),
                arguments,
                ..Task::default()
            };
            task.variant("sm_90").map(|task| task.arguments.join(" "))
        };
        let pairs = [
            (
                "cc --offload-arch=sm_70,sm_80 --offload-arch=native -MD -MF a.d -o x/a.c.o",
                "cc --offload-arch=sm_90 -o /b/x/a.c.sm_90.o",
            ),
            (
                "cc -march=native -Xopenmp-target -march=sm_70 -oy.o",
                "cc -march=native -Xopenmp-target -march=sm_90 -o /b/y.sm_90.o",
            ),
            (
                "cc -fopenmp-targets=nvptx64",
                "cc -fopenmp-targets=nvptx64 --offload-arch=sm_90 -o /b/a.sm_90.o",
            ),
        ];
        for (command, expected) in pairs.iter() {
            assert_eq!(variant(command).unwrap(), *expected);
        }
        assert_eq!(
            [
                variant("cc -fopenmp -c a.c"),
                variant("cc --offload-arch=gfx90a")
            ],
            [None, None]
        );
    }
}
