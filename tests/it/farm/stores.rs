//! One contract for both places where a store can lie.

use super::servers;
use super::site::{COMPILE, Site};
use crate::sandbox::{Sandbox, wait_until};
use kfarm_cache::{Amount, Directory, DiskCache, S3, StorageBackend, Store};
use kfarm_proto::{ActionResult, Digest};
use std::time::Duration;

async fn contract<M: StorageBackend + 'static>(open: impl Fn() -> M) {
    let backend = open();
    let cache = DiskCache::new(open());
    let store = Store::shared(cache.clone());
    let mut blobs = Vec::new();
    for name in ["old", "used", "new"] {
        blobs.push(store.put_blob(name.into()).await.unwrap());
        // S3 keeps times in seconds.
        tokio::time::sleep(Duration::from_millis(1100)).await;
    }
    let amount = |files| Amount {
        bytes: files * 4096,
        files,
    };
    assert_eq!(cache.evict(amount(3)).await.unwrap(), amount(3));
    assert_eq!(store.blob(Some(&blobs[1])).await.unwrap(), "used");
    assert_eq!(cache.evict(amount(2)).await.unwrap(), amount(1));
    assert_eq!(
        futures::future::join_all(blobs.iter().map(|blob| store.has_blob(blob))).await,
        [false, true, false]
    );

    let action = Digest::of(b"action");
    let result = |blob: &Digest| ActionResult {
        output: Some(blob.clone()),
        ..ActionResult::default()
    };
    assert!(store.publish(&action, &result(&blobs[0])).await.is_err());
    store.publish(&action, &result(&blobs[1])).await.unwrap();
    assert_eq!(store.result(&action).await, Some(result(&blobs[1])));

    let stored = backend.list("v1/blobs").await.unwrap().remove(0).name;
    backend.write(&stored, "damaged".into()).await.unwrap();
    assert!(store.blob(Some(&blobs[1])).await.is_err());
    assert_eq!(
        (
            backend.read(&stored).await.unwrap(),
            store.result(&action).await
        ),
        (None, None)
    );
    backend.remove(&stored).await.unwrap();
}

#[tokio::test]
async fn a_directory_keeps_it() {
    let sandbox = Sandbox::new();
    contract(|| Directory::new(&sandbox.path("store"))).await;
}

#[tokio::test]
async fn a_bucket_keeps_it() {
    let sandbox = Sandbox::new();
    let (_server, variables) = servers::s3(&sandbox);
    let variables = std::collections::HashMap::<_, _>::from_iter(variables);
    contract(|| S3::new("farm/prefix", |name| variables.get(name).cloned()).unwrap()).await;
}

#[test]
fn a_coordinator_holds_its_store_to_the_limit() {
    let site = Site::new();
    let _farm = (site.coordinator("--store-size 800k"), site.agent("one"));
    site.build();
    let held = || {
        site.files("coordinator")
            .iter()
            .filter_map(|file| Some(file.metadata().ok()?.len().next_multiple_of(4096)))
            .sum::<u64>()
    };
    let first = site.files("coordinator/store/v1/results");
    for number in 0..16 {
        site.run(&format!(
            "{}sed -i 's/a = [0-9]*;/a = 1{number};/; s/b += [0-9]*/b += 2{number}/' two-kernels.c; {COMPILE}",
            site.as_client()
        ));
    }
    wait_until("eviction", || held() <= 800 << 10);
    assert!(first.len() == 3 && first.iter().all(|result| !result.exists()));
}

#[tokio::test]
async fn a_blob_that_another_coordinator_stored_is_found_on_nfs() {
    let site = Site::new();
    let on_nfs = format!("env {}", site.with_stale_misses("/blobs/"));
    let _coordinator = site.coordinator_at(site.port, &on_nfs, "--store $PWD/store");
    let connection = site.connect(super::site::CLIENT_TOKEN).await.unwrap();
    let digests = vec![Digest::of(b"late")];
    assert_eq!(
        connection.missing(digests.clone().into()).await.unwrap(),
        digests
    );
    let other = Store::shared(DiskCache::in_folder(&site.path("store")));
    other.put_blob("late".into()).await.unwrap();
    connection.pull(&Store::local(None), digests).await.unwrap();
}
