//! Carries a snapshot to another machine, or to a compiler that is installed in another folder.

use crate::files::{bytes_of, digest_of, path_of, proof, text_of};
use crate::machine::Variables;
use crate::routes::Routes;
use crate::snapshot::InputSnapshot;
use crate::start::Start;
use crate::{places, searches, variables};
use bstr::ByteSlice;
use kfarm_cache::DiskCache;
use kfarm_proto::{Digest, Facts};
use prost::bytes::Bytes;
use std::path::Path;

/// The start of a path, and what is to take its place.
type Move = (Bytes, Bytes);

fn moved(path: &[u8], moves: &[Move]) -> Bytes {
    for (old, new) in moves {
        if let Some(rest @ ([] | [b'/', ..])) = path.strip_prefix(&old[..]) {
            return [new, rest].concat().into();
        }
    }
    Bytes::copy_from_slice(path)
}

fn paths_in(facts: &mut Facts) -> Vec<&mut Bytes> {
    let mut paths = Vec::from_iter(facts.files.iter_mut().map(|fact| &mut fact.path));
    let mut probes = Vec::from_iter(&mut facts.probes);
    for fact in &mut facts.folders {
        paths.push(&mut fact.folder);
        probes.extend(&mut fact.present);
    }
    for probe in probes {
        paths.push(&mut probe.path);
        paths.extend(&mut probe.link);
    }
    paths
}

fn move_paths(facts: &mut Facts, moves: &[Move]) {
    for path in paths_in(facts) {
        *path = moved(path, moves);
    }
}

/// Each folder that a variable names, and the one above it, which clang looks at too. No path can equal its stand-in.
fn stand_ins(facts: &Facts) -> Vec<Move> {
    let stand_in = |folder: Bytes| {
        (
            folder.clone(),
            format!("\0{}", Digest::of(&folder).short()).into(),
        )
    };
    let named = variables::folders(facts, &Variables::Own);
    let above = named
        .iter()
        .filter_map(|folder| folder.parent().filter(|above| places::is_private(above)));
    named
        .iter()
        .map(bytes_of)
        .chain(above.map(bytes_of))
        .map(stand_in)
        .collect()
}

fn for_each_part(facts: &mut Facts, mut change: impl FnMut(&mut Facts)) {
    change(facts);
    facts.parts.iter_mut().for_each(change);
}

fn remove_stamps(facts: &mut Facts) {
    facts.files.iter_mut().for_each(|fact| fact.stamp = 0);
    facts.folders.iter_mut().for_each(|fact| fact.stamp = 0);
    for fact in &mut facts.searches {
        fact.stamp = 0;
        fact.variants.clear();
    }
}

fn add_stamps(facts: &mut Facts, start: Start) {
    let stamp = |path: &[u8]| {
        let found = Path::new(".").join(path_of(path)).metadata().ok();
        let settled = found.filter(|found| start.is_after(found) && !places::is_kernels(found));
        settled.as_ref().and_then(proof).unwrap_or(0)
    };
    for fact in &mut facts.files {
        fact.stamp = stamp(&fact.path);
        // A stamp stands for the very text.
        if fact.code.is_some() && digest_of(path_of(&fact.path)) != fact.digest {
            fact.stamp = 0;
        }
    }
    for fact in &mut facts.folders {
        fact.stamp = stamp(&fact.folder);
    }
    for fact in &mut facts.searches {
        let now = searches::repeat(fact, Some(start));
        (fact.stamp, fact.variants) = (now.stamp, now.variants);
    }
}

/// Where a link was swapped meanwhile, the stamp may be of another file than the one that was checked.
fn remove_doubtful_stamps(facts: &mut Facts, routes: &mut Routes) {
    let files = facts
        .files
        .iter_mut()
        .map(|fact| (&fact.path, &mut fact.stamp));
    let folders = facts
        .folders
        .iter_mut()
        .map(|fact| (&fact.folder, &mut fact.stamp));
    for (path, stamp) in files.chain(folders) {
        if routes.has_changed(path_of(path)) {
            *stamp = 0;
        }
    }
}

impl InputSnapshot {
    /// Takes out this machine's stamps, and the folders that its variables name.
    pub fn pack(&mut self) {
        for_each_part(&mut self.0, |facts| {
            remove_stamps(facts);
            let mut moves = stand_ins(facts);
            // Another machine may come to the same file in another way.
            moves.retain(|(folder, _)| {
                !facts.files.iter().any(|fact| fact.path.starts_with(folder))
            });
            move_paths(facts, &moves);
        });
    }

    /// Undoes `pack`. Returns `None` if this process's variables lack one of the folders.
    pub fn unpack(mut self) -> Option<Self> {
        let mut is_whole = true;
        for_each_part(&mut self.0, |facts| {
            remove_stamps(facts);
            let moves = Vec::from_iter(
                stand_ins(facts)
                    .into_iter()
                    .map(|(folder, stand_in)| (stand_in, folder)),
            );
            move_paths(facts, &moves);
            is_whole &= paths_in(facts).iter().all(|path| !path.starts_with(b"\0"));
        });
        is_whole.then_some(self)
    }

    /// A copy that is quick to check on this machine, or else the first thing that differs here.
    pub async fn stamped(&self, cache: Option<&DiskCache>) -> Result<Self, String> {
        let start = Start::now(".".as_ref());
        let mut copy = self.clone();
        for_each_part(&mut copy.0, |facts| add_stamps(facts, start));
        if let Some(change) = self.changes(cache, 1).await.pop() {
            return Err(change);
        }
        let mut routes = Routes::new(start.at_the_earliest());
        for_each_part(&mut copy.0, |facts| {
            remove_doubtful_stamps(facts, &mut routes)
        });
        Ok(copy)
    }

    pub fn installation(&self) -> Option<&Path> {
        (!self.0.installation.is_empty()).then(|| path_of(&self.0.installation))
    }

    /// Notes where the compiler is installed. If that was another folder, its files are now looked for in this one.
    pub fn set_installation(&mut self, new: &Path) {
        let old = std::mem::replace(&mut self.0.installation, bytes_of(new));
        if old.is_empty() || old == self.0.installation {
            return;
        }
        let moves = [(old.clone(), bytes_of(new))];
        for_each_part(&mut self.0, |facts| {
            remove_stamps(facts);
            // Both are real paths, so the folders on the way to them are no links.
            for fact in &mut facts.folders {
                fact.present
                    .retain(|probe| !path_of(&old).starts_with(path_of(&probe.path)));
            }
            move_paths(facts, &moves);
            for result in facts.searches.iter_mut().flat_map(|fact| &mut fact.results) {
                let found = result
                    .found
                    .split(|&byte| byte == 0)
                    .map(|path| moved(path, &moves));
                result.found = Vec::from_iter(found).join(&0).into();
            }
        });
    }

    /// Whether an input or a variable may hold one of the texts, so that the tools need not have derived it.
    pub fn may_have_read(&self, texts: &[&[u8]]) -> bool {
        let has_one = |bytes: &[u8]| texts.iter().any(|text| bytes.contains_str(text));
        variables::values(&self.0, &Variables::Own).any(|value| has_one(value.as_encoded_bytes()))
            || self
                .files()
                .any(|path| text_of(path).is_none_or(|text| has_one(&text)))
    }
}
