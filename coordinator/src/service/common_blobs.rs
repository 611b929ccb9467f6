//! Remembers for a moment which headers the store has, and which are on their way.
//!
//! The compiles of a parallel build all ask for the same few hundred headers at once. Without this,
//! each would upload them, and the store would be asked for each many times a second.

use kfarm_proto::Digest;
use std::collections::HashMap;
use tokio::sync::watch;
use tokio::time::{Duration, Instant, timeout};

/// How long a blob counts as stored, and how long a client has to upload one.
const REMEMBERED_FOR: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Stored,
    OnItsWay,
}

type Known = HashMap<Digest, (State, Instant)>;

#[derive(Default)]
pub(super) struct CommonBlobs(watch::Sender<Known>);

fn is_stored(known: &Known, digest: &Digest) -> bool {
    matches!(known.get(digest), Some((State::Stored, _)))
}

impl CommonBlobs {
    /// Leaves out the blobs that the store was just seen to have.
    pub fn unseen(&self, mut digests: Vec<Digest>) -> Vec<Digest> {
        self.0.send_if_modified(|known| {
            known.retain(|_, (_, since)| since.elapsed() < REMEMBERED_FOR);
            digests.retain(|digest| !is_stored(known, digest));
            false
        });
        digests
    }

    pub fn note_stored<'a>(&self, digests: impl IntoIterator<Item = &'a Digest>) {
        let stored = (State::Stored, Instant::now());
        self.0.send_modify(|known| {
            known.extend(digests.into_iter().map(|digest| (digest.clone(), stored)));
        });
    }

    /// Call this for each upload.
    pub fn note_arrival(&self, digest: &Digest) {
        if self.0.borrow().contains_key(digest) {
            self.note_stored([digest]);
        }
    }

    /// Those of the missing blobs that this caller is to upload. It waits only for callers that
    /// came before it, so no two wait for each other.
    pub async fn claim(&self, missing: Vec<Digest>) -> Vec<Digest> {
        let mut own = Vec::new();
        let mut awaited = Vec::new();
        self.0.send_if_modified(|known| {
            for digest in missing {
                if known.contains_key(&digest) {
                    awaited.push(digest);
                } else {
                    known.insert(digest.clone(), (State::OnItsWay, Instant::now()));
                    own.push(digest);
                }
            }
            false
        });
        let mut changes = self.0.subscribe();
        let arrivals = changes.wait_for(|known| {
            awaited.retain(|digest| !is_stored(known, digest));
            awaited.is_empty()
        });
        if timeout(REMEMBERED_FOR, arrivals).await.is_err() {
            tracing::debug!("another client's upload is late");
        }
        [own, awaited].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_blob_is_asked_of_a_second_client_only_if_the_first_does_not_send_it() {
        let [sent, dropped, own] = [b"a", b"b", b"c"].map(|text| Digest::of(text));
        let common = CommonBlobs::default();
        let both = vec![sent.clone(), dropped.clone()];
        assert_eq!(common.claim(both.clone()).await, both);
        let second = common.claim(vec![sent.clone(), dropped.clone(), own.clone()]);
        let (asked, ()) = futures::join!(second, async { common.note_arrival(&sent) });
        assert_eq!(asked, [own, dropped]);
        assert_eq!(common.unseen(both.clone()), both);
    }
}
