//! What a store can learn, and what it can make a launcher do.

use super::machines::{mixed_project, run_as};
use crate::sandbox::Sandbox;
use bstr::ByteSlice;
use kfarm_cache::shared::{Place, SharedStore};
use kfarm_proto::{Digest, Manifest, SharedEntry, StepOutput, StepResult};
use prost::Message;

const STORE: &str = "KFARM_REMOTE=$SANDBOX/store";

#[test]
fn no_variables_value_reaches_a_store() {
    let sandbox = mixed_project();
    let variables = format!(
        "{STORE} SECRET=home-of-ci CPATH=/home-of-ci/include:$HOME/include LIBRARY_PATH=$HOME/lib:$LIBRARY_PATH LANGUAGE=home-of-ci"
    );
    let stats = run_as(&sandbox, "ci", &variables, "make -s -j2 2>/dev/null");
    assert!(stats["remote_writes"].as_u64() > Some(9), "{stats}");
    for file in sandbox.files("store") {
        let entry = SharedEntry::decode(&std::fs::read(file).unwrap()[32..]).unwrap();
        let blobs = entry
            .blobs
            .iter()
            .map(|blob| zstd::decode_all(&blob.frame[..]).unwrap());
        for text in blobs.chain([entry.record.to_vec()]) {
            if let Some(at) = text.find("home-of-ci") {
                panic!(
                    "{:?}",
                    text[at.saturating_sub(200)..text.len().min(at + 200)].as_bstr()
                );
            }
        }
    }
}

/// Rewrites each step's newest result, with sound checksums.
async fn forge(sandbox: &Sandbox, change: impl Fn(&mut StepResult)) {
    let store = SharedStore::at(&Place::Folder(sandbox.path("store")), false, None);
    for file in sandbox.files("store") {
        let (hash, size) = file
            .file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .split_once('-')
            .unwrap();
        let hash = (0..32)
            .map(|at| u8::from_str_radix(&hash[2 * at..][..2], 16).unwrap())
            .collect();
        let key = Digest {
            hash,
            size: size.parse().unwrap(),
        };
        let mut entry = store.entry(&key).await.unwrap();
        let Some(name) = Manifest::decode(entry.record.clone())
            .ok()
            .and_then(|old| old.results.first().cloned())
        else {
            continue;
        };
        let Some(Ok(mut result)) = store.blob(&entry, &name).await.map(StepResult::decode) else {
            continue;
        };
        change(&mut result);
        let results = vec![
            store
                .add_blob(&mut entry, result.encode_to_vec().into())
                .await
                .unwrap(),
        ];
        entry.record = Manifest { results }.encode_to_vec().into();
        store.write(&key, &entry).await.unwrap();
    }
}

fn replace_in_parts(result: &mut StepResult, old: &str, new: &str) {
    for part in &mut result.parts {
        part.contents = part.contents.replace(old, new).into();
    }
}

#[tokio::test]
async fn a_forged_result_writes_and_removes_nothing_else() {
    let sandbox = mixed_project();
    let build = "rm -rf ~/.cache *.o program; make -s c.o plain.o program";
    run_as(&sandbox, "ci", STORE, build);
    sandbox.run("cp -r store sound");
    let file = |name: &'static str| StepOutput {
        name: name.into(),
        ..StepOutput::default()
    };
    let forgeries: [&dyn Fn(&mut StepResult); 5] = [
        &|result| result.files.push(file("../victim")),
        &|result| result.files.push(file("plain.c")),
        &|result| result.removed.push("Makefile".into()),
        &|result| replace_in_parts(result, "\"plain.o\"", "\"../victim\""),
        &|result| {
            result.parts.push(StepOutput {
                contents: "-o\0../victim\0@\0".into(),
                ..file("words of the host's linker")
            })
        },
    ];
    for forgery in forgeries {
        sandbox.run("rm -r store; cp -r sound store");
        forge(&sandbox, forgery).await;
        let stats = run_as(&sandbox, "ci", STORE, build);
        let hits = &stats["step_hits"];
        assert!(
            hits["plan"] != 2 || hits["source"] != 3 || hits["device link"] != 1,
            "{stats}"
        );
        sandbox.run("cd home-of-ci/work; test ! -e ../victim; cmp plain.c ../../project/plain.c; test -e Makefile");
    }

    sandbox.run("rm -r store; mkdir -p store/v1 elsewhere; ln -s $PWD/elsewhere store/v1/shared");
    run_as(&sandbox, "ci", STORE, &format!("{build} 2>/dev/null"));
    assert_eq!(sandbox.files("elsewhere").len(), 0);
}

#[tokio::test]
async fn the_self_check_replaces_a_wrong_shared_result() {
    let sandbox = mixed_project();
    let build = "rm -rf ~/.cache c.o; make -s c.o";
    run_as(&sandbox, "ci", STORE, build);
    let object = sandbox.read("home-of-ci/work/c.o");
    forge(&sandbox, |result| {
        result
            .files
            .iter_mut()
            .for_each(|file| file.contents = "wrong".into())
    })
    .await;
    let checked = run_as(
        &sandbox,
        "ci",
        &format!("{STORE} KFARM_CHECK=1 KFARM_STRICT=0"),
        &format!("{build} 2>/dev/null"),
    );
    assert_eq!(checked["wrong_hits"], 1);
    assert_eq!(run_as(&sandbox, "ci", STORE, build)["remote_hits"], 1);
    assert!(sandbox.read("home-of-ci/work/c.o") == object);
}
