//! One contract for the queue in memory and the queue in a real Redis.

use kfarm_coordinator::Listener;
use kfarm_coordinator::queue::*;
use kfarm_proto::{ActionResult, AgentStatus, Digest, Failure, Origin};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

const LONG: Duration = Duration::from_secs(600);

fn key(name: &str) -> Key {
    Key::from(&Digest::of(name.as_bytes()))
}

fn ticket(name: &str, pool: &str, user: &str, weight: u64) -> Ticket {
    Ticket {
        key: key(name),
        pool: Pool::of(pool),
        user: User::of(user),
        class: Class::of(weight),
        action: name.to_owned().into(),
    }
}

async fn submit(queue: &dyn Queue, name: &str) -> Origin {
    queue
        .submit(&[ticket(name, "p", "u", 1)], 100)
        .await
        .unwrap()[0]
}

async fn lease(queue: &dyn Queue, time: Duration) -> Option<Lease> {
    queue
        .lease(&[Pool::of("p")], 1, time)
        .await
        .unwrap()
        .pop()
        .map(|leased| leased.lease)
}

async fn standing(queue: &dyn Queue, name: &str) -> Standing {
    queue.watch(&[key(name)]).await.unwrap().remove(0)
}

/// Leases all that it can and ends it. Returns the names, in order.
async fn take(queue: &dyn Queue, pools: &[&str]) -> String {
    let pools: Vec<Pool> = pools.iter().map(|name| Pool::of(name)).collect();
    let mut names = String::new();
    for leased in queue.lease(&pools, 100, LONG).await.unwrap() {
        queue
            .finish(&leased.lease, Ok(ActionResult::default()))
            .await
            .unwrap();
        names += str::from_utf8(&leased.action).unwrap();
    }
    names
}

async fn order(queue: &dyn Queue) {
    let jobs = [
        ("a", "p", 5),
        ("b", "q", 900),
        ("c", "p", 5),
        ("d", "p", u64::MAX),
        ("e", "other", 7),
    ];
    queue
        .submit(
            &jobs.map(|(name, pool, weight)| ticket(name, pool, "u", weight)),
            100,
        )
        .await
        .unwrap();
    let heaviest = lease(queue, LONG).await.unwrap();
    assert_eq!(heaviest.key, key("d"));
    queue.release(&heaviest, None).await.unwrap();
    assert_eq!(take(queue, &["p", "q"]).await, "dbac");
    assert_eq!(take(queue, &["other"]).await, "e");
}

async fn fairness(queue: &dyn Queue) {
    queue
        .submit(
            &["A", "B", "C", "D"].map(|name| ticket(name, "p", "first", 900)),
            100,
        )
        .await
        .unwrap();
    queue
        .submit(&["x", "y"].map(|name| ticket(name, "p", "second", 1)), 100)
        .await
        .unwrap();
    assert_eq!(take(queue, &["p"]).await, "AxByCD");
}

async fn batches(queue: &dyn Queue) {
    let of_batch = |name| Ticket {
        user: User::of("u").in_batch(),
        ..ticket(name, "p", "u", 900)
    };
    queue
        .submit(&["A", "B", "C"].map(of_batch), 100)
        .await
        .unwrap();
    queue
        .submit(&["x", "C", "y"].map(|name| ticket(name, "p", "u", 1)), 100)
        .await
        .unwrap();
    queue.submit(&[of_batch("x")], 100).await.unwrap();
    assert_eq!(take(queue, &["p"]).await, "CxyAB");
}

async fn joining_and_limits(queue: &dyn Queue) {
    assert_eq!(
        [submit(queue, "j").await, submit(queue, "j").await],
        [Origin::Executed, Origin::Joined]
    );
    let held = lease(queue, LONG).await.unwrap();
    assert_eq!(
        (submit(queue, "j").await, lease(queue, LONG).await),
        (Origin::Joined, None)
    );
    let two = ["k", "l"].map(|name| ticket(name, "p", "u", 1));
    assert!(matches!(
        queue.submit(&two, 2).await,
        Err(QueueError::Full(2))
    ));
    assert_eq!(
        queue.sweep().await.unwrap(),
        Depth {
            queued: 0,
            running: 1
        }
    );

    queue
        .finish(&held, Err(Failure::invalid("no")))
        .await
        .unwrap();
    assert_eq!(
        standing(queue, "j").await,
        Standing::Ended(Err(Failure::invalid("no")))
    );
    assert_eq!(
        (submit(queue, "j").await, standing(queue, "j").await),
        (Origin::Executed, Standing::Pending)
    );
    assert_eq!(take(queue, &["p"]).await, "j");
}

async fn leases(queue: &dyn Queue) {
    submit(queue, "m").await;
    for _ in 0..MAX_TRIES {
        let held = lease(queue, LONG).await.unwrap();
        queue.release(&held, None).await.unwrap();
    }
    let late = lease(queue, Duration::ZERO).await.unwrap();
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert_eq!(
        queue.sweep().await.unwrap(),
        Depth {
            queued: 1,
            running: 0
        }
    );
    let current = lease(queue, Duration::ZERO).await.unwrap();
    assert_eq!(
        queue
            .renew(&[late.clone(), current.clone()], LONG)
            .await
            .unwrap(),
        [false, true]
    );
    queue
        .finish(&late, Ok(ActionResult::default()))
        .await
        .unwrap();
    queue.release(&late, None).await.unwrap();
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert_eq!(
        (
            queue.sweep().await.unwrap().running,
            standing(queue, "m").await
        ),
        (1, Standing::Pending)
    );

    let mut held = Some(current);
    let mut tries = 1;
    while let Some(lease_held) = held {
        queue
            .release(&lease_held, Some(Failure::environment("disk")))
            .await
            .unwrap();
        held = lease(queue, LONG).await;
        tries += 1;
    }
    assert_eq!(
        (tries, standing(queue, "m").await),
        (
            MAX_TRIES,
            Standing::Ended(Err(Failure::environment("disk")))
        )
    );
}

async fn interest(queue: &dyn Queue) {
    for name in ["running", "wanted", "queued"] {
        submit(queue, name).await;
    }
    let held = lease(queue, LONG).await.unwrap();
    tokio::time::sleep(INTEREST.max(ECHO) + Duration::from_millis(10)).await;
    standing(queue, "wanted").await;
    queue.sweep().await.unwrap();
    assert_eq!(queue.renew(&[held], LONG).await.unwrap(), [false]);
    assert_eq!(
        [standing(queue, "queued").await, standing(queue, "m").await],
        [Standing::Unknown, Standing::Unknown]
    );
    assert_eq!(take(queue, &["p"]).await, "wanted");
    assert_eq!(queue.sweep().await.unwrap(), Depth::default());
}

async fn contract(queue: &dyn Queue) {
    order(queue).await;
    fairness(queue).await;
    batches(queue).await;
    joining_and_limits(queue).await;
    leases(queue).await;
    interest(queue).await;
}

#[tokio::test(start_paused = true)]
async fn memory_keeps_it() {
    contract(&MemoryQueue::new(Listener::default())).await;
}

struct Redis(Child);

impl Drop for Redis {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Redis has its own clock, which cannot be paused.
#[tokio::test]
async fn redis_keeps_it_and_leaves_no_keys_behind() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("socket");
    let started = Command::new("redis-server")
        .args(["--port", "0", "--save", "", "--unixsocket"])
        .arg(&socket)
        .stdout(Stdio::null())
        .spawn();
    let _redis = Redis(
        started
            .expect("redis-server is missing: run the tests with scripts/test, which installs it"),
    );
    let url = format!("redis+unix://{}", socket.display());
    let connect = async || {
        for _ in 0..1000 {
            match RedisQueue::connect(&url, Listener::default()).await {
                Ok(queue) => return queue,
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
        panic!("Redis did not start");
    };
    let queue = connect().await;
    let other = connect().await;
    contract(&queue).await;
    let keys: Vec<String> = redis::cmd("KEYS")
        .arg("*")
        .query(&mut redis::Client::open(&*url).unwrap())
        .unwrap();
    assert_eq!(keys, [format!("kfarm:v1:ended:{}", Digest::of(b"wanted"))]);

    let agents = vec![AgentStatus {
        jobs: 3,
        ..AgentStatus::default()
    }];
    assert_eq!(queue.exchange_agents(agents.clone()).await.unwrap(), []);
    assert_eq!(other.exchange_agents(Vec::new()).await.unwrap(), agents);
}
