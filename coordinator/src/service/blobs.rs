//! `kfarm.v1.Blobs`

use super::Api;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use kfarm_proto::blobs_server::Blobs;
use kfarm_proto::{Chunk, Digest, Digests, Failure, Uploaded};
use kfarm_telemetry::metrics::COORDINATOR;
use kfarm_transport::{chunks, read_blobs};
use tonic::{Request, Response, Status, Streaming};

fn store_failed(error: std::io::Error) -> Status {
    tracing::warn!("the store failed: {error}");
    Status::resource_exhausted(format!("the coordinator's store failed: {error}"))
}

fn admit(digest: &Digest, largest: u64) -> Result<(), Status> {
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

#[tonic::async_trait]
impl Blobs for Api {
    async fn find_missing(&self, request: Request<Digests>) -> Result<Response<Digests>, Status> {
        let look = |digest: Digest| async move {
            admit(&digest, self.0.max_blob_bytes)?;
            Ok::<_, Status>(
                (!self.0.cache.has_blob(&digest).await.map_err(store_failed)?).then_some(digest),
            )
        };
        let found: Vec<_> = stream::iter(request.into_inner().digests)
            .map(look)
            .buffered(16)
            .try_collect()
            .await?;
        Ok(Response::new(Digests {
            digests: found.into_iter().flatten().collect(),
        }))
    }

    async fn upload(
        &self,
        request: Request<Streaming<Chunk>>,
    ) -> Result<Response<Uploaded>, Status> {
        let largest = self.0.max_blob_bytes;
        let mut blobs =
            read_blobs(request.into_inner(), move |digest| admit(digest, largest)).boxed();
        while let Some(blob) = blobs.try_next().await? {
            COORDINATOR
                .blob_bytes
                .add(&[("direction", "in")], blob.frame.len() as u64);
            blob.unpack()
                .await
                .ok_or_else(|| Status::data_loss("a blob does not match its digest"))?;
            self.0.cache.write_blob(blob).await.map_err(store_failed)?;
        }
        Ok(Response::new(Uploaded {}))
    }

    type DownloadStream = BoxStream<'static, Result<Chunk, Status>>;

    async fn download(
        &self,
        request: Request<Digests>,
    ) -> Result<Response<Self::DownloadStream>, Status> {
        let service = self.0.clone();
        let read = move |digest: Digest| {
            let service = service.clone();
            async move {
                admit(&digest, service.max_blob_bytes)?;
                let found = service
                    .cache
                    .read_blob(&digest)
                    .await
                    .map_err(store_failed)?;
                let (blob, _) =
                    found.ok_or_else(|| Status::not_found(Failure::missing(&digest).message))?;
                COORDINATOR
                    .blob_bytes
                    .add(&[("direction", "out")], blob.frame.len() as u64);
                Ok::<_, Status>(stream::iter(chunks(blob).map(Ok)))
            }
        };
        Ok(Response::new(
            stream::iter(request.into_inner().digests)
                .map(read)
                .buffered(4)
                .try_flatten()
                .boxed(),
        ))
    }
}
