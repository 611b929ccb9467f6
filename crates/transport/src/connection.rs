//! An authenticated channel to one coordinator.

use crate::address::Address;
use crate::chunks::{chunks, read_blobs};
use crate::fault::{Fault, is_of_tls, root_cause};
use crate::token::Token;
use futures::TryStreamExt;
use kfarm_cache::{Packed, Store};
use kfarm_proto::agents_client::AgentsClient;
use kfarm_proto::blobs_client::BlobsClient;
use kfarm_proto::farm_client::FarmClient;
use kfarm_proto::{Digest, Digests, Failure};
use kfarm_proto::{FarmStatus, FoundEntry, StatusRequest};
use kfarm_telemetry::metrics::AGENT;
use std::collections::HashSet;
use std::time::Duration;
use tonic::metadata::{AsciiMetadataValue, BinaryMetadataValue};
use tonic::service::interceptor::{InterceptedService, Interceptor};
use tonic::transport::Channel;
use tonic::{Request, Status};

/// Blobs are streamed. The largest message is the list of a module's symbols.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub const USER_HEADER: &str = "kfarm-user-bin";
pub const TRACE_HEADER: &str = "traceparent";
pub const PRIORITY_HEADER: &str = "kfarm-priority";
pub const BATCH_PRIORITY: &str = "batch";

#[derive(Clone)]
pub struct Credentials {
    authorization: AsciiMetadataValue,
    user: BinaryMetadataValue,
    is_batch: bool,
}

impl Interceptor for Credentials {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request
            .metadata_mut()
            .insert("authorization", self.authorization.clone());
        request
            .metadata_mut()
            .insert_bin(USER_HEADER, self.user.clone());
        if let Some(parent) =
            kfarm_telemetry::current().and_then(|parent| parent.to_string().parse().ok())
        {
            request.metadata_mut().insert(TRACE_HEADER, parent);
        }
        if self.is_batch {
            request.metadata_mut().insert(
                PRIORITY_HEADER,
                AsciiMetadataValue::from_static(BATCH_PRIORITY),
            );
        }
        Ok(request)
    }
}

type Service = InterceptedService<Channel, Credentials>;

/// Clones share one HTTP/2 connection.
#[derive(Clone)]
pub struct Connection {
    channel: Channel,
    credentials: Credentials,
    pub address: Address,
}

impl Connection {
    /// Connects to the first of the coordinators that answers and accepts the token. Each is tried
    /// a moment after the one before, so a dead one costs little.
    pub async fn open(
        addresses: &[Address],
        token: &Token,
        user: &str,
        timeout: Duration,
    ) -> Result<Self, Fault> {
        Ok(Self::open_and_read(addresses, token, user, timeout, None)
            .await?
            .0)
    }

    /// As `open`, but an entry is asked for in the same round trip.
    pub(crate) async fn open_and_read(
        addresses: &[Address],
        token: &Token,
        user: &str,
        timeout: Duration,
        key: Option<&Digest>,
    ) -> Result<(Self, Option<FoundEntry>), Fault> {
        let mut authorization: AsciiMetadataValue =
            token.header().parse().map_err(Failure::invalid)?;
        authorization.set_sensitive(true);
        let credentials = &Credentials {
            authorization,
            user: BinaryMetadataValue::from_bytes(user.as_bytes()),
            is_batch: false,
        };
        let attempts = (0..).zip(addresses).map(|(place, address)| {
            Box::pin(async move {
                if place > 0 {
                    tokio::time::sleep((timeout / 2).min(Duration::from_millis(50) * place)).await;
                }
                Self::greet(address, credentials.clone(), key)
                    .await
                    .map_err(|fault| match fault {
                        Fault::Unreachable(cause) => {
                            Fault::Unreachable(format!("cannot reach {address}: {cause}"))
                        }
                        other => other,
                    })
            })
        });
        let answer = tokio::time::timeout(timeout, futures::future::select_ok(attempts))
            .await
            .map_err(|_| {
                let names: Vec<String> = addresses.iter().map(Address::to_string).collect();
                Fault::Unreachable(format!(
                    "no answer from {} in {timeout:?}",
                    names.join(" or ")
                ))
            });
        Ok(answer??.0)
    }

    /// The kernel accepts connections for a frozen process, so only an answer counts.
    async fn greet(
        address: &Address,
        credentials: Credentials,
        key: Option<&Digest>,
    ) -> Result<(Self, Option<FoundEntry>), Fault> {
        let channel =
            address
                .endpoint
                .connect()
                .await
                .map_err(|error| match root_cause(&error) {
                    cause if is_of_tls(&error) => {
                        Fault::Denied(format!("cannot set up TLS with {address}: {cause}"))
                    }
                    cause => Fault::Unreachable(cause),
                })?;
        let connection = Self {
            channel,
            credentials,
            address: address.clone(),
        };
        let read = async { connection.farm().read_entry(key?.clone()).await.ok() };
        let (greeted, found) = futures::join!(connection.missing(Vec::new().into()), read);
        match greeted {
            Ok(_) => Ok((connection, found.map(tonic::Response::into_inner))),
            Err(Fault::Denied(cause)) => Err(Fault::Denied(format!("{address} says: {cause}"))),
            Err(fault) => Err(fault),
        }
    }

    /// Marks the connection as a batch's, whose jobs let all others go first.
    pub(crate) fn for_batch(mut self) -> Self {
        self.credentials.is_batch = true;
        self
    }

    fn service(&self) -> Service {
        InterceptedService::new(self.channel.clone(), self.credentials.clone())
    }

    pub fn farm(&self) -> FarmClient<Service> {
        FarmClient::new(self.service()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn agents(&self) -> AgentsClient<Service> {
        AgentsClient::new(self.service()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn blobs(&self) -> BlobsClient<Service> {
        BlobsClient::new(self.service())
    }

    pub async fn status(&self) -> Result<FarmStatus, Fault> {
        let status = self.farm().get_status(StatusRequest::default()).await?;
        Ok(status.into_inner())
    }

    /// Those of the blobs that the coordinator lacks.
    pub async fn missing(&self, digests: Digests) -> Result<Vec<Digest>, Fault> {
        let missing = self.blobs().find_missing(digests).await?.into_inner();
        match missing.other_protocol("the coordinator", "this kfarm") {
            Some(mismatch) => Err(Fault::Denied(mismatch)),
            None => Ok(missing.digests),
        }
    }

    /// Uploads those of the blobs that the coordinator lacks.
    pub async fn push(&self, store: &Store, digests: Vec<Digest>) -> Result<(), Fault> {
        if digests.is_empty() {
            return Ok(());
        }
        self.upload(store, self.missing(digests.into()).await?)
            .await
    }

    pub async fn upload(&self, store: &Store, digests: Vec<Digest>) -> Result<(), Fault> {
        let mut upload = Vec::new();
        for digest in digests {
            let contents = store.blob(Some(&digest)).await?;
            upload.extend(chunks(
                Packed::new(digest, contents)
                    .await
                    .map_err(Failure::environment)?,
            ));
        }
        if !upload.is_empty() {
            AGENT.blob_bytes.add(
                &[("direction", "out")],
                upload.iter().map(|chunk| chunk.data.len() as u64).sum(),
            );
            self.blobs().upload(futures::stream::iter(upload)).await?;
        }
        Ok(())
    }

    /// Downloads those of the blobs that the store lacks.
    pub async fn pull(&self, store: &Store, wanted: Vec<Digest>) -> Result<(), Fault> {
        let mut digests = HashSet::new();
        for digest in wanted {
            if !store.has_blob(&digest).await {
                digests.insert(digest);
            }
        }
        if digests.is_empty() {
            return Ok(());
        }
        let stream = self
            .blobs()
            .download(Digests::from(Vec::from_iter(digests.clone())))
            .await?
            .into_inner();
        let mut blobs = std::pin::pin!(read_blobs(stream, |digest| check_asked_for(
            digest, &digests
        )));
        for digest in &digests {
            let blob = blobs
                .try_next()
                .await?
                .ok_or_else(|| Failure::missing(digest))?;
            AGENT
                .blob_bytes
                .add(&[("direction", "in")], blob.frame.len() as u64);
            store.accept(blob).await?;
        }
        Ok(())
    }
}

fn check_asked_for(digest: &Digest, asked: &HashSet<Digest>) -> Result<(), Status> {
    if !asked.contains(digest) {
        return Err(Status::data_loss("a stray blob"));
    }
    Ok(())
}
