//! Cuts blobs into chunks that fit in gRPC messages, and joins them again.

use futures::{Stream, TryStreamExt};
use kfarm_cache::Packed;
use kfarm_proto::{Chunk, Digest};
use tonic::Status;

const CHUNK: usize = 1 << 20;

pub fn chunks(blob: Packed) -> impl Iterator<Item = Chunk> {
    let length = blob.frame.len();
    (0..length.max(1)).step_by(CHUNK).map(move |start| Chunk {
        digest: if start == 0 {
            Some(blob.digest.clone())
        } else {
            None
        },
        data: blob.frame.slice(start..length.min(start + CHUNK)),
        last: start + CHUNK >= length,
    })
}

/// The blobs in a stream, not yet checked against their digests. `admit` sees each digest before
/// its blob is read.
pub fn read_blobs<S: Stream<Item = Result<Chunk, Status>> + Unpin>(
    chunks: S,
    admit: impl Fn(&Digest) -> Result<(), Status> + Copy,
) -> impl Stream<Item = Result<Packed, Status>> {
    futures::stream::try_unfold(chunks, move |mut chunks: S| async move {
        let Some(mut chunk) = chunks.try_next().await? else {
            return Ok(None);
        };
        let digest = chunk
            .digest
            .take()
            .ok_or_else(|| Status::invalid_argument("a blob's first chunk has no digest"))?;
        admit(&digest)?;
        let mut frame = Vec::new();
        loop {
            frame.extend(&chunk.data);
            if frame.len() as u64 > Packed::longest_frame(digest.size) {
                return Err(Status::data_loss("a blob is longer than its digest says"));
            }
            if chunk.last {
                return Ok(Some((
                    Packed {
                        digest,
                        frame: frame.into(),
                    },
                    chunks,
                )));
            }
            chunk = chunks
                .try_next()
                .await?
                .ok_or_else(|| Status::data_loss("the stream ends inside a blob"))?;
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;
    use proptest::prelude::*;

    fn read(chunks: Vec<Chunk>) -> Result<Vec<Packed>, Status> {
        read_blobs(
            futures::stream::iter(chunks.into_iter().map(Ok)),
            |_| Ok(()),
        )
        .try_collect()
        .now_or_never()
        .unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 16, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn blobs_of_any_length_come_back_whole_or_not_at_all(
            lengths in prop::collection::vec(prop::sample::select(vec![0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK]), 1..4),
        ) {
            let blob = |length: &usize| {
                let frame = vec![*length as u8; *length];
                Packed { digest: Digest::of(&frame), frame: frame.into() }
            };
            let mut sent: Vec<Chunk> = lengths.iter().map(blob).flat_map(chunks).collect();
            prop_assert!(read(sent.clone()).unwrap().iter().map(|blob| Digest::of(&blob.frame)).eq(lengths.iter().map(|at| blob(at).digest)));
            sent.last_mut().unwrap().last = false;
            prop_assert!(read(sent).is_err());
        }
    }
}
