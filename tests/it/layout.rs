//! No source files use each other in a circle. Cargo already forbids that between crates.

use crate::toolchain::repository;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use syn::visit::{self, Visit};

/// A module's path from the root of its crate, or an item's.
type Name = Vec<String>;

/// The names that one file mentions, as written.
#[derive(Default)]
struct Mentions {
    paths: Vec<Name>,
    /// What `use` brings in, by the name that it gets.
    imports: BTreeMap<String, Name>,
    /// The modules of `use module::*`.
    globs: Vec<Name>,
    children: Vec<String>,
}

impl Mentions {
    fn add_use(&mut self, mut path: Name, tree: &syn::UseTree) {
        let (item, name) = match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree);
            }
            syn::UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree);
                }
                return;
            }
            syn::UseTree::Glob(_) => {
                self.globs.push(path.clone());
                return self.paths.push(path);
            }
            syn::UseTree::Name(item) => (&item.ident, &item.ident),
            syn::UseTree::Rename(item) => (&item.ident, &item.rename),
        };
        path.push(item.to_string());
        self.imports.insert(name.to_string(), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Mentions {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Name::new(), &item.tree);
    }

    /// A module in braces is a file's unit tests, which may use anything.
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.content.is_none() {
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            let steps = path.segments.iter().map(|step| step.ident.to_string());
            self.paths.push(steps.collect());
        }
        visit::visit_path(self, path);
    }
}

#[derive(Default)]
struct Crate(BTreeMap<Name, Mentions>);

impl Crate {
    fn read(&mut self, module: Name, file: &Path) {
        let mut mentions = Mentions::default();
        mentions.visit_file(&syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap());
        for child in &mentions.children {
            let name = [&module[..], std::slice::from_ref(child)].concat();
            let files = [format!("{child}.rs"), format!("{child}/mod.rs")];
            if let Some(file) = files
                .map(|name| file.with_file_name(name))
                .iter()
                .find(|file| file.exists())
            {
                self.read(name, file);
            } else {
                // A file that `#[path]` names is shared between crates, so it can use none of them.
                self.0.insert(name, Mentions::default());
            }
        }
        self.0.insert(module, mentions);
    }

    /// The module that defines what `path` means in `from`. Other crates' names stay in `from`.
    fn resolve(&self, from: &[String], path: &[String]) -> Name {
        let mut module = from.to_vec();
        for (position, step) in path.iter().enumerate() {
            let child = [&module[..], std::slice::from_ref(step)].concat();
            match step.as_str() {
                "crate" => module.clear(),
                "super" => module.truncate(module.len() - 1),
                "self" => {}
                _ if self.0.contains_key(&child) => module = child,
                _ if position == 0 => break,
                _ => return self.follow_reexport(module, step),
            }
        }
        module
    }

    fn follow_reexport(&self, module: Name, item: &str) -> Name {
        let mentions = &self.0[&module];
        match (mentions.imports.get(item), &mentions.globs[..]) {
            (Some(path), _) | (None, [path]) => self.resolve(&module, path),
            _ => module,
        }
    }

    fn used_by(&self, module: &Name) -> BTreeSet<Name> {
        let paths = self.0[module].paths.iter();
        paths
            .map(|path| self.resolve(module, path))
            .filter(|used| used != module)
            .collect()
    }

    /// Takes away each module that uses none of the others, or that none uses, until only circles
    /// are left.
    fn circles(&self) -> Vec<String> {
        let mut left: BTreeMap<Name, BTreeSet<Name>> = self
            .0
            .keys()
            .map(|module| (module.clone(), self.used_by(module)))
            .collect();
        loop {
            let before = left.clone();
            left.retain(|module, used| {
                used.iter().any(|other| before.contains_key(other))
                    && before.values().any(|used| used.contains(module))
            });
            if left.len() == before.len() {
                return left
                    .keys()
                    .map(|module| format!("crate::{}", module.join("::")))
                    .collect();
            }
        }
    }
}

fn crate_roots() -> Vec<PathBuf> {
    let folders = [
        "src",
        "launcher",
        "agent",
        "coordinator",
        "proto",
        "crates",
        "benches",
        "tests",
    ];
    folders
        .into_iter()
        .flat_map(|folder| walkdir::WalkDir::new(repository(folder)))
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.ends_with("lib.rs") || path.ends_with("main.rs"))
        .collect()
}

#[test]
fn no_files_use_each_other_in_a_circle() {
    let roots = crate_roots();
    assert!(roots.len() > 20, "{roots:?}");
    let mut circles = BTreeMap::new();
    for root in roots {
        let mut modules = Crate::default();
        modules.read(Name::new(), &root);
        circles.insert(root, modules.circles());
    }
    circles.retain(|_, modules| !modules.is_empty());
    assert!(circles.is_empty(), "{circles:#?}");
}
