//! A view of a listing shows a path just as the file system does, and never leads out of its root.

use kfarm_cache::Store;
use kfarm_inputs::{Listing, View, bytes_of};
use kfarm_proto::tree_entry::Kind;
use kfarm_proto::{Digest, Facts, FileTree, Probe, TreeEntry};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

fn random_path(random: &mut fastrand::Rng, names: &[&str]) -> String {
    let length = random.usize(1..4);
    let names = std::iter::repeat_with(|| random.choice(names).copied().unwrap());
    Vec::from_iter(names.take(length)).join("/")
}

/// A file's contents, or that the path is a folder, or that it leads nowhere.
fn found_at(path: &Path) -> Result<Vec<u8>, bool> {
    fs::read(path).map_err(|error| error.kind() == ErrorKind::IsADirectory)
}

#[tokio::test]
async fn random_trees_with_links_look_the_same_through_a_view() {
    let mut files_found = 0;
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let temporary = tempfile::tempdir().unwrap();
        let top = temporary.path().canonicalize().unwrap();
        let folder = top.join("1/2/3/4/5/6/7/8/9");
        fs::create_dir_all(&folder).unwrap();
        for number in 0..30 {
            let path = folder.join(random_path(&mut random, &["a", "b", "c"]));
            let target = random_path(&mut random, &["a", "b", "c", ".."]);
            // Most of these fail, which leaves a tree of some kind.
            drop(match random.u8(..6) {
                0 | 1 => fs::create_dir(path),
                2 => fs::write(path, number.to_string()),
                3 => fs::hard_link(folder.join(target), path),
                4 => std::os::unix::fs::symlink(folder.join(target), path),
                _ => std::os::unix::fs::symlink(target, path),
            });
        }
        let paths =
            std::iter::repeat_with(|| random_path(&mut random, &["a", "b", "c", "..", "."]));
        let paths: Vec<PathBuf> = paths.take(40).map(Into::into).collect();
        let store = Store::local(None);
        let (mut facts, mut files) = (Facts::default(), Vec::new());
        for path in &paths {
            match fs::read(folder.join(path)) {
                Ok(text) => files.push((path.clone(), store.put_blob(text.into()).await.unwrap())),
                Err(_) => facts.probes.push(Probe {
                    path: bytes_of(path),
                    ..Probe::default()
                }),
            }
        }
        files_found += files.len();
        let base = (seed % 2 == 0).then(|| top.join("1"));
        let listing = Listing::of(&facts, &files, &folder, base.as_deref());
        // A file that was only looked for is sent as an empty one.
        store.put_blob("".into()).await.unwrap();
        let view = View::unpack(&listing.tree, &store, top.join("root"))
            .await
            .unwrap();
        for path in &paths {
            let reached = view.reach(&listing.folder.join(path));
            assert_eq!(
                found_at(&reached),
                found_at(&folder.join(path)),
                "{seed}: {path:?}"
            );
            assert!(
                reached
                    .canonicalize()
                    .unwrap_or(reached)
                    .starts_with(view.root())
            );
        }
    }
    assert!(files_found > 200, "{files_found}");
}

#[tokio::test]
async fn an_entry_that_would_be_written_elsewhere_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let outside = bytes_of(folder.path());
    let file = Some(Kind::File(Digest::of(b"")));
    let entry = |path: &str, kind: &Option<Kind>| TreeEntry {
        path: bytes_of(path),
        kind: kind.clone(),
        modified: None,
    };
    let link = Some(Kind::Link(outside.clone()));
    let trees = [
        vec![entry("/../x", &file)],
        vec![entry("x", &file)],
        vec![entry("/a", &None), entry("/a/..", &None)],
        vec![entry("/a", &link), entry("/a/x", &file)],
        vec![entry("/a", &link), entry("/a", &file)],
        vec![entry("/a", &Some(Kind::Twin(outside)))],
    ];
    for entries in trees {
        let tree = FileTree { entries };
        let refused = View::unpack(&tree, &Store::local(None), folder.path().join("root")).await;
        assert!(
            refused
                .unwrap_err()
                .message
                .contains("cannot have the entry"),
            "{tree:?}"
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}
