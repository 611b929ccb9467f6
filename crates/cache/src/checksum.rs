//! A record as it is stored: a checksum, and then a message.

use bytes::Bytes;
use kfarm_proto::Digest;
use prost::Message;

/// Covers the key too, so that a sound record under the wrong name is a miss.
fn checksum(key: &Digest, body: &[u8]) -> blake3::Hash {
    blake3::Hasher::new()
        .update(key.to_string().as_bytes())
        .update(b"\n")
        .update(body)
        .finalize()
}

pub(crate) fn seal(key: &Digest, record: &impl Message) -> Bytes {
    let body = record.encode_to_vec();
    [checksum(key, &body).as_bytes(), &body[..]].concat().into()
}

/// Returns `None` if the record is damaged.
pub(crate) fn unseal<M: Message + Default>(key: &Digest, contents: Bytes) -> Option<M> {
    match contents.split_at_checked(blake3::OUT_LEN) {
        Some((sum, body)) if checksum(key, body) == *sum => {
            M::decode(contents.slice(blake3::OUT_LEN..)).ok()
        }
        _ => {
            tracing::debug!("ignoring the damaged record {}", key.short());
            None
        }
    }
}
