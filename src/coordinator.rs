//! `kfarm coordinator`

use crate::hosting;
use crate::output::Outcome;
use crate::values::size;
use kfarm_cache::{DiskCache, S3, Store};
use kfarm_coordinator::queue::{MemoryQueue, Queue, RedisQueue};
use kfarm_coordinator::service::{Role, Service, Tls, Tokens, Traces};
use kfarm_coordinator::{Coordinator, Listener, Policy};
use kfarm_dashboard::{Dashboard, FarmSource, NoStatus};
use kfarm_settings::{AGENT_TOKEN, REDIS_URL, Settings, TOKEN};
use kfarm_telemetry::metrics::COORDINATOR;
use kfarm_telemetry::{Exporter, History};
use kfarm_transport::{Token, TokenError};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The address to serve on. Port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:7420", value_name = "HOST:PORT")]
    listen: String,
    /// Write the port into this file once it is open
    #[arg(long, value_name = "FILE")]
    port_file: Option<PathBuf>,
    /// The Redis that holds the queue, which several coordinators can share [default: a queue in
    /// memory]
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    /// Where blobs and results are kept [default: `store` in KFARM_DIR]
    #[arg(long, value_name = "DIR|s3://BUCKET[/PREFIX]")]
    store: Option<String>,
    /// Past this, what was used least recently is evicted
    #[arg(long, default_value = "50GiB", value_parser = size, value_name = "SIZE")]
    store_size: u64,
    /// A file of named tokens, with lines `client NAME TOKEN` and `agent NAME TOKEN`
    #[arg(long, value_name = "FILE")]
    tokens: Option<PathBuf>,
    /// The certificate chain, as PEM. Needed to listen beyond loopback
    #[arg(long, requires = "tls_key", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, requires = "tls_cert", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Listen beyond loopback without TLS
    #[arg(long)]
    insecure: bool,
    /// Serve Prometheus metrics, /healthz and /readyz here, without a token
    #[arg(long, value_name = "HOST:PORT")]
    metrics: Option<String>,
    /// Serve the dashboard here, for whoever has a client's token
    #[arg(long, value_name = "HOST:PORT", num_args = 0..=1, default_missing_value = "127.0.0.1:7422")]
    dashboard: Option<String>,
    /// How long an agent may be silent before its jobs go to others
    #[arg(long, default_value = "10s", value_parser = lease, value_name = "TIME")]
    lease: Duration,
    /// The largest blob that is accepted
    #[arg(long, default_value = "1GiB", value_parser = size, value_name = "SIZE")]
    max_blob: u64,
    /// The largest device module that is split
    #[arg(long, default_value = "512MiB", value_parser = size, value_name = "SIZE")]
    max_module: u64,
    /// The most jobs that may be queued or running
    #[arg(long, default_value_t = 100_000, value_name = "COUNT")]
    max_jobs: usize,
}

fn lease(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(2)..=Duration::from_secs(3600);
    humantime::parse_duration(text)
        .ok()
        .filter(|time| allowed.contains(time))
        .ok_or("not a time from 2s to 1h".into())
}

fn unusable_store(place: &str, error: &std::io::Error) -> String {
    format!("cannot use the store {place}: {error}")
}

impl Arguments {
    fn tokens(&self) -> Outcome<Tokens> {
        let mut tokens = Tokens::default();
        if let Some(path) = &self.tokens {
            let text = kfarm_settings::read_text(path)
                .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            tokens.add_file(&text)?;
        }
        for (role, variable) in [(Role::Client, TOKEN.name), (Role::Agent, AGENT_TOKEN.name)] {
            match Token::from_env(variable) {
                Ok(token) => tokens.add(role, None, &token)?,
                Err(TokenError::Missing(_)) if tokens.has(role) => {}
                Err(missing @ TokenError::Missing(_)) => Err(format!(
                    "{missing}\nkfarm: hint: give clients and agents each a long random token, or use --tokens"
                ))?,
                Err(error) => Err(error)?,
            }
        }
        Ok(tokens)
    }

    async fn cache(&self, settings: &Settings) -> Outcome<DiskCache> {
        let default = settings
            .dir
            .as_ref()
            .map(|dir| dir.join("store").display().to_string());
        let place = self
            .store
            .clone()
            .or(default)
            .ok_or("there is no cache folder: give --store")?;

        let cache = match place.split_once("://") {
            Some(("s3", bucket)) => DiskCache::new(
                S3::new(bucket, |name| std::env::var(name).ok())
                    .map_err(|error| unusable_store(&place, &error))?,
            ),
            Some(_) => Err("--store must be a folder or s3://BUCKET")?,
            None => DiskCache::in_folder(place.as_ref()),
        };
        match cache.check_writable().await {
            // Eviction will make room.
            Err(error) if error.kind() != std::io::ErrorKind::StorageFull => {
                Err(unusable_store(&place, &error))?
            }
            _ => Ok(cache),
        }
    }

    async fn queue(&self, listener: Listener) -> Outcome<Box<dyn Queue>> {
        let Some(url) = self.redis.clone().or_else(|| {
            std::env::var(REDIS_URL.name)
                .ok()
                .filter(|url| !url.is_empty())
        }) else {
            return Ok(Box::new(MemoryQueue::new(listener)));
        };
        // The address may hold a password, so no message repeats it.
        let queue = RedisQueue::connect(&url, listener)
            .await
            .map_err(|error| format!("cannot use Redis: {error}"))?;
        let hint =
            "kfarm: hint: operations.md says which release and which ACL the coordinator needs";
        queue
            .check()
            .await
            .map_err(|error| format!("cannot use Redis: {error}\n{hint}"))?;
        Ok(Box::new(queue))
    }

    async fn start_telemetry(
        &self,
        settings: &Settings,
        coordinator: &Arc<Coordinator>,
        tokens: Tokens,
    ) -> Outcome<Traces> {
        if let Some(port) = hosting::metrics_port(self.metrics.as_deref()).await? {
            tokio::spawn(COORDINATOR.serve(port));
        }
        // Only the dashboard reads this history. It lies apart from that of a launcher with the
        // same KFARM_DIR.
        let dir = settings
            .writable_dir()
            .filter(|_| self.dashboard.is_some() && settings.history_size > 0);
        let history = dir.map(|dir| History::new(&dir.join("farm"), settings.history_size));
        if let Some(address) = &self.dashboard {
            let history = history.clone().ok_or(
                "the dashboard needs a history: set KFARM_DIR, and KFARM_HISTORY_SIZE above 0",
            )?;
            let port =
                crate::dashboard::open_port(address, self.insecure || settings.security.insecure)
                    .await?;
            tracing::info!("dashboard at http://{}/", port.local_addr()?);
            let coordinator = coordinator.clone();
            let farm: FarmSource = Box::new(move || {
                let coordinator = coordinator.clone();
                Box::pin(async move {
                    Ok(crate::status::as_json(
                        &coordinator
                            .status()
                            .await
                            .map_err(|failure| NoStatus::Unanswered(failure.message))?,
                    ))
                })
            });
            tokio::spawn(
                Dashboard::new(history, Some(farm), move |header| {
                    tokens.admits_client(header)
                })
                .serve(port),
            );
        }
        // A variable that is meant for another program must not keep a farm from starting.
        let mut exporter = None;
        if Exporter::is_wanted() {
            match Exporter::from_env() {
                Ok(made) => exporter = Some(made),
                Err(error) => tracing::warn!("cannot export traces: {error}"),
            }
        }
        Ok(Traces::start(history, exporter))
    }

    pub async fn run(self, settings: Settings) -> Outcome {
        let tokens = self.tokens()?;
        let tls = match self.tls_cert.as_deref().zip(self.tls_key.as_deref()) {
            Some((certificate, key)) => Some(Tls {
                certificate: fs_err::read(certificate)?,
                key: fs_err::read(key)?,
            }),
            None => None,
        };
        let addresses = hosting::resolve(&self.listen).await?;
        let allows_plain_text = self.insecure || settings.security.insecure;
        if tls.is_none() && !allows_plain_text && !hosting::is_loopback(&addresses) {
            let hint = "kfarm: hint: give --tls-cert and --tls-key, or --insecure on a network that you trust";
            Err(format!(
                "{} is not a loopback address, so it needs TLS\n{hint}",
                self.listen
            ))?;
        }
        let cache = self.cache(&settings).await?;
        let listener = Listener::default();
        let policy = Policy {
            lease: self.lease,
            max_jobs: self.max_jobs,
            max_module_bytes: self.max_module,
        };
        let coordinator = Arc::new(Coordinator::new(
            Store::shared(cache.clone()),
            self.queue(listener.clone()).await?,
            listener,
            policy,
        ));
        let traces = self
            .start_telemetry(&settings, &coordinator, tokens.clone())
            .await?;

        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let socket = TcpListener::bind(&addresses[..])
            .await
            .map_err(|error| hosting::cannot_listen(&self.listen, &error))?;
        if let Some(path) = &self.port_file {
            fs_err::write(path, format!("{}\n", socket.local_addr()?.port()))?;
        }
        tokio::spawn(
            cache
                .clone()
                .keep_within(settings.capacity(self.store_size)),
        );
        let service = Service {
            coordinator,
            cache,
            tokens,
            max_blob_bytes: self.max_blob,
            traces,
        };
        tokio::select! {
            served = service.serve(socket, tls) => served,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    }
}
