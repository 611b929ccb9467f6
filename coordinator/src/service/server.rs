//! Serves the coordinator's gRPC services, with health checks and reflection.

use super::api::{Api, Service};
use super::connections::Connections;
use crate::health::Health;
use futures::StreamExt;
use kfarm_proto::agents_server::AgentsServer;
use kfarm_proto::blobs_server::BlobsServer;
use kfarm_proto::farm_server::FarmServer;
use kfarm_transport::{MAX_MESSAGE_BYTES, root_cause};
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

/// A client that answers no ping for this long has gone, and its calls are cancelled.
const PING_EVERY: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(20);

/// A certificate chain and its key, as PEM.
pub struct Tls {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl Service {
    /// Serves until it is dropped. Calls that are cut short are repeated by their callers.
    pub async fn serve(
        self,
        listener: TcpListener,
        tls: Option<Tls>,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let api = Api {
            service: Arc::new(self),
            common: Arc::default(),
        };
        let mut server = Server::builder()
            .http2_keepalive_interval(Some(PING_EVERY))
            .http2_keepalive_timeout(Some(PING_TIMEOUT));
        let scheme = if tls.is_some() { "https" } else { "http" };
        if let Some(Tls { certificate, key }) = tls {
            let config = ServerTlsConfig::new().identity(Identity::from_pem(certificate, key));
            server = server.tls_config(config).map_err(|error| {
                format!(
                    "cannot use the TLS certificate and key: {}",
                    root_cause(&error)
                )
            })?;
        }
        tracing::info!("listening on {scheme}://{}", listener.local_addr()?);
        let (reporter, health) = tonic_health::server::health_reporter();
        let coordinator = &api.service.coordinator;
        let connections = Connections::new(listener);
        let incoming = futures::stream::repeat(()).then(|()| async {
            std::io::Result::Ok(connections.accept(&coordinator.health).await)
        });
        // The token is checked before any of a request's body is read.
        let tokens = &api.service.tokens;
        let serving = server
            .add_service(health)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?)
            .add_service(InterceptedService::new(
                BlobsServer::new(api.clone()),
                tokens.clone(),
            ))
            .add_service(InterceptedService::new(
                FarmServer::new(api.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES),
                tokens.clone(),
            ))
            .add_service(InterceptedService::new(
                AgentsServer::new(api.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES),
                tokens.clone(),
            ))
            .serve_with_incoming(incoming);

        let upkeep = async {
            futures::join!(
                coordinator.run(),
                connections.report(&coordinator.health),
                report_health(&coordinator.health, reporter)
            )
        };
        tokio::select! {
            served = serving => Ok(served?),
            _ = upkeep => Ok(()),
        }
    }
}

fn reflection() -> tonic_reflection::server::Builder<'static> {
    tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(kfarm_proto::DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
}

/// Tells health checks whether the coordinator has a fault, for as long as it lives.
async fn report_health(health: &Health, reporter: HealthReporter) {
    let mut faults = health.subscribe();
    let mut is_healthy = true;
    loop {
        let status = if is_healthy {
            ServingStatus::Serving
        } else {
            ServingStatus::NotServing
        };
        for name in ["", "kfarm.v1.Farm", "kfarm.v1.Agents", "kfarm.v1.Blobs"] {
            reporter.set_service_status(name, status).await;
        }
        if faults
            .wait_for(|now| now.is_empty() != is_healthy)
            .await
            .is_err()
        {
            return;
        }
        is_healthy = !is_healthy;
    }
}
