//! The gRPC service `kfarm.v1.Blobs`, which moves blobs into and out of the store.

use super::api::Api;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use kfarm_proto::blobs_server::Blobs;
use kfarm_proto::{Chunk, Digest, Digests, Failure, Uploaded};
use kfarm_telemetry::metrics::COORDINATOR;
use kfarm_transport::{chunks, read_blobs};
use std::collections::HashSet;
use tonic::{Request, Response, Status, Streaming};

pub(super) fn store_failed(error: std::io::Error) -> Status {
    tracing::warn!("the store failed: {error}");
    Status::resource_exhausted(format!("the coordinator's store failed: {error}"))
}

pub(super) fn admit(digest: &Digest, largest: u64) -> Result<(), Status> {
    if !digest.is_well_formed() {
        return Err(Status::invalid_argument(
            "a digest's hash is not 32 bytes long",
        ));
    }
    if digest.size > largest {
        return Err(Status::out_of_range(format!(
            "a blob of {} bytes is past the limit of {largest} (--max-blob)",
            digest.size
        )));
    }
    Ok(())
}

impl Api {
    /// Returns the digest if the store lacks its blob.
    async fn if_missing(&self, digest: Digest) -> Result<Option<Digest>, Status> {
        admit(&digest, self.service.max_blob_bytes)?;
        if self
            .service
            .cache
            .has_blob(&digest)
            .await
            .map_err(store_failed)?
        {
            return Ok(None);
        }
        Ok(Some(digest))
    }

    async fn missing(&self, digests: Vec<Digest>) -> Result<Vec<Digest>, Status> {
        let found: Vec<_> = stream::iter(digests)
            .map(|digest| self.if_missing(digest))
            .buffered(16)
            .try_collect()
            .await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn read_chunks(
        self,
        digest: Digest,
    ) -> Result<BoxStream<'static, Result<Chunk, Status>>, Status> {
        admit(&digest, self.service.max_blob_bytes)?;
        let Some((blob, _)) = self
            .service
            .cache
            .read_expected_blob(&digest)
            .await
            .map_err(store_failed)?
        else {
            return Err(Status::not_found(Failure::missing(&digest).message));
        };
        COORDINATOR
            .blob_bytes
            .add(&[("direction", "out")], blob.frame.len() as u64);
        Ok(stream::iter(chunks(blob).map(Ok)).boxed())
    }
}

#[tonic::async_trait]
impl Blobs for Api {
    async fn find_missing(&self, request: Request<Digests>) -> Result<Response<Digests>, Status> {
        if let Some(mismatch) = request
            .get_ref()
            .other_protocol("this kfarm", "the coordinator")
        {
            return Err(Status::permission_denied(mismatch));
        }
        let Digests {
            digests,
            are_common,
            ..
        } = request.into_inner();
        if !are_common {
            return Ok(Response::new(self.missing(digests).await?.into()));
        }
        let unseen = self.common.unseen(digests);
        let missing = self.missing(unseen.clone()).await?;
        let lacking: HashSet<&Digest> = missing.iter().collect();
        self.common
            .note_stored(unseen.iter().filter(|digest| !lacking.contains(digest)));
        Ok(Response::new(self.common.claim(missing).await.into()))
    }

    async fn upload(
        &self,
        request: Request<Streaming<Chunk>>,
    ) -> Result<Response<Uploaded>, Status> {
        let largest = self.service.max_blob_bytes;
        let mut blobs =
            read_blobs(request.into_inner(), move |digest| admit(digest, largest)).boxed();
        while let Some(blob) = blobs.try_next().await? {
            COORDINATOR
                .blob_bytes
                .add(&[("direction", "in")], blob.frame.len() as u64);
            blob.unpack()
                .await
                .ok_or_else(|| Status::data_loss("a blob does not match its digest"))?;
            let digest = blob.digest.clone();
            self.service
                .cache
                .write_blob(blob)
                .await
                .map_err(store_failed)?;
            self.common.note_arrival(&digest);
        }
        Ok(Response::new(Uploaded {}))
    }

    type DownloadStream = BoxStream<'static, Result<Chunk, Status>>;

    async fn download(
        &self,
        request: Request<Digests>,
    ) -> Result<Response<Self::DownloadStream>, Status> {
        let api = self.clone();
        let blobs = stream::iter(request.into_inner().digests)
            .map(move |digest| api.clone().read_chunks(digest));
        Ok(Response::new(blobs.buffered(4).try_flatten().boxed()))
    }
}
