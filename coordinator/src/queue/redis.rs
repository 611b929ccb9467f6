//! The queue that several coordinators share. `queue.lua` holds its logic, and this file carries
//! the arguments.

use super::contract::*;
use super::listener::Listener;
use super::rehearsal::rehearse;
use ::redis::aio::{ConnectionManager, ConnectionManagerConfig};
use ::redis::{Client, RedisResult, Script, ScriptInvocation};
use futures::StreamExt;
use kfarm_proto::FarmStatus;
use kfarm_proto::{AgentStatus, Failure, Origin};
use kfarm_telemetry::OrLog;
use prost::Message;
use std::time::Duration;
use tokio::task::JoinHandle;

/// The library's own half second is too short for a large submission on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(3);

const RECONNECT_AFTER: Duration = Duration::from_millis(100);

/// Earlier releases are not tested.
const OLDEST_RELEASE: u32 = 6;

#[derive(Debug, thiserror::Error)]
pub enum UnfitRedis {
    #[error("it is Redis {0}, and kfarm needs {OLDEST_RELEASE}.0 or later")]
    TooOld(String),
    #[error(transparent)]
    Refuses(#[from] QueueError),
    #[error("it refuses to let the coordinator listen to {0}: {1}")]
    NoChannel(String, ::redis::RedisError),
}

/// `info` is the answer to `INFO server`.
fn check_release(info: &str) -> Result<(), UnfitRedis> {
    let version = info
        .lines()
        .find_map(|line| line.strip_prefix("redis_version:"))
        .unwrap_or_default();
    match version.split('.').next().map(str::parse::<u32>) {
        Some(Ok(release)) if release < OLDEST_RELEASE => {
            Err(UnfitRedis::TooOld(version.to_owned()))
        }
        _ => Ok(()),
    }
}

pub struct RedisQueue {
    client: Client,
    connection: ConnectionManager,
    script: Script,
    channel: String,
    id: u64,
    subscriber: JoinHandle<()>,
}

impl Drop for RedisQueue {
    fn drop(&mut self) {
        self.subscriber.abort();
    }
}

fn encode(verdict: Verdict) -> Vec<u8> {
    kfarm_proto::Verdict::from(verdict).encode_to_vec()
}

fn decode(verdict: &[u8]) -> Verdict {
    kfarm_proto::Verdict::decode(verdict)
        .map_err(Failure::environment)?
        .into()
}

/// Lua's numbers are too short for an id, so the script joins a random part and a count below
/// `MAX_LEASED`.
fn lease_arguments(lease: &Lease) -> [String; 2] {
    [
        lease.key.0.to_string(),
        format!(
            "{}:{}",
            lease.id / MAX_LEASED as u64,
            lease.id % MAX_LEASED as u64
        ),
    ]
}

fn read_standing(found: Option<Vec<u8>>) -> Standing {
    match found.as_deref() {
        None => Standing::Unknown,
        Some([]) => Standing::Pending,
        Some(verdict) => Standing::Ended(decode(verdict)),
    }
}

fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}

/// Passes announcements on until the connection fails or falls silent. Waiters ask about any that
/// are missed.
async fn subscribe(client: &Client, channel: &str, listener: &Listener) -> Option<()> {
    let connect = async {
        let mut subscription = client
            .get_async_pubsub()
            .await
            .or_log("cannot listen to Redis")?;
        subscription
            .subscribe(channel)
            .await
            .or_log("cannot listen to Redis")?;
        Some(subscription.into_on_message())
    };
    let mut messages = tokio::time::timeout(TIMEOUT, connect)
        .await
        .or_log("cannot listen to Redis")??;
    loop {
        let message = tokio::time::timeout(TIMEOUT, messages.next())
            .await
            .or_log("Redis has fallen silent")??;
        let mut parts = message.get_payload_bytes().splitn(2, |&byte| byte == b' ');
        match parts.next().zip(parts.next()) {
            Some((key, verdict)) => {
                listener.ended(&Key(str::from_utf8(key).ok()?.into()), &decode(verdict))
            }
            None => listener.wake(),
        }
    }
}

impl RedisQueue {
    /// Fails if Redis cannot be reached now. Later it reconnects by itself.
    pub async fn connect(url: &str, listener: Listener) -> RedisResult<Self> {
        let client = Client::open(url)?;
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let connection = ConnectionManager::new_with_config(client.clone(), config).await?;
        let channel = format!(
            "kfarm:v1:events:{}",
            client.get_connection_info().redis_settings().db()
        );
        let (own_client, subscribed) = (client.clone(), channel.clone());
        let subscriber = tokio::spawn(async move {
            loop {
                subscribe(&own_client, &subscribed, &listener).await;
                tokio::time::sleep(RECONNECT_AFTER).await;
            }
        });
        Ok(Self {
            client,
            connection,
            script: Script::new(include_str!("queue.lua")),
            channel,
            id: fastrand::u64(..),
            subscriber,
        })
    }

    /// Fails unless this Redis does all that a coordinator will ask of it.
    pub async fn check(&self) -> Result<(), UnfitRedis> {
        let info: RedisResult<String> = ::redis::cmd("INFO")
            .arg("server")
            .query_async(&mut self.connection.clone())
            .await;
        // An ACL need not allow this, since the rehearsal finds an old release too.
        check_release(
            &info
                .or_log("cannot tell Redis's release")
                .unwrap_or_default(),
        )?;
        rehearse(self).await?;
        self.exchange_agents(Vec::new()).await?;
        let listening = async {
            let mut subscription = self.client.get_async_pubsub().await?;
            subscription.subscribe(&self.channel).await
        };
        listening
            .await
            .map_err(|error| UnfitRedis::NoChannel(self.channel.clone(), error))
    }

    fn operation(&self, name: &str) -> ScriptInvocation<'_> {
        let mut invocation = self.script.arg(name);
        invocation.arg(&self.channel);
        invocation
    }

    async fn run<T: ::redis::FromRedisValue>(
        &self,
        invocation: &mut ScriptInvocation<'_>,
    ) -> RedisResult<T> {
        invocation.invoke_async(&mut self.connection.clone()).await
    }
}

#[async_trait::async_trait]
impl Queue for RedisQueue {
    async fn submit(&self, tickets: &[Ticket], limit: usize) -> Result<Vec<Origin>, QueueError> {
        let mut call = self.operation("submit");
        call.arg(limit).arg(millis(INTEREST));
        for Ticket {
            key,
            pool,
            user,
            class,
            action,
        } in tickets
        {
            call.arg(&*key.0)
                .arg(&*pool.0)
                .arg(&*user.0)
                .arg(u32::from(class.0))
                .arg(&action[..]);
        }
        let joined = self
            .run::<Option<Vec<bool>>>(&mut call)
            .await?
            .ok_or(QueueError::Full(limit))?;
        Ok(joined
            .into_iter()
            .map(|joined| {
                if joined {
                    Origin::Joined
                } else {
                    Origin::Executed
                }
            })
            .collect())
    }

    async fn watch(&self, keys: &[Key]) -> Result<Vec<Standing>, QueueError> {
        let keys: Vec<&str> = keys.iter().map(|key| &*key.0).collect();
        let found: Vec<Option<Vec<u8>>> = self
            .run(self.operation("watch").arg(millis(INTEREST)).arg(keys))
            .await?;
        Ok(found.into_iter().map(read_standing).collect())
    }

    async fn lease(
        &self,
        pools: &[Pool],
        count: usize,

        time: Duration,
    ) -> Result<Vec<Leased>, QueueError> {
        let random = fastrand::u64(..) / MAX_LEASED as u64;
        let pools: Vec<&str> = pools.iter().map(|pool| &*pool.0).collect();
        let mut call = self.operation("lease");
        call.arg(count.min(MAX_LEASED))
            .arg(millis(time))
            .arg(random)
            .arg(pools);
        let jobs: Vec<(String, Vec<u8>)> = self.run(&mut call).await?;
        let ids = random * MAX_LEASED as u64..=u64::MAX;
        let mut leased = Vec::new();
        for ((key, action), id) in jobs.into_iter().zip(ids) {
            leased.push(Leased {
                lease: Lease {
                    key: Key(key.into()),
                    id,
                },

                action: action.into(),
            });
        }
        Ok(leased)
    }

    async fn renew(&self, leases: &[Lease], time: Duration) -> Result<Vec<bool>, QueueError> {
        let leases: Vec<String> = leases.iter().flat_map(lease_arguments).collect();
        Ok(self
            .run(self.operation("renew").arg(millis(time)).arg(leases))
            .await?)
    }

    async fn finish(&self, lease: &Lease, verdict: Verdict) -> Result<(), QueueError> {
        let mut call = self.operation("finish");
        call.arg(&lease_arguments(lease))
            .arg(encode(verdict))
            .arg(millis(ECHO));
        Ok(self.run(&mut call).await?)
    }

    async fn release(&self, lease: &Lease, blame: Option<Failure>) -> Result<(), QueueError> {
        let blame = blame
            .map(|failure| encode(Err(failure)))
            .unwrap_or_default();
        let mut call = self.operation("release");
        call.arg(&lease_arguments(lease))
            .arg(blame)
            .arg(MAX_TRIES)
            .arg(millis(ECHO));
        Ok(self.run(&mut call).await?)
    }

    async fn sweep(&self) -> Result<Depth, QueueError> {
        let blame = encode(Err(agents_lost()));
        let (queued, running) = self
            .run(
                self.operation("sweep")
                    .arg(blame)
                    .arg(MAX_TRIES)
                    .arg(millis(ECHO)),
            )
            .await?;
        Ok(Depth { queued, running })
    }

    async fn exchange_agents(&self, own: Vec<AgentStatus>) -> Result<Vec<AgentStatus>, QueueError> {
        let roster = FarmStatus {
            agents: own,
            ..FarmStatus::default()
        }
        .encode_to_vec();
        let others: Vec<Vec<u8>> = self
            .run(
                self.operation("exchange")
                    .arg(self.id)
                    .arg(roster)
                    .arg(millis(ROSTER_LIFE)),
            )
            .await?;
        Ok(others
            .iter()
            .flat_map(|roster| FarmStatus::decode(&roster[..]).unwrap_or_default().agents)
            .collect())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_release_before_6_is_named() {
        let check = |version| {
            super::check_release(&format!(
                "# Server\r\nredis_version:{version}\r\nos:Linux\r\n"
            ))
        };
        assert_eq!(
            check("5.0.3").unwrap_err().to_string(),
            "it is Redis 5.0.3, and kfarm needs 6.0 or later"
        );
        assert!(
            ["6.0.0", "7.0.15", "10.1.0", ""]
                .into_iter()
                .all(|version| check(version).is_ok())
        );
    }
}
